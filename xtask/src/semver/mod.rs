//! Whether programs that were written against an earlier commit still work.

mod command;
mod header;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use xshell::{Shell, cmd};

use crate::all_of;
use crate::python::Environment;
use crate::release::install_commit;
use crate::workspace::{self, Profile, cached};

/// The crates whose API is a promise. The checker does not follow re-exports, so each is named.
const CRATES: [&str; 5] =
    ["sardonyx", "sardonyx-ir", "sardonyx-onnx-proto", "sardonyx-optimizer", "sardonyx-tf-import"];
/// It reads the rustdoc output of only a few releases of Rust, so it is raised with the compiler.
const CHECKER: &str = "cargo-semver-checks@0.51.0";
const HEADER: &str = "capi/include/sardonyx.h";

#[derive(Args)]
pub(crate) struct Semver {
    /// The commit or tag of the last release
    commit: String,
    /// What to compare [default: all]
    parts: Vec<Part>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// The crates' public items
    Rust,
    /// The header's declarations
    C,
    /// The package's public names and signatures
    Python,
    /// The command's subcommands, flags and choices
    Cli,
}

impl Semver {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        let revision = format!("{}^{{commit}}", self.commit);
        let hash = cmd!(sh, "git rev-parse --verify --quiet {revision}").ignore_status().read()?;
        ensure!(!hash.is_empty(), "{:?} is not a commit of this repository", self.commit);
        let folder = sh.create_temp_dir()?;
        let (old, archive) = (folder.path(), folder.path().join("old.tar"));
        cmd!(sh, "git archive --output {archive} {hash}").quiet().run()?;
        cmd!(sh, "tar -xf {archive} -C {old}").quiet().run()?;

        let parts = if self.parts.is_empty() { Part::value_variants() } else { &self.parts };
        let names: Vec<_> = parts.iter().filter_map(Part::to_possible_value).collect();
        all_of(names.iter().zip(parts).map(|(name, part)| (name.get_name(), part.compare(sh, &hash, old))))
    }
}

impl Part {
    /// `old` has the files of the commit `hash`.
    fn compare(self, sh: &Shell, hash: &str, old: &Path) -> Result<()> {
        match self {
            Self::Rust => {
                // Whatever the version numbers say, additions pass and nothing else does.
                let flags = ["--release-type=minor", "--default-features"];
                let (checker, packages) = (checker(sh)?, CRATES.map(|name| format!("--package={name}")));
                Ok(cmd!(sh, "{checker} semver-checks {flags...} {packages...} --baseline-root {old}")
                    .run()?)
            }
            Self::C => {
                let (before, now) = (sh.read_file(old.join(HEADER))?, sh.read_file(HEADER)?);
                check_kept("declarations", &header::declarations(&before), &header::declarations(&now))
            }
            Self::Python => {
                let compare = Environment::Griffe.script(sh, "compare_api")?;
                Ok(compare.arg(old.join("python")).arg("python").run()?)
            }
            Self::Cli => {
                let before = install_commit(sh, hash, Profile::DEBUG, &old.join("installed"))?;
                let now = workspace::sardonyx(sh)?;
                check_kept("uses of the command", &command::uses(sh, &before)?, &command::uses(sh, &now)?)
            }
        }
    }
}

/// The user's cargo-semver-checks, or else one that is compiled once.
fn checker(sh: &Shell) -> Result<PathBuf> {
    if cmd!(sh, "cargo-semver-checks --version").read().is_ok() {
        return Ok("cargo-semver-checks".into());
    }
    let root = cached(CHECKER, |root| Ok(cmd!(sh, "cargo install --locked {CHECKER} --root {root}").run()?))?;
    Ok(root.join("bin/cargo-semver-checks"))
}

fn check_kept(what: &str, before: &BTreeSet<String>, now: &BTreeSet<String>) -> Result<()> {
    ensure!(!before.is_empty(), "found no {what} in the earlier commit");
    let lost: String = before.difference(now).map(|item| format!("\n    {item}")).collect();
    ensure!(lost.is_empty(), "these {what} are gone or changed:{lost}");
    println!("all {} {what} are kept, and {} are new", before.len(), now.len() - before.len());
    Ok(())
}
