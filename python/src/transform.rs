//! Optimizing and quantizing. Each makes a new program, with its report as JSON.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use sardonyx::ir::{Graph, ensure, error};
use sardonyx::optimizer::quantize::{self as quantizer, Progress, Quantizer, Sample, Samples};
use sardonyx::optimizer::{self, cpu_evaluator};
use sardonyx::{Model, Port};

use crate::error::OrRaise;
use crate::input::Inputs;
use crate::keywords::Keywords;
use crate::options::{compile_options, limits};
use crate::program::Program;
use crate::signals::{interruptible, is_interrupted, raise_after_call};

fn transformed<R: serde::Serialize>(
    program: &Bound<'_, Program>,
    transform: impl FnOnce(&mut Model) -> sardonyx::Result<R> + Send,
) -> PyResult<(Program, String)> {
    let mut copy = Program(program.try_borrow()?.0.clone());
    copy.only_model()?;
    let report = interruptible(program.py(), || {
        let report = transform(copy.0.main_mut().model_mut())?;
        copy.0.main_mut().sort();
        serde_json::to_string(&report).map_err(|cause| error!(Internal, "{cause}"))
    })?;
    Ok((copy, report))
}

/// Changes to what a model takes and gives.
struct Interface {
    inputs: Vec<String>,
    outputs: Vec<String>,
    dimensions: BTreeMap<String, usize>,
    shapes: BTreeMap<String, Vec<usize>>,
}

impl Interface {
    fn read(keywords: &mut Keywords<'_, '_>) -> PyResult<Self> {
        Ok(Self {
            inputs: keywords.get("inputs")?.unwrap_or_default(),
            outputs: keywords.get("outputs")?.unwrap_or_default(),
            dimensions: keywords.get("dimensions")?.unwrap_or_default(),
            shapes: keywords.get("shapes")?.unwrap_or_default(),
        })
    }

    fn apply(&self, graph: &mut Graph) -> sardonyx::Result<()> {
        // The cut comes first, so that its new inputs can be given shapes.
        if !self.inputs.is_empty() || !self.outputs.is_empty() {
            let [inputs, outputs] = [&self.inputs, &self.outputs]
                .map(|names| names.iter().map(String::as_str).collect::<Vec<_>>());
            optimizer::cut(graph, &inputs, &outputs)?;
        }
        self.dimensions
            .iter()
            .try_for_each(|(name, length)| optimizer::fix_dimension(graph, name, *length))?;
        self.shapes.iter().try_for_each(|(name, shape)| optimizer::fix_input_shape(graph, name, shape))
    }
}

#[pyfunction]
pub(crate) fn optimize(
    program: &Bound<'_, Program>,
    options: &Bound<'_, PyDict>,
) -> PyResult<(Program, String)> {
    let (mut options, interface, limits) = Keywords::read(options, |keywords| {
        let mut options = optimizer::Options::default();
        options.level = keywords.word("level")?.unwrap_or_default();
        options.opset = keywords.get("opset")?;
        options.skip = keywords.get("skip")?.unwrap_or_default();
        options.explain = keywords.get("explain")?.unwrap_or(false);
        Ok((options, Interface::read(keywords)?, limits(keywords)?.unwrap_or_default()))
    })?;
    transformed(program, |model| {
        interface.apply(&mut model.graph)?;
        // The model is later written at the opset that it was optimized for.
        let opset = *options.opset.get_or_insert_with(|| model.opset());
        model.opsets.insert(String::new(), opset);
        limits.apply(|| optimizer::optimize(&mut model.graph, &options, Some(&cpu_evaluator()?)))
    })
}

/// A Python sequence of inputs, each read when it is needed.
struct Calibration {
    samples: Py<PyAny>,
    count: usize,
    ports: Vec<Port>,
}

impl Samples for Calibration {
    fn count(&self) -> usize {
        self.count
    }

    fn sample(&self, index: usize) -> sardonyx::Result<Sample> {
        ensure!(!is_interrupted(), Cancelled, "the calibration was interrupted");
        Python::attach(|py| {
            let read = || -> PyResult<Sample> {
                let inputs = Inputs::new(&self.samples.bind(py).get_item(index)?, &self.ports, None)?;
                inputs.0.into_iter().map(|(name, input)| Ok((name.to_owned(), input.into_value()?))).collect()
            };
            read().map_err(|exception| {
                raise_after_call(py, exception);
                error!(Input, "calibration sample {index} could not be read")
            })
        })
    }
}

#[pyfunction]
pub(crate) fn quantize(
    program: &Bound<'_, Program>,
    mode: &str,
    samples: Bound<'_, PyAny>,
    options: &Bound<'_, PyDict>,
    runner: &Bound<'_, PyDict>,
) -> PyResult<(Program, String)> {
    let (options, progress, limits) = Keywords::read(options, |keywords| {
        let mut options = quantizer::Options::from(mode.parse::<quantizer::Mode>().or_raise()?);
        options.method = keywords.word("method")?;
        options.percentile = keywords.get("percentile")?;
        options.include = keywords.get("include")?.unwrap_or_default();
        options.exclude = keywords.get("exclude")?.unwrap_or_default();
        options.max_error = keywords.get("max_error")?;
        options.bias_correction = keywords.get("bias_correction")?.unwrap_or(true);
        options.smoothing = keywords.get("smoothing")?;
        options.block_size = keywords.get("block_size")?;
        Ok((options, keywords.get::<Py<PyAny>>("progress")?, limits(keywords)?.unwrap_or_default()))
    })?;
    let (runner, ports) =
        (Keywords::read(runner, compile_options)?, program.try_borrow()?.0.main().parameters());
    let samples = Calibration { count: samples.len()?, samples: samples.unbind(), ports };
    let tell = |Progress { stage, done, total, .. }| {
        let Some(progress) = &progress else { return };
        Python::attach(|py| {
            if let Err(exception) = progress.call1(py, (stage, done, total)) {
                raise_after_call(py, exception);
            }
        });
    };
    transformed(program, |model| {
        let evaluator = cpu_evaluator()?;
        let quantizer = Quantizer::new(&evaluator).runner(&runner).samples(&samples).progress(&tell);
        limits.apply(|| quantizer.quantize(model, &options))
    })
}
