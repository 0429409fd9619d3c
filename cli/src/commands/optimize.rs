//! `sardonyx optimize`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ArgGroup;
use sardonyx::ir::SaveOptions;
use sardonyx::optimizer::{self as optimizer, Report};
use sardonyx::{Level, Model, Module, Options, Port, Session};
use serde::Serialize;

use crate::compare::Tolerances;
use crate::files::sizes::{FileBytes, stored_bytes};
use crate::inputs::{self, Inputs};
use crate::table::{printable, scaled};
use crate::{graphs, names, terminal};

/// The lengths that a check gives to open dimensions. The last is tried only if the source refuses the others.
const CHECKED_LENGTHS: [usize; 3] = [1, 3, 32];

#[derive(clap::Args)]
#[command(group = ArgGroup::new("checking").args(["inputs", "atol", "rtol"]).multiple(true).requires("check"))]
#[command(after_help = "\
Examples:
  sardonyx optimize model.onnx -o small.onnx --dim batch=1 --check
  sardonyx optimize model.onnx -o backbone.onnx --to features")]
pub(crate) struct Optimize {
    /// An ONNX file, or a TensorFlow frozen graph
    model: PathBuf,
    #[command(flatten)]
    reading: crate::reading::Reading,
    /// The ONNX file to write, which may be the model itself
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// How much to optimize: none, basic, extended or all
    #[arg(long, value_name = "LEVEL", default_value = "all")]
    opt_level: Level,
    /// The opset to write [default: the model's, but 13 at the least]
    #[arg(long, value_name = "N")]
    opset: Option<i64>,
    /// Leave out a pass, or a rule as the report names it
    #[arg(long, value_name = "PASS", value_delimiter = ',')]
    skip: Vec<String>,
    #[command(flatten)]
    interface: Interface,
    /// Put large weights in a file beside the model [default: only past 2 GiB]
    #[arg(long)]
    external_data: bool,
    /// Tell why near matches were declined
    #[arg(long)]
    explain: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Run both models, and write nothing if their outputs differ
    #[arg(long)]
    check: bool,
    /// Inputs for the check: an .npz file, or a folder of input_K.pb [default: generated values]
    #[arg(long, value_name = "PATH")]
    inputs: Option<PathBuf>,
    #[command(flatten)]
    tolerances: Tolerances,
}

/// Changes to what the model takes and gives.
#[derive(clap::Args)]
struct Interface {
    /// Fix the length of a named dimension, as in batch=4
    #[arg(long, value_name = "NAME=N", value_parser = inputs::dimension)]
    dim: Vec<(String, usize)>,
    /// Fix the shape of an input, as in image=1x3x224x224
    #[arg(long, value_name = "NAME=SHAPE", value_parser = inputs::shape)]
    shape: Vec<(String, Vec<usize>)>,
    /// Make this value an input, and drop what computed it
    #[arg(long, value_name = "VALUE")]
    from: Vec<String>,
    /// Give this value instead of the model's outputs
    #[arg(long, value_name = "VALUE")]
    to: Vec<String>,
}

#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    report: Report,
    opset: i64,
    /// With the data files.
    file_bytes: FileBytes,
    /// The largest difference that the check found.
    check_error: Option<f64>,
}

impl Optimize {
    pub(crate) fn run(self, out: &mut dyn Write) -> Result<()> {
        crate::library::refuse_library(&self.output)?;
        let mut program = self.reading.parse_options().open(&self.model)?;
        let entry_points = program.entry_points();
        ensure!(entry_points.len() == 1, "an ONNX file holds one entry point, not {entry_points:?}");
        self.interface.apply(program.main_mut())?;
        let (model, before) = (program.main_mut().model_mut(), stored_bytes(&self.model)?);
        let source = self.check.then(|| model.clone());

        let opset = self.opset.unwrap_or_else(|| model.opset());
        let mut options = optimizer::Options::from(self.opt_level);
        (options.opset, options.skip, options.explain) = (Some(opset), self.skip.clone(), self.explain);
        let report = optimizer::optimize(&mut model.graph, &options, Some(&optimizer::cpu_evaluator()?))?;

        let check = |source| self.compare(source, Model::from_proto(&model.to_proto(opset)?)?);
        let check_error = source.map(check).transpose().context("the check failed, so nothing is written")?;
        let mut layout = SaveOptions::default();
        (layout.opset, layout.external_data) = (Some(opset), self.external_data);
        model.save(&self.output, layout)?;

        let file_bytes = FileBytes { before, after: stored_bytes(&self.output)? };
        self.print(out, &Summary { report, opset, file_bytes, check_error })
    }

    /// The largest difference between the outputs of two models, which must match.
    fn compare(&self, source: Model, result: Model) -> Result<f64> {
        let options = Options::new().level(Level::None);
        let (source, result) = (Session::new(source, &options)?, Session::new(result, &options)?);
        let is_open =
            |port: &Port| port.fact().dims().into_iter().flatten().any(|dim| dim.as_usize().is_none());
        let varies = self.inputs.is_none() && source.inputs().iter().any(is_open);
        let mut largest: Option<f64> = None;
        for (round, &length) in CHECKED_LENGTHS.iter().enumerate().take(if varies { usize::MAX } else { 1 }) {
            if round + 1 == CHECKED_LENGTHS.len() && largest.is_some() {
                break;
            }
            let inputs = Inputs::new(self.inputs.clone(), length).load(source.inputs())?;
            match source.run(inputs.clone()) {
                Ok(expected) => {
                    let outputs = self.tolerances.check(&result.run(inputs)?, &expected)?;
                    let errors = outputs.iter().map(|output| output.error);
                    largest = Some(errors.fold(largest.unwrap_or(0.0), f64::max));
                }
                Err(error) => terminal::note(format_args!("the source refuses these inputs: {error}")),
            }
        }
        largest.context("the source did not run; give inputs that suit it with --inputs")
    }

    fn print(&self, out: &mut dyn Write, summary: &Summary) -> Result<()> {
        if self.json {
            return terminal::print_json(out, summary);
        }
        summary.report.to_string().lines().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
        writeln!(out)?;
        if let Some(error) = summary.check_error {
            writeln!(out, "The outputs match; the largest error is {error:.2e}.")?;
        }
        let FileBytes { before, after } = summary.file_bytes;
        let (path, before, after) = (self.output.display(), scaled(before, "B"), scaled(after, "B"));
        Ok(writeln!(out, "Wrote {path} at opset {}: {after}, from {before}.", summary.opset)?)
    }
}

impl Interface {
    fn apply(&self, module: &mut Module) -> Result<()> {
        let graph = &mut module.model_mut().graph;
        for name in self.from.iter().chain(&self.to) {
            names::check("value", name, graphs::value_names(graph).map(|(name, _)| name))?;
        }
        // The cut comes first, so that its new inputs can be given shapes.
        if !self.from.is_empty() || !self.to.is_empty() {
            let [from, to] =
                [&self.from, &self.to].map(|names| names.iter().map(String::as_str).collect::<Vec<_>>());
            optimizer::cut(graph, &from, &to)?;
        }
        let ports = module.parameters();
        self.dim.iter().try_for_each(|(name, _)| inputs::check_dimension(name, &ports))?;
        self.shape.iter().try_for_each(|(name, _)| names::check_port("input", name, &ports))?;
        let graph = &mut module.model_mut().graph;
        self.dim.iter().try_for_each(|(name, length)| optimizer::fix_dimension(graph, name, *length))?;
        Ok(self.shape.iter().try_for_each(|(name, shape)| optimizer::fix_input_shape(graph, name, shape))?)
    }
}
