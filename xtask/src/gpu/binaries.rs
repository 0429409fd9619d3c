//! The programs that the GPU tests consist of.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::workspace::executables;

pub(super) struct Binaries {
    pub(super) sardonyx: PathBuf,
    /// The runtime's tests.
    pub(super) gpu: PathBuf,
    /// The tests of `kernels-gpu`.
    pub(super) drivers: PathBuf,
    pub(super) compile_kernels: PathBuf,
}

impl Binaries {
    /// Those in a folder, or else a fresh build.
    pub(super) fn find(sh: &Shell, prebuilt: Option<&Path>, is_release: bool) -> Result<Self> {
        let all = match prebuilt {
            Some(folder) => sh.read_dir(std::path::absolute(folder)?)?,
            // The whole workspace has the features of `cargo xtask test`, whose libraries are then reused.
            None => executables(
                cmd!(sh, "cargo build --workspace --bin sardonyx --test gpu --test drivers --example compile_kernels")
                    .args(is_release.then_some("--release")),
            )?,
        };
        let named = |name: &str| {
            // Cargo adds a hash to a test's name.
            let is_it = |path: &&PathBuf| {
                path.file_name().and_then(|file| file.to_str()?.split('-').next()) == Some(name)
            };
            all.iter()
                .find(is_it)
                .cloned()
                .with_context(|| format!("there is no program {name} among {all:?}"))
        };
        Ok(Self {
            sardonyx: named("sardonyx")?,
            gpu: named("gpu")?,
            drivers: named("drivers")?,
            compile_kernels: named("compile_kernels")?,
        })
    }
}
