//! A long run of the test that shares one session between threads.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::workspace::Profile;

#[derive(clap::Args)]
pub(crate) struct Soak {
    /// How many runs, on all threads together
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    #[command(flatten)]
    profile: Profile,
}

impl Soak {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        let profile = self.profile.name();
        let test = cmd!(sh, "cargo test --profile {profile} --workspace --test memory soak -- --nocapture");
        Ok(test.env("SOAK_RUNS", self.runs.to_string()).run()?)
    }
}
