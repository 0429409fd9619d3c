//! The flags that say how a model is compiled and run.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use sardonyx::{Level, Options, Program, RunOptions, Session, Target};

#[derive(clap::Args)]
pub(crate) struct Engine {
    /// An ONNX file
    pub(crate) model: PathBuf,
    /// Threads for each operator [default: one for each core]
    #[arg(long, value_name = "N", value_parser = positive())]
    threads: Option<usize>,
    /// How much to optimize: none, basic, extended or all
    #[arg(long, value_name = "LEVEL", default_value = "all")]
    opt_level: Level,
    /// Where to run: cpu, cuda[:N], rocm[:N] or auto
    #[arg(long, value_name = "TARGET", default_value = "cpu")]
    device: Target,
}

impl Engine {
    pub(crate) fn compile(&self, program: Program) -> Result<Session> {
        let options = Options::new().level(self.opt_level).target(self.device);
        let options = self.threads.into_iter().fold(options, Options::threads);
        let session = Session::new(program, &options)?;
        if self.device == Target::Auto {
            eprintln!("note: running on {}", session.target());
        }
        Ok(session)
    }

    /// A session to compare with: unoptimized, and on the CPU.
    pub(crate) fn reference(&self, program: Program) -> Result<Session> {
        let options = self.threads.into_iter().fold(Options::new().level(Level::None), Options::threads);
        Ok(Session::new(program, &options)?)
    }

    pub(crate) fn open(&self) -> Result<Session> {
        self.compile(Program::open(&self.model)?)
    }
}

#[derive(clap::Args)]
pub(crate) struct Limits {
    /// Fail a run that takes longer than this
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
}

impl Limits {
    pub(crate) fn run_options(&self) -> RunOptions {
        self.timeout.into_iter().fold(RunOptions::new(), RunOptions::timeout)
    }
}

pub(crate) fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds")
}
