//! The tasks that drive the `sardonyx` binary over models. Their substance is in `xtask/python`.

use anyhow::{Context, Result, bail};
use clap::Args;
use xshell::{Cmd, Shell, cmd};

use crate::python::Environment;
use crate::workspace::{executables, sardonyx};

#[derive(Args)]
pub(crate) struct Models {
    /// Models, or single cases as MODEL/CASE [default: all]
    names: Vec<String>,
    /// Only the models that are plain downloads and need no PyTorch
    #[arg(long, conflicts_with = "names")]
    quick: bool,
}

impl Models {
    pub(crate) fn named(names: &[&str]) -> Self {
        Self { names: names.iter().map(|&name| name.to_owned()).collect(), quick: false }
    }

    /// Builds those that the zoo lacks, in the lightest environment that can.
    pub(crate) fn build(&self, sh: &Shell) -> Result<()> {
        let query = self.script(sh, Environment::Light, "zoo")?.arg("--environment");
        let output = query.ignore_status().output()?;
        let environment = match output.stdout.trim_ascii() {
            b"download" => Environment::Download,
            b"export" => Environment::Export,
            b"none" => return Ok(()),
            _ => bail!("{}", String::from_utf8_lossy(output.stderr.trim_ascii())),
        };
        Ok(self.script(sh, environment, "zoo")?.run()?)
    }

    /// Optimizes their files, beside onnxslim.
    pub(crate) fn slim(&self, sh: &Shell) -> Result<()> {
        self.build(sh)?;
        drive(sh, self.script(sh, Environment::Slim, "slim")?)
    }

    fn script<'a>(&self, sh: &'a Shell, environment: Environment, name: &str) -> Result<Cmd<'a>> {
        Ok(environment.script(sh, name)?.args(&self.names).args(self.quick.then_some("--quick")))
    }
}

#[derive(Args)]
pub(crate) struct Check {
    #[command(flatten)]
    models: Models,
    /// Options for `sardonyx run`
    #[arg(last = true)]
    options: Vec<String>,
}

impl Check {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        self.models.build(sh)?;
        drive(sh, self.models.script(sh, Environment::Light, "check")?.arg("--options").args(&self.options))
    }
}

#[derive(Args)]
pub(crate) struct Race {
    #[command(flatten)]
    models: Models,
    /// The engines, separated by commas
    #[arg(long, default_value = "sardonyx,onnxruntime,openvino")]
    engines: String,
    /// What to compare
    #[arg(long, default_value = "median_ms", value_parser = ["median_ms", "startup_ms", "peak_rss_mb"])]
    figure: String,
    /// Threads for each engine
    #[arg(long, default_value_t = 2)]
    threads: u32,
    /// Turns that each engine takes
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The length of a turn
    #[arg(long, default_value_t = 1.0)]
    seconds: f64,
    /// Fail if the geometric mean of the ratios to the best peer is lower
    #[arg(long, default_value_t = 0.0)]
    goal: f64,
}

impl Race {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        let Self { models, engines, figure, threads, rounds, seconds, goal } = self;
        models.build(sh)?;
        let race = models.script(sh, Environment::Peers, "race")?.args([
            format!("--engines={engines}"),
            format!("--figure={figure}"),
            format!("--threads={threads}"),
            format!("--rounds={rounds}"),
            format!("--seconds={seconds}"),
            format!("--goal={goal}"),
        ]);
        if engines.contains("sardonyx") { drive(sh, race) } else { Ok(race.run()?) }
    }
}

#[derive(Args)]
pub(crate) struct Generate {
    /// The tokens of the prompt
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u32).range(1..))]
    prompt: u32,
    /// Threads for each engine
    #[arg(long, default_value_t = 2)]
    threads: u32,
}

impl Generate {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        Models::named(&["smollm2"]).build(sh)?;
        let script = with_example(sh, Environment::Parity, "generate")?;
        Ok(script.args([format!("--prompt={}", self.prompt), format!("--threads={}", self.threads)]).run()?)
    }
}

#[derive(Args)]
pub(crate) struct Scaling {
    /// What to measure [default: all]
    #[arg(value_parser = ["shapes", "tenfold", "idle", "processes"])]
    parts: Vec<String>,
    /// Threads, and the cores that they may use
    #[arg(long, default_value_t = 2)]
    threads: u32,
    /// Fail if a goal is missed
    #[arg(long)]
    strict: bool,
}

impl Scaling {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        Models::named(&["resnet18", "mobilenetv3", "ppocr-det", "minilm", "smollm2"]).build(sh)?;
        let script = with_example(sh, Environment::Light, "scaling")?.args(self.strict.then_some("--strict"));
        Ok(script.args(&self.parts).arg(format!("--threads={}", self.threads)).run()?)
    }
}

/// A script that is given the built example of the same name.
fn with_example<'a>(sh: &'a Shell, environment: Environment, name: &str) -> Result<Cmd<'a>> {
    let mut built = executables(cmd!(sh, "cargo build --release --package sardonyx --example {name}"))?;
    Ok(environment.script(sh, name)?.arg(built.pop().context("no example was built")?))
}

#[derive(Args)]
pub(crate) struct Quantization {
    /// What to measure [default: all]
    #[arg(value_parser = ["digits", "resnet18", "minilm", "agreement", "cosine", "perplexity", "limit", "halves"])]
    parts: Vec<String>,
}

impl Quantization {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        let names =
            ["resnet18", "resnet50", "resnet50-qdq", "minilm", "ppocr-rec", "smollm2", "smollm2-int4"];
        Models::named(&names).build(sh)?;
        drive(sh, Environment::Export.script(sh, "quantization")?.args(&self.parts))
    }
}

#[derive(Args)]
pub(crate) struct Selection {
    /// Only the tests whose names contain one of these [default: all]
    filters: Vec<String>,
    /// Options for `sardonyx run`
    #[arg(last = true)]
    options: Vec<String>,
}

impl Selection {
    pub(crate) fn run(&self, sh: &Shell, environment: Environment, script: &str) -> Result<()> {
        let script = environment.script(sh, script)?;
        drive(sh, script.args(&self.filters).arg("--options").args(&self.options))
    }
}

pub(crate) fn drive(sh: &Shell, script: Cmd) -> Result<()> {
    Ok(script.env("SARDONYX", sardonyx(sh)?).run()?)
}
