//! The subcommands.

mod bench;
mod compile;
mod devices;
mod inspect;
mod optimize;
mod profile;
mod quantize;
mod run;
mod verify;

use std::io::Write;

use anyhow::Result;

/// Runs, times, inspects and optimizes ONNX models.
#[derive(clap::Parser)]
#[command(name = "sardonyx", bin_name = "sardonyx", version)]
pub(crate) enum Command {
    /// Run a model once, and print or save its outputs
    Run(run::Run),
    /// Time a model
    Bench(bench::Bench),
    /// Time each operator of a model
    Profile(profile::Profile),
    /// Describe a model
    Inspect(inspect::Inspect),
    /// Write a smaller, simpler standard ONNX file
    Optimize(optimize::Optimize),
    /// Write an .sdx file, which starts without compiling
    Compile(compile::Compile),
    /// Write a model with smaller weights and cheaper arithmetic
    Quantize(quantize::Quantize),
    /// Check that two models give the same outputs
    Verify(verify::Verify),
    /// List the processors and GPUs, and say what is missing for the others
    Devices(devices::Devices),
}

impl Command {
    pub(crate) fn run(self, out: &mut dyn Write) -> Result<()> {
        match self {
            Self::Run(command) => command.run(out),
            Self::Bench(command) => command.run(out),
            Self::Profile(command) => command.run(out),
            Self::Inspect(command) => command.run(out),
            Self::Optimize(command) => command.run(out),
            Self::Compile(command) => command.run(out),
            Self::Quantize(command) => command.run(out),
            Self::Verify(command) => command.run(out),
            Self::Devices(command) => command.run(out),
        }
    }
}
