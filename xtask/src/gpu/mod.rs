//! Testing the GPU back ends, with or without a GPU. See `docs/gpu-testing.md`.

mod binaries;
mod kit;
mod machine;
mod real;
mod toolchains;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use xshell::{Cmd, Shell, cmd};

use self::binaries::Binaries;
pub(crate) use self::kit::Kit;
pub(crate) use self::machine::StandIn;
use self::machine::{Family, Machine};
use crate::all_of;
use crate::models::Models;
use crate::python::Environment;

/// The cases that a quick run takes, by file or title.
const QUICK_CASES: &str = "segments.txt|a residual block in halves|unsigned bytes by signed weights|a mask for each key|gathering slices|softmax of rows|pools with the channels last";
const MODELS: [&str; 4] = ["resnet18", "minilm/b1s16", "mobilenetv3", "smollm2/decode128"];
/// The zoo's `f32` models but piper and silero-vad, which have operators that only the CPU has.
const PLACED: [&str; 10] = [
    "resnet18",
    "resnet50",
    "mobilenetv3",
    "vit-base",
    "bert-base",
    "whisper-encoder",
    "smollm2",
    "minilm",
    "ppocr-det",
    "ppocr-rec",
];
/// The architectures among those that `MODELS` lacks.
const MINIATURES: [&str; 7] = [
    "small-resnet50",
    "small-vit",
    "small-bert",
    "small-whisper",
    "small-llama",
    "small-ppocr-det",
    "small-ppocr-rec",
];

#[derive(Args)]
pub(crate) struct GpuTest {
    /// The back end
    family: Family,
    /// Only these parts [default: all that the back end has]
    parts: Vec<Part>,
    /// Only a few cases, and one source of each kernel
    #[arg(long, conflicts_with = "hardware")]
    quick: bool,
    /// Use this machine's first GPU rather than the stand-in
    #[arg(long)]
    hardware: bool,
    /// A folder with the programs sardonyx, gpu, drivers and compile_kernels, in place of a build
    #[arg(long, value_name = "FOLDER")]
    prebuilt: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    /// The back end below the level of graphs, and the stand-in itself
    Drivers,
    /// What the real libraries make `sardonyx devices` say
    Errors,
    /// The runtime's GPU tests, which compare with the CPU
    Tests,
    /// ONNX's f32 and f16 node tests
    Nodes,
    /// Whole models, with no node on the CPU
    Models,
    /// The zoo's f32 models, compiled with no node on the CPU
    Placement,
    /// Small models of the zoo's architectures
    Miniatures,
    /// The sources that the parts above made, through the real compiler
    Compile,
    /// Our declarations against AMD's headers, and the feature hip-sys (ROCm only)
    Linking,
    /// The real compiler's time for ResNet-50, cold and cached
    Startup,
}

impl GpuTest {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        let parts = self.parts()?;
        let binaries = Binaries::find(sh, self.prebuilt.as_deref(), self.hardware)?;
        let stand_in = (!self.hardware).then(|| StandIn::build(sh)).transpose()?;
        let suite = Suite { sh, options: self, parts: &parts, binaries, stand_in };
        let names: Vec<_> = parts.iter().map(|part| part.name()).collect();
        all_of(parts.iter().zip(&names).map(|(&part, name)| {
            eprintln!("== {name}");
            let (start, outcome) = (Instant::now(), suite.run(part));
            eprintln!("== {name} took {} s", start.elapsed().as_secs());
            (name.as_str(), outcome)
        }))
    }

    fn parts(&self) -> Result<Vec<Part>> {
        use Part::*;
        let needs_stand_in = |part: &Part| matches!(part, Errors | Compile | Startup);
        ensure!(
            !self.hardware || !self.parts.iter().any(needs_stand_in),
            "errors, compile and startup take no --hardware"
        );
        ensure!(
            self.family == Family::Rocm || !self.parts.contains(&Linking),
            "only rocm has the part linking"
        );
        Ok(match self.family {
            _ if !self.parts.is_empty() => self.parts.clone(),
            _ if self.hardware => vec![Drivers, Tests, Nodes, Models],
            _ if self.quick => vec![Drivers, Errors, Tests, Compile],
            Family::Cuda => vec![Drivers, Errors, Tests, Nodes, Models, Placement, Miniatures, Compile],
            Family::Rocm => vec![Drivers, Errors, Tests, Models, Compile, Linking, Startup],
        })
    }
}

