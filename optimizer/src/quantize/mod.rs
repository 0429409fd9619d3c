//! Quantization: smaller weights and cheaper arithmetic, in standard ONNX. See `docs/quantization.md`.

mod budget;
mod half;
mod layers;
mod observe;
mod options;
mod qdq;
mod ranges;
mod report;
mod run;
mod smooth;
mod weights;
mod write;

use sardonyx_ir::backend::Evaluator;
use sardonyx_ir::{Model, ensure};

use self::budget::Choice;
pub use self::options::{Method, Mode, Options};
pub use self::report::{LayerReport, OutputError, Report};
use self::run::Interpreter;
pub use self::run::{Executable, Runner, Sample, Samples};
use self::write::Plan;
use crate::prelude::*;
use crate::{Change, Level};

/// How far one stage of the work has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done, in a few words.
    pub stage: &'static str,
    /// The samples or layers that are finished.
    pub done: usize,
    /// All of them.
    pub total: usize,
}

/// Quantizes models.
#[derive(Clone, Copy)]
#[must_use]
pub struct Quantizer<'a> {
    evaluator: &'a dyn Evaluator,
    runner: Option<&'a dyn Runner>,
    samples: Option<&'a dyn Samples>,
    progress: Option<&'a dyn Fn(Progress)>,
}

impl<'a> Quantizer<'a> {
    /// A quantizer without samples. The evaluator folds constants and, unless there is a runner, runs graphs.
    pub fn new(evaluator: &'a dyn Evaluator) -> Self {
        Self { evaluator, runner: None, samples: None, progress: None }
    }

    /// Calibrates, and measures the error, on these inputs.
    pub fn samples(self, samples: &'a dyn Samples) -> Self {
        Self { samples: Some(samples), ..self }
    }

    /// Runs graphs with this, such as `sardonyx::Options`, which is faster than the evaluator and has control flow.
    pub fn runner(self, runner: &'a dyn Runner) -> Self {
        Self { runner: Some(runner), ..self }
    }

    /// Calls this after each sample or layer.
    pub fn progress(self, progress: &'a dyn Fn(Progress)) -> Self {
        Self { progress: Some(progress), ..self }
    }

    /// Quantizes a model, raising its opset if the mode needs that. After an error the model is as it was.
    pub fn quantize(&self, model: &mut Model, options: &Options) -> Result<Report> {
        let samples = self.sample_count();
        options.check(samples > 0)?;
        let mut graph = layers::prepare(model, self.evaluator)?;
        let mut layers = layers::find(&graph, options)?;
        let strength = options.smoothing().filter(|_| samples > 0);
        let smoothed =
            strength.map_or(Ok(0), |strength| self.smooth(&mut graph, &mut layers, strength as f32))?;
        let seen = self.calibrate(&graph, &layers, options)?;
        let total = layers.len();
        let plan =
            Plan::new(graph, layers, seen, options, &|done| self.tell("rounding weights", done, total))?;
        ensure!(
            !plan.candidates().is_empty(),
            Unsupported,
            "the values of every layer are beyond the range of f16"
        );

        let choice = match samples {
            0 => Choice { layers: plan.candidates(), error: None, sensitivities: Vec::new() },
            _ => self.choose(&plan, &*self.load(model.graph.clone())?, options.max_error)?,
        };
        let mut graph = plan.build(&choice.layers)?;
        let after = share_weights(&mut graph)?;

        let describe = |(at, layer): (usize, &layers::Layer)| LayerReport {
            name: layer.origin.name.to_string(),
            operator: layer.origin.operator,
            mode: layer.mode.filter(|_| choice.layers.contains(&at)),
            sensitivity: choice.sensitivities.iter().find(|found| found.0 == at).map(|found| found.1),
        };
        let layers: Vec<_> = plan.layers.iter().enumerate().map(describe).collect();
        let work = layers.iter().zip(&plan.seen.multiply_adds);
        let quantized: u64 =
            work.filter(|(layer, _)| layer.mode == Some(options.mode)).map(|(_, work)| work).sum();
        let all: u64 = plan.seen.multiply_adds.iter().sum();

        let (before, opset) = (crate::Report::begin(&model.graph).weight_bytes.before, model.opset());
        model.graph = graph;
        if options.mode.opset() > opset {
            model.opsets.insert(ops::domain::ONNX.to_owned(), options.mode.opset());
        }
        Ok(Report {
            mode: options.mode,
            opset: model.opset(),
            tensors_quantized: choice.layers.len(),
            activations_smoothed: smoothed,
            weight_bytes: Change { before, after },
            samples,
            error: choice.error,
            arithmetic_share: (all > 0).then(|| quantized as f64 / all as f64),
            layers,
        })
    }

    fn sample_count(&self) -> usize {
        self.samples.map_or(0, |samples| samples.count())
    }

    fn tell(&self, stage: &'static str, done: usize, total: usize) {
        if let Some(progress) = self.progress {
            progress(Progress { stage, done, total });
        }
    }

    fn load(&self, mut graph: Graph) -> Result<Box<dyn Executable + 'a>> {
        graph.remove_dead();
        match self.runner {
            Some(runner) => runner.load(graph),
            None => Ok(Box::new(Interpreter { evaluator: self.evaluator, graph })),
        }
    }

    /// Visits `count` samples, spread evenly over all of them.
    fn for_each_sample(
        &self,
        stage: &'static str,
        count: usize,
        visit: &mut dyn FnMut(&Sample) -> Result<()>,
    ) -> Result<()> {
        let Some(samples) = self.samples else { return Ok(()) };
        for done in 0..count {
            let index = done * samples.count() / count;
            visit(&samples.sample(index)?)
                .map_err(|error| error.note(format!("in {}", samples.name(index))))?;
            self.tell(stage, done + 1, count);
        }
        Ok(())
    }
}

/// Stores once what layers with the same weights were each given, and returns the size of all constants.
fn share_weights(graph: &mut Graph) -> Result<usize> {
    let skip = crate::pass_names().filter(|&name| name != "duplicate-weights").map(str::to_owned).collect();
    crate::optimize(graph, &crate::Options { skip, ..Level::Extended.into() }, None)?;
    // ONNX Runtime cannot make int8 weights unsigned if they share their zero points.
    for_each_graph(graph, &mut |graph| {
        for value in graph.values().collect::<Vec<_>>() {
            let is_zero_point = |tensor: &&Tensor| tensor.dtype() == DType::I8 && tensor.rank() == 1;
            let Some(zeros) = graph.fact(value).constant().filter(is_zero_point).cloned() else { continue };
            for at in graph.uses(value).to_vec().into_iter().skip(1) {
                let copy = graph.constant(zeros.copied()?);
                graph.redirect(at, copy);
            }
        }
        Ok(())
    })?;
    Ok(crate::Report::begin(graph).weight_bytes.before)
}
