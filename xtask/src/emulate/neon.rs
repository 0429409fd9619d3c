//! Tests cross-built for AArch64 and run under qemu-user.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use super::debian;
use crate::workspace::cached;

const TARGET: &str = "aarch64-unknown-linux-gnu";
const TARGET_VARIABLE: &str = "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU";
const PACKAGES: &[(&str, &str)] = &[
    ("gcc-aarch64-linux-gnu", "/usr/bin/aarch64-linux-gnu-gcc"),
    ("libc6-dev-arm64-cross", "/usr/aarch64-linux-gnu/lib/crt1.o"),
    ("qemu-user", "/usr/bin/qemu-aarch64"),
];

pub(super) fn run(sh: &Shell, all: bool, cases: u32, arguments: &[String]) -> Result<()> {
    debian::install(sh, PACKAGES)?;
    let others: &[&str] = if all { &["--package=sardonyx-kernels-cpu", "--package=sardonyx"] } else { &[] };
    cross_cargo(sh)?
        .args(["test", "--target", TARGET, "--tests", "--no-fail-fast", "--package=sardonyx-simd"])
        .args(others)
        .arg("--")
        .args(arguments)
        .env(format!("{TARGET_VARIABLE}_LINKER"), "aarch64-linux-gnu-gcc")
        .env(format!("{TARGET_VARIABLE}_RUNNER"), "qemu-aarch64 -L /usr/aarch64-linux-gnu")
        .env("PROPTEST_CASES", cases.to_string())
        .run()?;
    Ok(())
}

/// A Cargo whose compiler has the target's standard library: ours if rustup can add it, else conda-forge's.
fn cross_cargo(sh: &Shell) -> Result<Cmd<'_>> {
    let libraries = PathBuf::from(cmd!(sh, "rustc --print target-libdir --target {TARGET}").read()?);
    if libraries.exists() || cmd!(sh, "timeout 120 rustup target add {TARGET}").run().is_ok() {
        return Ok(sh.cmd("cargo"));
    }
    let version = env!("CARGO_PKG_RUST_VERSION");
    eprintln!("rustup cannot add {TARGET}; using Rust {version} from conda-forge");
    let toolchain = cached(&format!("rust-{version}-{TARGET}"), |folder| {
        let create = cmd!(sh, "micromamba create --yes --quiet --prefix {folder} --channel conda-forge");
        let create = create.args([format!("rust={version}"), format!("rust-std-{TARGET}={version}")]);
        create.run().context("cross-building needs either rustup or micromamba")
    })?;
    Ok(sh.cmd(toolchain.join("bin/cargo")).env("RUSTC", toolchain.join("bin/rustc")))
}
