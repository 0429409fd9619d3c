//! Getting emulators and their parts from Debian.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::workspace::cached;

/// Installs each package whose file is missing.
pub(crate) fn install(sh: &Shell, packages_and_files: &[(&str, &str)]) -> Result<()> {
    let missing = packages_and_files.iter().filter(|(_, file)| !Path::new(file).exists());
    let missing: Vec<&str> = missing.map(|(package, _)| *package).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let install = || -> Result<()> {
        apt_get(sh)?.arg("update").run()?;
        Ok(apt_get(sh)?.args(["install", "--yes", "--no-install-recommends"]).args(&missing).run()?)
    };
    install().with_context(|| format!("this task needs Debian's packages {}", missing.join(", ")))
}

/// A Linux kernel image. It is only unpacked: installing it would change how this machine boots.
pub(super) fn kernel(sh: &Shell) -> Result<PathBuf> {
    let folder = cached("linux", |folder| {
        let _in_folder = sh.push_dir(sh.create_dir(folder)?);
        apt_get(sh)?.arg("update").run()?;
        let dependencies = cmd!(sh, "apt-cache depends linux-image-cloud-amd64").read()?;
        let package = dependencies.split_whitespace().skip(1).find(|word| word.starts_with("linux-image-"));
        let package = package.context("Debian's linux-image-cloud-amd64 is not to be had")?;
        cmd!(sh, "apt-get -qq download {package}").run()?;
        let unpack = "dpkg-deb --fsys-tarfile *.deb | tar -xO --wildcards '*/vmlinuz*' > vmlinuz && rm *.deb";
        Ok(cmd!(sh, "sh -c {unpack}").run()?)
    })?;
    Ok(folder.join("vmlinuz"))
}

fn apt_get(sh: &Shell) -> Result<Cmd<'_>> {
    let launcher = if cmd!(sh, "id -u").read()? == "0" { "env" } else { "sudo" };
    Ok(cmd!(sh, "{launcher} DEBIAN_FRONTEND=noninteractive apt-get -qq"))
}
