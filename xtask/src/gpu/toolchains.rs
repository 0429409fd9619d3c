//! The vendors' real compilers and headers, none of which needs a GPU.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::machine::Family;
use crate::python::Environment;
use crate::workspace::cached;

const NVRTC: &str = "nvidia-cuda-nvrtc==13.0.88";
const HIP: &str = "hip-runtime-amd=6.3.3";
/// conda-forge's HIP has no headers. This wheel carries AMD's, of ROCm 7.1.
const HIP_HEADERS: &str = "triton==3.9.0";

fn wheel(sh: &Shell, requirement: &str) -> Result<PathBuf> {
    let python = Environment::Light.interpreter(sh)?;
    cached(&requirement.replace("==", "-"), |folder| {
        let install =
            cmd!(sh, "{python} -m pip install -q --disable-pip-version-check --no-deps --no-compile");
        Ok(install.arg("--target").arg(folder).arg(requirement).run()?)
    })
}

/// A folder of Python packages that has NVRTC's wheel.
pub(super) fn nvrtc_wheel(sh: &Shell) -> Result<PathBuf> {
    wheel(sh, NVRTC)
}

/// An installation of HIP and hipRTC: the one in `ROCM_PATH`, or else conda-forge's.
pub(super) fn rocm(sh: &Shell) -> Result<PathBuf> {
    if let Some(path) = sh.var_os("ROCM_PATH") {
        return Ok(path.into());
    }
    cached(&HIP.replace('=', "-"), |folder| {
        let is_there = |tool: &&str| cmd!(sh, "{tool} --version").quiet().output().is_ok();
        let tool = ["micromamba", "mamba", "conda"].into_iter().find(is_there);
        let tool =
            tool.context("this needs ROCm in ROCM_PATH, or micromamba or conda to install hipRTC with")?;
        Ok(cmd!(sh, "{tool} create --quiet --yes --prefix {folder} --override-channels -c conda-forge {HIP}")
            .run()?)
    })
}

/// The folder with `hip/hip_runtime_api.h`.
pub(super) fn hip_headers(sh: &Shell) -> Result<PathBuf> {
    let own = rocm(sh)?.join("include");
    let is_complete = own.join("hip/hip_runtime_api.h").exists();
    Ok(if is_complete { own } else { wheel(sh, HIP_HEADERS)?.join("triton/backends/amd/include") })
}

/// The folder with the library of a family's compiler.
pub(super) fn compiler(sh: &Shell, family: Family) -> Result<PathBuf> {
    Ok(match family {
        Family::Cuda => nvrtc_wheel(sh)?.join("nvidia/cu13/lib"),
        Family::Rocm => rocm(sh)?.join("lib"),
    })
}
