//! The crates as a registry would hand them out.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::all_of;
use crate::workspace::{VERSION, members, target};

/// The most that crates.io takes.
const MOST_BYTES: u64 = 10_000_000;
const FILES: [&str; 3] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT"];
const FIELDS: [&str; 6] = ["description", "license", "readme", "keywords", "categories", "rust_version"];

/// Cargo's own verification builds each package with only its default features, and most of them twice. So we unpack
/// them side by side, where no path leads back to the checkout, and check them there.
pub(super) fn check_packages(sh: &Shell) -> Result<()> {
    let mut packages = members(sh)?;
    packages.retain(|package| package["publish"].is_null());
    let (outside, target) = (sh.create_temp_dir()?, target(sh)?);
    let selection = packages.iter().map(|package| format!("--package={}", name(package)));
    cmd!(sh, "cargo package --quiet --locked --allow-dirty --no-verify {selection...}").run()?;
    sh.copy_file("Cargo.lock", outside.path())?;

    let _outside = sh.push_dir(outside.path());
    let _target = sh.push_env("CARGO_TARGET_DIR", &target);
    all_of(packages.iter().map(|package| (name(package), unpack(sh, package, &target))))?;
    let patch = |package| format!("{0} = {{ path = \"{0}-{VERSION}\" }}\n", name(package));
    let patches: String = packages.iter().map(patch).collect();
    let workspace = "[workspace]\nresolver = \"3\"\nmembers = [\"sardonyx*\"]\n[patch.crates-io]\n";
    sh.write_file("Cargo.toml", workspace.to_owned() + &patches)?;
    all_of(packages.iter().map(|package| (name(package), check_features(sh, package))))
}

fn name(package: &Value) -> &str {
    package["name"].as_str().unwrap_or_default()
}

fn unpack(sh: &Shell, package: &Value, target: &Path) -> Result<()> {
    let folder = PathBuf::from(format!("{}-{VERSION}", name(package)));
    let archive = target.join(format!("package/{}.crate", folder.display()));
    let bytes = archive.metadata()?.len();
    ensure!(bytes < MOST_BYTES, "its package has {bytes} bytes, and must have fewer than {MOST_BYTES}");
    // Every file has one fixed date, by which Cargo would take an earlier build for a current one.
    cmd!(sh, "tar -xzmf {archive}").quiet().run()?;

    let is_empty = |field: &&str| package[field].is_null() || package[field] == Value::Array(Vec::new());
    let files = FILES.into_iter().filter(|file| !sh.path_exists(folder.join(file)));
    let missing: Vec<_> = FIELDS.into_iter().filter(is_empty).chain(files).collect();
    ensure!(missing.is_empty(), "its package lacks {}", missing.join(", "));
    Ok(())
}

fn check_features(sh: &Shell, package: &Value) -> Result<()> {
    let (name, features) = (name(package), package["features"].as_object().context("it has no features")?);
    let features = features.keys().map(String::as_str).filter(|&feature| feature != "default");
    for feature in [""].into_iter().chain(features) {
        // Nothing is linked, and with this the build script of hip-sys does without ROCm.
        let _without_rocm = (feature == "hip-sys").then(|| sh.push_env("DOCS_RS", "1"));
        cmd!(sh, "cargo check --quiet --package {name} --no-default-features --features={feature}").run()?;
    }
    Ok(())
}

pub(super) fn check_no_kernels(sh: &Shell) -> Result<()> {
    all_of([
        ("parsing", check_project(sh, "onnx-proto", "ModelProto", &["onnx-proto"])),
        ("optimizing", check_project(sh, "optimizer", "optimize", &["ir", "onnx-proto", "optimizer"])),
    ])
}

/// Checks a project that uses `item` of the crate in `folder`, and that of our crates it builds only the `expected`.
fn check_project(sh: &Shell, folder: &str, item: &str, expected: &[&str]) -> Result<()> {
    let (outside, path) = (sh.create_temp_dir()?, sh.current_dir().join(folder));
    sh.copy_file("Cargo.lock", outside.path())?;
    let _target = sh.push_env("CARGO_TARGET_DIR", target(sh)?);
    let _outside = sh.push_dir(outside.path());
    sh.write_file("Cargo.toml", "[package]\nname = \"user\"\nedition = \"2024\"\n")?;
    sh.write_file("src/lib.rs", format!("pub use sardonyx_{}::{item};\n", folder.replace('-', "_")))?;
    cmd!(sh, "cargo add --quiet --no-default-features --path {path}").run()?;

    let tree = cmd!(sh, "cargo tree --quiet --prefix none --edges normal,build").read()?;
    let names = tree.lines().filter_map(|line| line.split(' ').next());
    let ours = names.filter(|name| name.starts_with("sardonyx"));
    let mut built: Vec<_> = ours.map(|name| name.trim_start_matches("sardonyx-")).collect();
    built.sort_unstable();
    built.dedup();
    ensure!(built == expected, "it builds {built:?}, and should build only {expected:?}");
    Ok(cmd!(sh, "cargo check --quiet").run()?)
}
