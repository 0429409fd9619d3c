//! Running tests on processors that this x86-64 Linux machine does not have.

mod avx512;
pub(crate) mod debian;
mod neon;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use xshell::Shell;

#[derive(Subcommand)]
pub(crate) enum Emulation {
    /// AArch64, under qemu-user
    Neon {
        /// Also test the CPU back end and the runtime
        #[arg(long)]
        all: bool,
        /// Random cases for each property test
        #[arg(long, default_value_t = 32)]
        cases: u32,
        #[command(flatten)]
        harness: Harness,
    },
    /// Ice Lake, with AVX-512 and VNNI, under Bochs
    Avx512 {
        /// Random cases for each property test
        #[arg(long, default_value_t = 4)]
        cases: u32,
        /// Give up after this many minutes
        #[arg(long, default_value_t = 60)]
        minutes: u64,
        #[command(flatten)]
        harness: Harness,
    },
}

#[derive(Args)]
pub(crate) struct Harness {
    /// Arguments for the test binaries, such as the names of tests
    #[arg(last = true)]
    arguments: Vec<String>,
}

impl Emulation {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        ensure!(cfg!(all(target_os = "linux", target_arch = "x86_64")), "the emulators need x86-64 Linux");
        match self {
            Self::Neon { all, cases, harness } => neon::run(sh, *all, *cases, &harness.arguments),
            Self::Avx512 { cases, minutes, harness } => avx512::run(sh, *cases, *minutes, &harness.arguments),
        }
    }
}
