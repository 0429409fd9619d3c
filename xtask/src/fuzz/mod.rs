//! Long runs on generated inputs.

mod inputs;

use anyhow::Result;
use clap::Subcommand;
use xshell::{Shell, cmd};

use self::inputs::Inputs;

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
    /// Mutate models and tensor files with libFuzzer, and report each panic, hang and crash
    Inputs(Inputs),
}

impl Fuzz {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        match self {
            Self::Graphs { cases, seed } => {
                let test = cmd!(
                    sh,
                    "cargo test --release -p sardonyx --test runtime generated::graphs -- --nocapture"
                );
                Ok(test.env("GRAPHS", cases.to_string()).env("GRAPH_SEED", seed.to_string()).run()?)
            }
            Self::Inputs(inputs) => inputs.run(sh),
        }
    }
}
