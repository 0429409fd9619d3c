//! Every developer workflow, as `cargo xtask TASK`. See `docs/development.md`.

mod browser;
mod capi;
mod edges;
mod emulate;
mod fuzz;
mod gpu;
mod lint;
mod models;
mod package;
mod python;
mod release;
mod semver;
mod soak;
mod toolchain;
mod workspace;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use xshell::{Shell, cmd};

use crate::browser::Browser;
use crate::capi::Capi;
use crate::emulate::Emulation;
use crate::fuzz::Fuzz;
use crate::gpu::{GpuTest, Kit};
use crate::models::{Check, Generate, Models, Quantization, Race, Scaling, Selection};
use crate::package::Package;
use crate::python::Environment;
use crate::release::{Dist, ReleaseCheck};
use crate::semver::Semver;
use crate::soak::Soak;
use crate::workspace::Profile;

/// The developer workflows of Sardonyx. Each sets up what it needs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the workspace's tests
    Test {
        /// Arguments for `cargo test`
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run rustfmt, clippy, rustdoc, the check of crate edges, ruff and mypy
    Lint,
    /// Run ONNX's node tests, and compare the failures with xtask/known-failures.txt
    Conformance(Selection),
    /// Compare single operators with ONNX Runtime, on the cases in xtask/python/parity
    Parity(Selection),
    /// Compare imported operators with TensorFlow, and regenerate the fixtures in tf-import/tests
    Tensorflow(Selection),
    /// Build the reference models, with their inputs and expected outputs
    Zoo(Models),
    /// Compare our outputs on the reference models with the expected ones
    Check(Check),
    /// Time the reference models beside ONNX Runtime and OpenVINO
    Race(Race),
    /// Optimize the reference models' files, check the results and compare with onnxslim
    Slim(Models),
    /// Measure the size, speed and error of each quantization mode
    Quantization(Quantization),
    /// Open the HTML pages of `inspect` and `profile` in headless Chromium
    Browser(Browser),
    /// Build and check the Python package
    Python(Package),
    /// Test for long on generated graphs or mutated files
    #[command(subcommand)]
    Fuzz(Fuzz),
    /// Run one session from 8 threads for long, and check its results and its memory
    Soak(Soak),
    /// Generate text with smollm2, and compare the tokens and the time of a step with ONNX Runtime's
    Generate(Generate),
    /// Measure the cost of new shapes, tenfold sizes, an idle pool and a second process
    Scaling(Scaling),
    /// Check the C API and compiled libraries, from C, C++ and Go
    Capi(Capi),
    /// Regenerate the table of operator signatures from ONNX's definitions
    Schemas,
    /// Run the kernels' tests on an emulated processor
    #[command(subcommand)]
    Emulate(Emulation),
    /// Test a GPU back end, on a stand-in or on real hardware
    GpuTest(GpuTest),
    /// Pack the CUDA tests and a benchmark for a machine without Rust
    GpuKit(Kit),
    /// Make the archive and the wheel in target/dist
    Dist(Profile),
    /// Check the crates, the other systems, the installation and what `dist` makes
    ReleaseCheck(ReleaseCheck),
    /// Check that the Rust, C and Python APIs and the command keep what an earlier commit had
    Semver(Semver),
    /// Run every check, on all models and all processors
    Full,
}

impl Task {
    fn run(&self, sh: &Shell) -> Result<()> {
        match self {
            Self::Test { arguments } => {
                Ok(cmd!(sh, "cargo test --workspace --no-fail-fast {arguments...}").run()?)
            }
            Self::Lint => lint::run(sh),
            Self::Conformance(tests) => tests.run(sh, Environment::Light, "conformance"),
            Self::Parity(cases) => cases.run(sh, Environment::Parity, "compare_parity"),
            Self::Tensorflow(cases) => cases.run(sh, Environment::TensorFlow, "compare_tensorflow"),
            Self::Zoo(models) => models.build(sh),
            Self::Check(check) => check.run(sh),
            Self::Race(race) => race.run(sh),
            Self::Slim(models) => models.slim(sh),
            Self::Quantization(parts) => parts.run(sh),
            Self::Browser(browser) => browser.run(sh),
            Self::Python(package) => package.run(sh),
            Self::Fuzz(fuzz) => fuzz.run(sh),
            Self::Soak(soak) => soak.run(sh),
            Self::Generate(generate) => generate.run(sh),
            Self::Scaling(scaling) => scaling.run(sh),
            Self::Capi(capi) => capi.run(sh),
            Self::Schemas => Ok(Environment::Light.script(sh, "schemas")?.run()?),
            Self::Emulate(emulation) => emulation.run(sh),
            Self::GpuTest(test) => test.run(sh),
            Self::GpuKit(kit) => kit.pack(sh),
            Self::Dist(profile) => Dist::make(sh, *profile).map(drop),
            Self::ReleaseCheck(check) => check.run(sh),
            Self::Semver(semver) => semver.run(sh),
            Self::Full => all_of(FULL.iter().map(|&line| (line, Self::from_line(line).run(sh)))),
        }
    }

    fn from_line(line: &str) -> Self {
        Self::parse_from(["xtask"].into_iter().chain(line.split(' ')))
    }
}

const FULL: &[&str] = &[
    "test",
    "lint",
    "conformance",
    "parity",
    "tensorflow",
    "check",
    "check -- --threads 1",
    "check -- --opt-level none",
    "slim",
    "quantization",
    "browser",
    "python",
    "fuzz graphs",
    "fuzz inputs",
    "soak",
    "emulate neon --all",
    "emulate avx512",
    "gpu-test cuda",
    "gpu-test rocm",
    "race",
    "capi",
    "generate",
    "scaling",
    "release-check",
];

/// Reports every step that failed, so that one failure does not hide the next.
fn all_of<'a>(steps: impl IntoIterator<Item = (&'a str, Result<()>)>) -> Result<()> {
    let failures =
        steps.into_iter().filter_map(|(name, outcome)| Some(format!("\n  {name}: {:#}", outcome.err()?)));
    let failures: String = failures.collect();
    ensure!(failures.is_empty(), "these steps failed:{failures}");
    Ok(())
}

fn main() -> ExitCode {
    let task = Task::parse();
    match workspace::shell().and_then(|sh| task.run(&sh)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
