//! Measuring the error of outputs, and keeping it within a limit.

use sardonyx_ir::{Value, ensure, error};

use super::write::Plan;
use super::{Executable, OutputError, Quantizer};
use crate::prelude::*;

/// The samples on which each layer is tried alone. They and their outputs stay in memory.
const PROBES: usize = 8;

/// The L2 norm of the difference relative to that of `expected`; for other than floats, the share that differs.
fn distance(actual: &Value, expected: &Value) -> Result<f64> {
    let (actual, expected) = match (actual, expected) {
        (Value::Tensor(a), Value::Tensor(b)) if a.shape() == b.shape() => (a, b),
        (Value::Map(a), Value::Map(b)) if a.keys() == b.keys() => (a.values(), b.values()),
        (Value::Sequence(a), Value::Sequence(b)) if a.len() == b.len() => return worst_distance(a, b),
        _ => return Ok(if actual == expected { 0.0 } else { f64::INFINITY }),
    };
    let (Ok(ours), Ok(theirs)) = (actual.to_f64s(), expected.to_f64s()) else {
        return Ok(f64::from(u8::from(actual != expected)));
    };
    let differing = ours.iter().zip(&theirs).filter(|(a, b)| a != b && !(a.is_nan() && b.is_nan()));
    if !expected.dtype().is_float() {
        return Ok(differing.count() as f64 / theirs.len().max(1) as f64);
    }
    let difference: f64 = differing.map(|(a, b)| (a - b) * (a - b)).sum();
    let norm: f64 = theirs.iter().filter(|x| x.is_finite()).map(|x| x * x).sum();
    Ok(if difference.is_nan() { f64::INFINITY } else { (difference / norm.max(f64::MIN_POSITIVE)).sqrt() })
}

fn worst_distance(actual: &[Value], expected: &[Value]) -> Result<f64> {
    actual.iter().zip(expected).try_fold(0f64, |worst, (a, b)| Ok(worst.max(distance(a, b)?)))
}

impl Quantizer<'_> {
    /// The error of a graph over all samples.
    pub(super) fn measure(&self, graph: Graph, reference: &dyn Executable) -> Result<OutputError> {
        let (executable, count) = (self.load(graph)?, self.sample_count());
        let mut error = OutputError { mean: 0.0, worst: 0.0 };
        self.for_each_sample("measuring the error", count, &mut |sample| {
            let distance = worst_distance(&executable.execute(sample)?, &reference.execute(sample)?)?;
            error =
                OutputError { mean: error.mean + distance / count as f64, worst: error.worst.max(distance) };
            Ok(())
        })?;
        Ok(error)
    }

    /// For each layer that can be quantized, the mean error when it alone is.
    fn sensitivities(&self, plan: &Plan<'_>, reference: &dyn Executable) -> Result<Vec<(usize, f64)>> {
        let mut probes = Vec::new();
        self.for_each_sample("running the float model", self.sample_count().min(PROBES), &mut |sample| {
            probes.push((sample.clone(), reference.execute(sample)?));
            Ok(())
        })?;
        let (candidates, mut found) = (plan.candidates(), Vec::new());
        for &layer in &candidates {
            let executable = self.load(plan.build(&[layer])?)?;
            let errors = probes
                .iter()
                .map(|(sample, expected)| worst_distance(&executable.execute(sample)?, expected));
            found.push((layer, errors.sum::<Result<f64>>()? / probes.len() as f64));
            self.tell("trying each layer", found.len(), candidates.len());
        }
        Ok(found)
    }

    /// As many of the least sensitive layers as keep every sample's error within the limit.
    pub(super) fn choose(
        &self,
        plan: &Plan<'_>,
        reference: &dyn Executable,
        limit: Option<f64>,
    ) -> Result<Choice> {
        let layers = plan.candidates();
        let error = self.measure(plan.build(&layers)?, reference)?;
        let Some(limit) = limit.filter(|&limit| error.worst > limit) else {
            return Ok(Choice { layers, error: Some(error), sensitivities: Vec::new() });
        };
        let mut sensitivities = self.sensitivities(plan, reference)?;
        sensitivities.sort_by(|a, b| a.1.total_cmp(&b.1));
        let ranked: Vec<_> = sensitivities.iter().map(|&(layer, _)| layer).collect();
        ensure!(!ranked.is_empty(), Options, "no layer can be quantized");

        let (mut passes, mut fails) = ((0, None), (ranked.len(), error));
        while fails.0 - passes.0 > 1 {
            let count = usize::midpoint(passes.0, fails.0);
            let error = self.measure(plan.build(&ranked[..count])?, reference)?;
            if error.worst <= limit { passes = (count, Some(error)) } else { fails = (count, error) }
        }
        let error = passes.1.ok_or_else(|| {
            error!(
                Options,
                "the error limit {limit} cannot be met: the least sensitive layer alone gives {:.3e}",
                fails.1.worst
            )
        })?;
        Ok(Choice { layers: ranked[..passes.0].to_vec(), error: Some(error), sensitivities })
    }
}

/// The positions of the layers to quantize, and what was measured in choosing them.
pub(super) struct Choice {
    pub(super) layers: Vec<usize>,
    pub(super) error: Option<OutputError>,
    pub(super) sensitivities: Vec<(usize, f64)>,
}
