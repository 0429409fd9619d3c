//! Long runs of the tests that generate their own cases.

use anyhow::Result;
use clap::Subcommand;
use xshell::{Shell, cmd};

#[derive(Subcommand)]
pub(crate) enum Fuzz {
    /// Generate graphs, and compare them optimized and exported with their source
    Graphs {
        /// How many graphs
        #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1..))]
        cases: u32,
        /// Another seed gives other graphs
        #[arg(long, default_value_t = 0)]
        seed: u64,
    },
}

impl Fuzz {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        let Self::Graphs { cases, seed } = self;
        let test =
            cmd!(sh, "cargo test --release -p sardonyx --test runtime generated::graphs -- --nocapture");
        Ok(test.env("GRAPHS", cases.to_string()).env("GRAPH_SEED", seed.to_string()).run()?)
    }
}
