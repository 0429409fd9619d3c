//! Making a release, and checking it as its users would get it.

mod crates;
mod dist;
mod install;
mod notice;

use anyhow::Result;
use clap::{Args, ValueEnum};
use xshell::Shell;

pub(crate) use self::dist::Dist;
pub(crate) use self::install::install_commit;
pub(crate) use self::notice::notice;
use crate::all_of;
use crate::toolchain::cross_cargo;
use crate::workspace::Profile;

/// The systems besides Linux.
const TARGETS: &[&str] = &["x86_64-pc-windows-msvc", "aarch64-apple-darwin", "x86_64-apple-darwin"];

#[derive(Args)]
pub(crate) struct ReleaseCheck {
    /// What to check [default: all]
    parts: Vec<Part>,
    #[command(flatten)]
    profile: Profile,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Each crate's metadata and package, which must compile alone with no feature and with each one
    Crates,
    /// Outside projects that only parse or only optimize, and must build no kernels
    NoKernels,
    /// `cargo check` for Windows and macOS
    Targets,
    /// The README's example after `cargo install --git file://...`, which compiles the last commit
    Install,
    /// The README's examples from the archive and the wheel
    Dist,
}

impl ReleaseCheck {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        // Each build here is made once.
        let _whole = sh.push_env("CARGO_INCREMENTAL", "0");
        let parts = if self.parts.is_empty() { Part::value_variants() } else { &self.parts };
        let names: Vec<_> = parts.iter().filter_map(Part::to_possible_value).collect();
        all_of(names.iter().zip(parts).map(|(name, &part)| (name.get_name(), self.check(sh, part))))
    }

    fn check(&self, sh: &Shell, part: Part) -> Result<()> {
        match part {
            Part::Crates => crates::check_packages(sh),
            Part::NoKernels => crates::check_no_kernels(sh),
            Part::Targets => check_targets(sh),
            Part::Install => install::check(sh, self.profile),
            Part::Dist => Dist::make(sh, self.profile)?.check(sh),
        }
    }
}

fn check_targets(sh: &Shell) -> Result<()> {
    let check = cross_cargo(sh, TARGETS)?.args(["check", "--locked", "--workspace", "--keep-going"]);
    Ok(check.args(TARGETS.iter().map(|target| format!("--target={target}"))).run()?)
}
