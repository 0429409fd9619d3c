//! Compilers for other systems and processors.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::workspace::cached;

/// A Cargo whose compiler has the targets' standard libraries.
///
/// If ours lacks one, that is conda-forge's of the oldest version that we support or, without micromamba, ours after
/// rustup has added them.
pub(crate) fn cross_cargo<'a>(sh: &'a Shell, targets: &[&str]) -> Result<Cmd<'a>> {
    let is_installed = |target: &&str| {
        let libraries = cmd!(sh, "rustc --print target-libdir --target {target}").read();
        libraries.is_ok_and(|libraries| Path::new(&libraries).exists())
    };
    if targets.iter().all(is_installed) {
        return Ok(sh.cmd("cargo"));
    }
    if cmd!(sh, "micromamba --version").read().is_err() {
        let add = cmd!(sh, "rustup target add {targets...}");
        add.run().context("cross-building needs either rustup or micromamba")?;
        return Ok(sh.cmd("cargo"));
    }
    let version = env!("CARGO_PKG_RUST_VERSION");
    let toolchain = cached(&format!("rust-{version}-{}", targets.join("+")), |folder| {
        let create = cmd!(sh, "micromamba create --yes --quiet --prefix {folder} --channel conda-forge");
        let libraries = targets.iter().map(|target| format!("rust-std-{target}={version}"));
        Ok(create.arg(format!("rust={version}")).args(libraries).run()?)
    })?;
    Ok(sh.cmd(toolchain.join("bin/cargo")).env("RUSTC", toolchain.join("bin/rustc")))
}
