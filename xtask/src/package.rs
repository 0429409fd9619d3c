//! Building and checking the Python package.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use xshell::{Shell, cmd};

use crate::python::Environment;
use crate::release::notice;
use crate::workspace::{Profile, target};
use crate::{Task, all_of};

#[derive(Args)]
pub(crate) struct Package {
    /// What to check [default: all]
    parts: Vec<Part>,
    /// Only the light tests and the stubs, on a debug build that is put in python/sardonyx
    #[arg(long, conflicts_with = "parts")]
    quick: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// The release wheel's size, and the README's example from it in a fresh environment
    Wheel,
    /// The README's example after `pip install git+file://...`, which compiles the last commit from nothing
    Git,
    /// All the tests on the wheel, with Ray, PyTorch and ONNX Runtime
    Tests,
    /// The time that a call adds, and silero-vad beside ONNX Runtime
    Speed,
}

impl Package {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        if self.quick {
            return quick(sh);
        }
        let parts = if self.parts.is_empty() { Part::value_variants() } else { &self.parts };
        let names: Vec<_> = parts.iter().filter_map(Part::to_possible_value).collect();
        all_of(names.iter().zip(parts).map(|(name, part)| (name.get_name(), part.run(sh))))
    }
}

impl Part {
    fn run(self, sh: &Shell) -> Result<()> {
        let command = match self {
            Self::Wheel => Environment::Light.script(sh, "check_package")?.arg(wheel(sh, Profile::RELEASE)?),
            Self::Git => Environment::Light.script(sh, "check_package")?,
            Self::Tests => {
                let python = Environment::HeavyTests.chosen(sh)?;
                cmd!(sh, "{python} -m pytest python -m 'not gpu'").env("PYTHONPATH", unpacked(sh)?)
            }
            Self::Speed => {
                Task::from_line("zoo silero-vad").run(sh)?;
                Environment::Parity.script(sh, "calls")?.env("PYTHONPATH", unpacked(sh)?)
            }
        };
        Ok(command.run()?)
    }
}

fn quick(sh: &Shell) -> Result<()> {
    // With the tests, Cargo picks the features that `cargo xtask test` did, and so compiles no crate again.
    cmd!(sh, "cargo build --workspace --lib --tests").run()?;
    let module =
        Path::new("python/sardonyx").join(if cfg!(windows) { "_native.pyd" } else { "_native.abi3.so" });
    sh.remove_path(&module)?;
    sh.copy_file(target(sh)?.join(format!("debug/{DLL_PREFIX}sardonyx_python{DLL_SUFFIX}")), module)?;

    let _path = sh.push_env("PYTHONPATH", sh.current_dir().join("python"));
    let _runtime = sh.push_env("SARDONYX_RUNTIME", target(sh)?.join("debug/libsardonyx.so"));
    let run = |python: PathBuf, arguments: &[&str]| Ok(cmd!(sh, "{python} -m {arguments...}").run()?);
    all_of([
        ("pytest", run(Environment::Tests.chosen(sh)?, &["pytest", "python"])),
        (
            "stubs",
            run(
                Environment::Light.interpreter(sh)?,
                &["mypy.stubtest", "--mypy-config-file=mypy.ini", "sardonyx._native"],
            ),
        ),
    ])
}

/// The wheel that `SARDONYX_WHEEL` names, or else a fresh build.
pub(crate) fn wheel(sh: &Shell, profile: Profile) -> Result<PathBuf> {
    if let Some(path) = sh.var_os("SARDONYX_WHEEL") {
        return Ok(path.into());
    }
    let (python, folder) = (Environment::Maturin.chosen(sh)?, target(sh)?.join("wheels"));
    sh.remove_path(&folder)?;
    // maturin puts a file of this name among the wheel's licences.
    sh.write_file("python/NOTICE", notice(sh)?)?;
    let build = cmd!(sh, "{python} -m maturin build --manifest-path python/Cargo.toml --out {folder}");
    build.args(["--profile", profile.name()]).run()?;
    sh.read_dir(folder)?.pop().context("no wheel was built")
}

/// A folder from which the wheel's package can be imported.
pub(crate) fn unpacked(sh: &Shell) -> Result<PathBuf> {
    let (python, wheel, folder) =
        (Environment::Light.chosen(sh)?, wheel(sh, Profile::RELEASE)?, target(sh)?.join("unpacked-wheel"));
    sh.remove_path(&folder)?;
    cmd!(sh, "{python} -m zipfile --extract {wheel} {folder}").run()?;
    Ok(folder)
}