impl Part {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn makes_sources(self) -> bool {
        matches!(self, Self::Tests | Self::Nodes | Self::Models | Self::Placement | Self::Miniatures)
    }
}

struct Suite<'a> {
    sh: &'a Shell,
    options: &'a GpuTest,
    parts: &'a [Part],
    binaries: Binaries,
    /// Unless the GPU is real.
    stand_in: Option<StandIn>,
}

impl Suite<'_> {
    fn run(&self, part: Part) -> Result<()> {
        let (sh, GpuTest { family, quick, hardware, .. }) = (self.sh, self.options);
        let Binaries { gpu, drivers, .. } = &self.binaries;
        match part {
            Part::Drivers if *hardware => {
                self.on_each(part, || Ok(cmd!(sh, "{drivers} device:: libraries:: --nocapture")))
            }
            Part::Drivers => {
                self.on_each(part, || Ok(cmd!(sh, "{drivers} --quiet").env("STAND_IN_DEVICES", "2")))
            }
            Part::Tests if *quick => self
                .on_each(part, || Ok(cmd!(sh, "{gpu} --quiet --skip edge_cases").env("CASES", QUICK_CASES))),
            Part::Tests => self.on_each(part, || Ok(cmd!(sh, "{gpu} --quiet"))),
            Part::Nodes => self.on_each(part, || Ok(self.script("gpu_nodes")?.arg(family.name()))),
            Part::Models if *family == Family::Rocm && !hardware => self.check(part, &MODELS[..2]),
            Part::Models => self.check(part, &MODELS),
            Part::Miniatures => self.check(part, &MINIATURES),
            Part::Placement => {
                Models::named(&PLACED).build(sh)?;
                self.on_each(part, || Ok(self.script("gpu_placement")?.arg(family.name()).args(PLACED)))
            }
            Part::Errors => self.errors(),
            Part::Compile => self.compile(),
            Part::Linking => self.linking(),
            Part::Startup => self.startup(),
        }
    }

    fn script(&self, name: &str) -> Result<Cmd<'_>> {
        Ok(Environment::Light.script(self.sh, name)?.env("SARDONYX", &self.binaries.sardonyx))
    }

    fn check(&self, part: Part, models: &[&str]) -> Result<()> {
        Models::named(models).build(self.sh)?;
        let options = ["--options", "--strict", "--device", self.options.family.name()];
        self.on_each(part, || Ok(self.script("check")?.args(models).args(options)))
    }

    /// Runs a command on the real GPU, or on the stand-in as each of the family's machines.
    fn on_each<'c>(&self, part: Part, command: impl Fn() -> Result<Cmd<'c>>) -> Result<()> {
        let family = self.options.family;
        let command = || {
            let root = self.sh.current_dir().join("runtime");
            anyhow::Ok(command()?.env("SARDONYX_TEST_DEVICE", family.name()).env("SARDONYX_TEST_ROOT", root))
        };
        let Some(stand_in) = &self.stand_in else { return Ok(command()?.run()?) };
        all_of(family.machines().iter().map(|&Machine { architecture, .. }| {
            let run = || {
                let sources = stand_in.sources(&part.name());
                self.sh.remove_path(sources.join(architecture))?;
                self.sh.create_dir(&sources)?;
                // The libraries' plain loops are too slow for models, and tests may keep things until they exit.
                let is_small = matches!(part, Part::Drivers | Part::Tests);
                let command = stand_in.emulating(command()?, architecture, is_small);
                Ok(command
                    .env("STAND_IN_DUMP", sources)
                    .env("STAND_IN_LEAKS", if is_small { "0" } else { "1" })
                    .run()?)
            };
            (architecture, run())
        }))
    }
}
