//! The command as `cargo install` gives it.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::workspace::{Profile, target};

/// Installs a commit's command under `root` through git, and returns it.
pub(crate) fn install_commit(sh: &Shell, commit: &str, profile: Profile, root: &Path) -> Result<PathBuf> {
    let hash = cmd!(sh, "git rev-parse --verify {commit}").read()?;
    let url = format!("file://{}", sh.current_dir().display());
    let (profile, target) = (profile.name(), target(sh)?);
    // Outside the checkout, whose Cargo configuration users do not have.
    let _outside = sh.push_dir(sh.create_dir(root)?);
    let install = cmd!(sh, "cargo install --locked --git {url} --rev {hash} sardonyx-cli --root {root}");
    install.args(["--profile", profile, "--target-dir"]).arg(target).run()?;
    Ok(root.join(format!("bin/sardonyx{EXE_SUFFIX}")))
}

pub(super) fn check(sh: &Shell, profile: Profile) -> Result<()> {
    let root = sh.create_temp_dir()?;
    run_readme(sh, &install_commit(sh, "HEAD", profile, root.path())?)
}

/// Gives `command` the arguments of the first example in the README of the current folder.
pub(super) fn run_readme(sh: &Shell, command: &Path) -> Result<()> {
    let readme = sh.read_file("README.md")?;
    let example = readme.lines().find_map(|line| Some(&line[line.find("run examples/")?..]));
    let arguments = example.context("the README runs no example")?.split_whitespace();
    let printed = cmd!(sh, "{command} {arguments...}").read()?;
    println!("{printed}");
    let predicts_seven = printed.lines().any(|line| line.split_whitespace().next() == Some("7"));
    ensure!(predicts_seven, "the README's example does not predict a 7");
    Ok(())
}
