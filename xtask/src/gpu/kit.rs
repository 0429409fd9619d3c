//! An archive that tests the CUDA back end on a machine with a GPU and Python, but no Rust and no network.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use xshell::{Shell, cmd};

use super::binaries::Binaries;

const MOST_BYTES: u64 = 50_000_000;
const SCRIPTS: [&str; 5] = ["gpu_kit", "gpu_kit_models", "common", "exporter", "reference"];

#[derive(Args)]
pub(crate) struct Kit {
    /// A folder with the programs sardonyx, gpu, drivers and compile_kernels, in place of a release build
    #[arg(long, value_name = "FOLDER")]
    prebuilt: Option<PathBuf>,
}

impl Kit {
    pub(crate) fn pack(&self, sh: &Shell) -> Result<()> {
        let Binaries { sardonyx, gpu, drivers, .. } = Binaries::find(sh, self.prebuilt.as_deref(), true)?;
        sh.remove_path("target/gpu-kit")?;
        let (kit, tests) = (sh.create_dir("target/gpu-kit")?, sh.create_dir("target/gpu-kit/tests/gpu")?);
        for (name, program) in [("sardonyx", sardonyx), ("gpu", gpu), ("drivers", drivers)] {
            cmd!(sh, "strip -o {kit}/{name} {program}").run()?;
        }
        SCRIPTS.iter().try_for_each(|script| sh.copy_file(format!("xtask/python/{script}.py"), &kit))?;
        cmd!(sh, "cp -r runtime/tests/gpu/cases {tests}").run()?;
        cmd!(sh, "cp -r runtime/tests/cases {kit}/tests").run()?;
        let archive = "target/gpu-kit.tar.gz";
        cmd!(sh, "tar -czf {archive} -C target gpu-kit").run()?;
        let bytes = sh.current_dir().join(archive).metadata()?.len();
        ensure!(bytes < MOST_BYTES, "{archive} has {bytes} bytes, and should have fewer than {MOST_BYTES}");
        println!("{archive}: {:.1} MB. Unpack it, and run `python3 gpu-kit/gpu_kit.py`.", bytes as f64 / 1e6);
        Ok(())
    }
}
