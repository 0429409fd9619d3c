//! The archive and the wheel.

use std::env::consts::EXE_SUFFIX;
use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::install::run_readme;
use super::notice;
use crate::python::Environment;
use crate::workspace::{Profile, VERSION, target};
use crate::{all_of, capi, package};

/// What the archive has besides the command, the libraries and the header.
const COPIED: [&str; 6] =
    ["README.md", "LICENSE-APACHE", "LICENSE-MIT", "docs", "examples/digits", "capi/examples"];

/// The files of a release.
pub(crate) struct Dist {
    /// That of the archive's one folder.
    name: String,
    archive: PathBuf,
    wheel: PathBuf,
    profile: Profile,
}

impl Dist {
    pub(crate) fn make(sh: &Shell, profile: Profile) -> Result<Self> {
        // With the Python module, Cargo picks the features that maturin will, and so the engine is compiled once.
        let packages = "-p sardonyx-cli -p sardonyx-capi -p sardonyx-python";
        let built = capi::build(sh, &format!("--locked --profile {} {packages}", profile.name()))?;
        let built_wheel = package::wheel(sh, profile)?;

        let (staging, host) = (sh.create_temp_dir()?, cmd!(sh, "rustc --print host-tuple").read()?);
        let name = format!("sardonyx-{VERSION}-{host}");
        let root = staging.path().join(&name);
        capi::install(sh, &built, &root)?;
        for file in cmd!(sh, "git ls-files {COPIED...}").read()?.lines() {
            sh.write_file(root.join(file), sh.read_binary_file(file)?)?;
        }
        sh.write_file(root.join("NOTICE"), notice(sh)?)?;

        let folder = sh.create_dir(target(sh)?.join("dist"))?;
        let wheel = folder.join(built_wheel.file_name().context("the wheel has no name")?);
        sh.write_file(&wheel, sh.read_binary_file(built_wheel)?)?;
        let (archive, staging) = (folder.join(format!("{name}.tar.gz")), staging.path());
        cmd!(sh, "tar -czf {archive} -C {staging} {name}").run()?;
        for file in [&archive, &wheel] {
            println!("{}: {:.1} MB", file.display(), file.metadata()?.len() as f64 / 1e6);
        }
        Ok(Self { name, archive, wheel, profile })
    }

    pub(super) fn check(&self, sh: &Shell) -> Result<()> {
        let (folder, Self { name, archive, wheel, profile }) = (sh.create_temp_dir()?, self);
        let (outside, root) = (folder.path(), folder.path().join(name));
        cmd!(sh, "tar -xzf {archive} -C {outside}").run()?;
        let user = Shell::new()?;
        user.change_dir(&root);
        let command = root.join(format!("bin/sardonyx{EXE_SUFFIX}"));
        let mut steps = vec![("archive", run_readme(&user, &command))];

        let any_size = (*profile == Profile::DEBUG).then_some("--any-size");
        let mut check_wheel = Environment::Light.script(sh, "check_package")?.arg(wheel).args(any_size);
        if cfg!(target_os = "linux") {
            let compile = cmd!(user, "{command} compile examples/digits/model.onnx -o model.so");
            steps
                .push(("compiled library", compile.env_remove("SARDONYX_RUNTIME").run().map_err(Into::into)));
            check_wheel = check_wheel.arg("--runtime").arg(root.join("lib/libsardonyx.so"));
        }
        steps.push(("wheel", check_wheel.run().map_err(Into::into)));
        all_of(steps)
    }
}
