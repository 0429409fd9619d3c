//! The flags that say how a model is compiled and run.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use sardonyx::{Level, Module, Options, ParseOptions, Precision, Program, RunOptions, Session, Target};

use crate::reading::Reading;
use crate::{names, terminal};

#[derive(clap::Args)]
pub(crate) struct Engine {
    /// An ONNX or .sdx file, or a TensorFlow frozen graph
    #[arg(help_heading = None::<&str>)]
    pub(crate) model: PathBuf,
    /// The entry point of an .sdx file [default: its first]
    #[arg(long, value_name = "NAME")]
    pub(crate) entry: Option<String>,
    /// Refuse a file that does not have this tag
    #[arg(long)]
    tag: Option<String>,
    #[command(flatten)]
    compiler: Compiler,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args)]
pub(crate) struct Compiler {
    /// Threads for each operator [default: one for each core]
    #[arg(long, value_name = "N", value_parser = positive())]
    threads: Option<usize>,
    /// How much to optimize: none, basic, extended or all
    #[arg(long, value_name = "LEVEL", default_value = "all")]
    opt_level: Level,
    /// Where to run: cpu, cuda[:N], rocm[:N] or auto
    #[arg(long, value_name = "TARGET", default_value = "cpu")]
    device: Target,
    /// The arithmetic of float products: f32, f16 or bf16
    #[arg(long, value_name = "TYPE", default_value = "f32")]
    precision: Precision,
    /// Let a GPU round f32 products to TF32 and approximate functions
    #[arg(long)]
    fast_math: bool,
    /// Try more GPU kernels, and tune each exact shape
    #[arg(long)]
    exhaustive_tuning: bool,
    /// Fail rather than run on the CPU the nodes that the GPU lacks
    #[arg(long)]
    strict: bool,
}

impl Compiler {
    pub(crate) fn options(&self) -> Options {
        let options = self.plain().level(self.opt_level).target(self.device).precision(self.precision);
        options.fast_math(self.fast_math).exhaustive_tuning(self.exhaustive_tuning).strict(self.strict)
    }

    /// The defaults, on the chosen number of threads.
    fn plain(&self) -> Options {
        self.threads.into_iter().fold(Options::new(), Options::threads)
    }
}

impl Engine {
    pub(crate) fn parse_options(&self) -> ParseOptions {
        self.tag.as_deref().into_iter().fold(self.reading.parse_options(), ParseOptions::tag)
    }

    /// The options that the model is compiled with.
    pub(crate) fn options(&self) -> Options {
        self.compiler.options()
    }

    /// A session to compare with: unoptimized, and on the CPU.
    pub(crate) fn reference(&self, program: Program) -> Result<Session> {
        Ok(Session::new(program, &self.compiler.plain().level(Level::None))?)
    }

    /// The entry point as it is in the file.
    pub(crate) fn module(&self) -> Result<Module> {
        let program = self.parse_options().open(&self.model)?;
        let Some(name) = &self.entry else { return Ok(program.into_main()) };
        names::check("entry point", name, program.entry_points())?;
        Ok(program.module(name)?.clone())
    }

    pub(crate) fn open(&self) -> Result<Session> {
        let session = self.parse_options().load(&self.model, &self.options())?;
        if let count @ 1.. = session.cpu_nodes().len() {
            terminal::note(format_args!(
                "{} has no kernel for {count} of the nodes, which run on the CPU; `inspect --plan` lists them",
                session.target()
            ));
        }
        if self.compiler.device == Target::Auto {
            terminal::note(format_args!("running on {}", session.target()));
        }
        if !session.is_from_cache() && self.model.extension().is_some_and(|extension| extension == "sdx") {
            terminal::note("the file has no cache for this build, processor and options, so it was compiled");
        }
        let entry = self.entry.as_deref().unwrap_or(session.entry_point());
        names::check("entry point", entry, session.entry_points())?;
        Ok(session.select(entry)?)
    }
}

#[derive(clap::Args)]
pub(crate) struct Timeout {
    /// Fail a run that takes longer than this
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
}

impl Timeout {
    pub(crate) fn run_options(&self) -> RunOptions {
        self.timeout.into_iter().fold(RunOptions::new(), RunOptions::timeout)
    }
}

pub(crate) fn positive() -> fn(&str) -> Result<usize, &'static str> {
    |text| text.parse().ok().filter(|&count| count > 0).ok_or("expected a whole number, 1 or more")
}

pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds")
}
