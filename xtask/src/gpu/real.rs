//! The parts that use the vendors' real compilers and libraries.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use xshell::{Cmd, cmd};

use super::machine::{Family, StandIn, is_given, uses_matrix_cores};
use super::{Part, Suite, toolchains};
use crate::all_of;
use crate::models::Models;
use crate::workspace::executables;

impl Suite<'_> {
    fn stand_in(&self) -> Result<&StandIn> {
        self.stand_in.as_ref().context("this part needs the stand-in")
    }

    /// Makes a command find the real compiler, beside the stand-in's driver.
    fn compiling<'c>(&self, command: Cmd<'c>, target: &str) -> Result<Cmd<'c>> {
        Ok(self.stand_in()?.with(command, target, &[toolchains::compiler(self.sh, self.options.family)?]))
    }

    pub(super) fn compile(&self) -> Result<()> {
        let (sh, family) = (self.sh, self.options.family);
        let (tool, name, passed) =
            (&self.binaries.compile_kernels, family.name(), self.stand_in()?.folder.join("compiled"));
        let mut children = Vec::new();
        for machine in family.machines() {
            let sources = self.sources(machine.architecture)?;
            for &target in machine.targets {
                let given =
                    sources.iter().filter(|(_, source)| is_given(target, source)).map(|(path, _)| path);
                let command = self.compiling(cmd!(sh, "{tool} {name} {passed}").args(given), target)?;
                children.push((target, Command::from(command).spawn()?));
            }
        }
        all_of(children.into_iter().map(|(target, mut child)| {
            (
                target,
                child.wait().map_err(Into::into).and_then(|status| {
                    ensure!(status.success(), "{status}");
                    Ok(())
                }),
            )
        }))
    }

    /// The distinct sources of this run's parts or, if none makes any, of the last run of each part.
    fn sources(&self, architecture: &str) -> Result<Vec<(PathBuf, String)>> {
        let is_alone = !self.parts.iter().any(|part| part.makes_sources());
        let parts = if is_alone { Part::value_variants() } else { self.parts };
        let mut found = BTreeMap::new();
        for part in parts.iter().filter(|part| part.makes_sources()) {
            let folder = self.stand_in()?.sources(&part.name()).join(architecture);
            for path in if folder.exists() { self.sh.read_dir(folder)? } else { Vec::new() } {
                // A file is named KERNEL-HASH.cu.
                let file = path.file_name().unwrap_or_default().display().to_string();
                let key = if self.options.quick { file.split('-').next().unwrap_or_default() } else { &file };
                let source = self.sh.read_file(&path)?;
                found.insert((key.to_owned(), uses_matrix_cores(&source)), (path, source));
            }
        }
        ensure!(!found.is_empty(), "there is no source for {architecture}; run the part tests first");
        Ok(found.into_values().collect())
    }

    pub(super) fn errors(&self) -> Result<()> {
        let (sh, sardonyx, stand_in) = (self.sh, &self.binaries.sardonyx, self.stand_in()?);
        let devices = || cmd!(sh, "{sardonyx} devices").env_remove("LD_LIBRARY_PATH");
        let alone = |architecture| stand_in.with(devices(), architecture, &[] as &[&Path]);
        match self.options.family {
            Family::Cuda => {
                let wheel = toolchains::nvrtc_wheel(sh)?;
                let in_wheel = |architecture| alone(architecture).env("PYTHONPATH", &wheel);
                says(
                    devices().env("CUDA_VISIBLE_DEVICES", ""),
                    &["NVIDIA's driver is not installed", "there is no cuda:0"],
                )?;
                says(in_wheel("sm_90"), &["NVRTC 13."])?;
                says(alone("sm_90").env("CUDA_PATH", wheel.join("nvidia/cu13")), &["NVRTC 13."])?;
                says(alone("sm_990"), &["pip install --upgrade nvidia-cuda-nvrtc"])?;
                says(in_wheel("sm_990"), &["cannot compile for sm_990, only for sm_75"])?;
                says(in_wheel("sm_990").env("STAND_IN_DRIVER", "12040"), &["too new for a driver of CUDA 12"])
            }
            Family::Rocm => {
                let rocm = toolchains::rocm(sh)?;
                let hidden = || devices().env("HIP_VISIBLE_DEVICES", "-1");
                says(
                    hidden().env_remove("ROCM_PATH"),
                    &["HIP runtime is not installed", "there is no rocm:0"],
                )?;
                says(hidden().env("ROCM_PATH", &rocm), &["there is no rocm:0"])?;
                says(alone("gfx942").env("ROCM_PATH", &rocm), &["(libhiprtc.so"])?;
                says(
                    alone("gfx9999").env("ROCM_PATH", &rocm),
                    &["cannot compile for gfx9999, which needs a newer ROCm"],
                )
            }
        }
    }

    pub(super) fn linking(&self) -> Result<()> {
        let sh = self.sh;
        let (headers, libraries) = (toolchains::hip_headers(sh)?, toolchains::rocm(sh)?.join("lib"));
        // hip-sys wants the headers and the libraries under one folder.
        let root = sh.create_dir("target/gpu-test/hip")?;
        cmd!(sh, "ln -sfn {headers} {root}/include").run()?;
        cmd!(sh, "ln -sfn {libraries} {root}/lib").run()?;
        let build = cmd!(sh, "cargo test --no-run --package sardonyx-kernels-rocm --lib --features hip-sys");
        let tests = executables(build.env("HIP_PATH", &root))?.pop().context("no test was built")?;
        let run = cmd!(sh, "{tests} --include-ignored").env("HIP_VISIBLE_DEVICES", "-1");
        Ok(run.env("HIP_INCLUDE", headers).env("LD_LIBRARY_PATH", libraries).run()?)
    }

    /// Nothing is launched, so no time of the stand-in's is in these figures.
    pub(super) fn startup(&self) -> Result<()> {
        let (sh, sardonyx, family) = (self.sh, &self.binaries.sardonyx, self.options.family);
        Models::named(&["resnet50"]).build(sh)?;
        let usual = || std::env::home_dir().unwrap_or_default().join(".cache/sardonyx-zoo");
        let model = sh.var_os("SARDONYX_ZOO").map_or_else(usual, PathBuf::from).join("resnet50/model.onnx");
        let (cache, device, target) =
            (sh.create_temp_dir()?, family.name(), family.machines()[0].architecture);
        let (folder, output) = (&cache.path().join("cache"), &cache.path().join("model.sdx"));
        let load = || {
            let compile = self.compiling(
                cmd!(sh, "{sardonyx} compile {model} -o {output} --strict --device {device}"),
                target,
            )?;
            let start = Instant::now();
            compile.env("SARDONYX_CACHE", folder).ignore_stdout().run()?;
            // An entry that is written again is a new file.
            anyhow::Ok((
                start.elapsed().as_secs_f64(),
                cmd!(sh, "find {folder} -type f -printf '%i %f\n'").read()?,
            ))
        };
        let ((cold, first), (cached, second)) = (load()?, load()?);
        ensure!(first == second, "the second load compiled kernels again");
        let kernels = first.lines().count();
        println!(
            "ResNet-50 for {target} compiles in {cold:.1} s with {kernels} new kernels, and in {cached:.1} s with none"
        );
        Ok(())
    }
}

/// Fails unless a command prints one of these.
fn says(command: Cmd, expected: &[&str]) -> Result<()> {
    let said = command.read()?;
    ensure!(expected.iter().any(|text| said.contains(text)), "expected one of {expected:?} in:\n{said}");
    Ok(())
}
