//! The subcommands.

mod bench;
mod compile;
mod completions;
mod devices;
mod inspect;
mod optimize;
mod profile;
mod quantize;
mod run;
mod verify;

use std::io::Write;

use anyhow::Result;
use sardonyx::Limits;

/// Runs, times, inspects and optimizes ONNX models.
#[derive(clap::Parser)]
#[command(name = "sardonyx", bin_name = "sardonyx", version)]
#[command(after_help = "\
Examples:
  sardonyx inspect model.onnx --html model.html
  sardonyx run resnet50.onnx -i cat.jpg --normalize imagenet --labels imagenet.txt
  sardonyx bench model.onnx --vs '--threads 1'
  sardonyx verify model.onnx

`sardonyx COMMAND --help` has the flags and more examples.")]
pub(crate) struct Command {
    #[command(subcommand)]
    action: Action,
    /// The most that a model may ask for, as in run_bytes=2GiB,rank=8
    ///
    /// The limits are tensor_bytes (64GiB), run_bytes (256GiB), fold_bytes (4GiB), rank (64), subgraph_depth (32),
    /// call_depth (64) and nodes (16777216).
    #[arg(long, global = true, value_name = "NAME=N,...", help_heading = "Limits")]
    limits: Option<Limits>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Run a model on files, values or a folder of samples
    Run(run::Run),
    /// Time a model, or several side by side
    Bench(bench::Bench),
    /// Show where the time of a run goes
    Profile(profile::Profile),
    /// Describe a model, draw its graph or print its plan
    Inspect(inspect::Inspect),
    /// Write a smaller, simpler standard ONNX file
    Optimize(optimize::Optimize),
    /// Write an .sdx file or a shared library, which starts without compiling
    Compile(compile::Compile),
    /// Write a model with smaller weights and cheaper arithmetic
    Quantize(quantize::Quantize),
    /// Check a model's outputs, and find the cause if they are wrong
    Verify(verify::Verify),
    /// List the processors and GPUs, and say what is missing for the others
    Devices(devices::Devices),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Completions),
}

impl Command {
    pub(crate) fn run(self, out: &mut dyn Write) -> Result<()> {
        self.limits.unwrap_or_default().apply(|| self.action.run(out))
    }
}

impl Action {
    fn run(self, out: &mut dyn Write) -> Result<()> {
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
            Self::Completions(command) => command.run(out),
        }
    }
}
