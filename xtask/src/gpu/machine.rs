//! The GPUs that the stand-in pretends to be.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;
use xshell::{Cmd, Shell, cmd};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Family {
    Cuda,
    Rocm,
}

pub(super) struct Machine {
    pub(super) architecture: &'static str,
    /// The real targets that are given the same sources, which depend only on the wave size and the matrix cores.
    pub(super) targets: &'static [&'static str],
}

impl Family {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Rocm => "rocm",
        }
    }

    pub(super) fn machines(self) -> &'static [Machine] {
        match self {
            Self::Cuda => &[Machine { architecture: "sm_90", targets: &["sm_80", "sm_90"] }],
            Self::Rocm => &[
                Machine { architecture: "gfx942", targets: &["gfx90a", "gfx942"] },
                Machine { architecture: "gfx1100", targets: &["gfx1030", "gfx1100", "gfx1201"] },
            ],
        }
    }
}

/// Whether a target would be given this source: RDNA 2 has no matrix cores.
pub(super) fn is_given(target: &str, source: &str) -> bool {
    target != "gfx1030" || !uses_matrix_cores(source)
}

pub(super) fn uses_matrix_cores(source: &str) -> bool {
    source.contains("#define MULTIPLY matrix_")
}

/// A build of `kernels-gpu/stand-in`.
pub(crate) struct StandIn {
    /// It also holds all that the tests leave behind.
    pub(super) folder: PathBuf,
    cache: OsString,
}

impl StandIn {
    pub(crate) fn build(sh: &Shell) -> Result<Self> {
        let folder = sh.current_dir().join("target/gpu-test");
        let jobs = std::thread::available_parallelism().map_or(1, usize::from).to_string();
        let make = cmd!(sh, "make --silent --jobs {jobs} --directory kernels-gpu/stand-in OUT={folder}");
        make.run().context("the stand-in needs Linux on x86-64, make, and g++ 12 or later")?;
        Ok(Self { cache: sh.var_os("SARDONYX_CACHE").unwrap_or_else(|| folder.join("cache").into()), folder })
    }

    /// Where a part leaves the sources of its kernels, by architecture.
    pub(super) fn sources(&self, part: &str) -> PathBuf {
        self.folder.join("sources").join(part)
    }

    /// Makes a command find the stand-in's driver and compiler.
    pub(crate) fn emulating<'a>(&self, command: Cmd<'a>, architecture: &str, has_libraries: bool) -> Cmd<'a> {
        let folders = ["compiler"].into_iter().chain(has_libraries.then_some("libraries"));
        self.with(command, architecture, &Vec::from_iter(folders.map(|name| self.folder.join(name))))
    }

    /// Makes a command find the stand-in's driver, and whatever is in these folders.
    pub(super) fn with<'a>(
        &self,
        command: Cmd<'a>,
        architecture: &str,
        folders: &[impl AsRef<Path>],
    ) -> Cmd<'a> {
        let mut path = self.folder.join("driver").into_os_string();
        path.extend(folders.iter().flat_map(|folder| [":".as_ref(), folder.as_ref().as_os_str()]));
        command
            .env("LD_LIBRARY_PATH", path)
            .env("STAND_IN_ARCHITECTURE", architecture)
            .env("SARDONYX_CACHE", &self.cache)
    }
}
