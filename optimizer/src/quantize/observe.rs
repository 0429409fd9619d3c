//! Statistics of activations, gathered one sample at a time.

use rustc_hash::FxHashMap;
use sardonyx_ir::ensure;

use super::layers::Layer;
use super::ranges::{Histogram, Range};
use super::{Method, Mode, Options, Quantizer, half, qdq};
use crate::prelude::*;

/// What each channel of a layer's input was.
#[derive(Clone, Default)]
pub(super) struct Channels {
    pub(super) peaks: Vec<f32>,
    sums: Vec<f64>,
    squares: Vec<f64>,
    /// The values that each channel had.
    count: usize,
}

impl Channels {
    fn add(&mut self, tensor: &Tensor, axis: usize) -> Result<()> {
        let (channels, run) = (tensor.shape()[axis], tensor.shape()[axis + 1..].iter().product::<usize>());
        self.peaks.resize(channels, 0.0);
        self.sums.resize(channels, 0.0);
        self.squares.resize(channels, 0.0);
        self.count += tensor.len() / channels;
        for (values, channel) in tensor.read::<f32>()?.chunks(run).zip((0..channels).cycle()) {
            let start = (self.peaks[channel], self.sums[channel], self.squares[channel]);
            (self.peaks[channel], self.sums[channel], self.squares[channel]) =
                values.iter().fold(start, |(peak, sum, squares), &x| {
                    (peak.max(x.abs()), sum + f64::from(x), squares + f64::from(x) * f64::from(x))
                });
        }
        Ok(())
    }

    /// Whether there were values, all finite.
    pub(super) fn are_known(&self) -> bool {
        self.count > 0 && self.squares.iter().all(|sum| sum.is_finite())
    }

    pub(super) fn mean(&self, channel: usize) -> f64 {
        self.sums[channel] / self.count as f64
    }

    pub(super) fn mean_squares(&self) -> Vec<f32> {
        self.squares.iter().map(|sum| (sum / self.count as f64) as f32).collect()
    }
}

/// What the samples showed. Without samples, nothing.
#[derive(Default)]
pub(super) struct Observations {
    pub(super) ranges: FxHashMap<ValueId, Range>,
    /// For each layer.
    pub(super) channels: Vec<Channels>,
    /// For each layer, over all samples.
    pub(super) multiply_adds: Vec<u64>,
}

impl Quantizer<'_> {
    /// Shows each of `values` to `see`, for each sample in which it is not empty.
    fn watch(
        &self,
        stage: &'static str,
        graph: &Graph,
        values: &[ValueId],
        see: &mut dyn FnMut(ValueId, &Tensor) -> Result<()>,
    ) -> Result<()> {
        if values.is_empty() || self.sample_count() == 0 {
            return Ok(());
        }
        let mut graph = graph.clone();
        graph.retain_outputs(|_| false);
        for value in values {
            graph.add_output(&format!("watched {}", value.index()), *value, None);
        }
        let executable = self.load(graph)?;
        self.for_each_sample(stage, self.sample_count(), &mut |sample| {
            for (&value, result) in values.iter().zip(executable.execute(sample)?) {
                let tensor = result.as_tensor()?;
                if !tensor.is_empty() {
                    see(value, tensor)?;
                }
            }
            Ok(())
        })
    }

    /// Observes the inputs and outputs of the layers, and the ranges of `others` too.
    pub(super) fn observe(
        &self,
        stage: &'static str,
        graph: &Graph,
        layers: &[Layer],
        others: Vec<ValueId>,
    ) -> Result<Observations> {
        let mut seen = Observations {
            channels: vec![Channels::default(); layers.len()],
            multiply_adds: vec![0; layers.len()],
            ..Observations::default()
        };
        let computing = || {
            layers
                .iter()
                .enumerate()
                .filter(|(_, layer)| layer.path.is_empty() && layer.kind != OpKind::Gather)
        };
        let mut values = others;
        values.extend(computing().flat_map(|(_, layer)| [layer.input, layer.output]));
        values.sort_unstable();
        values.dedup();
        self.watch(stage, graph, &values, &mut |value, tensor| {
            seen.ranges.entry(value).or_default().extend(&tensor.read::<f32>()?);
            for (index, layer) in computing() {
                if value == layer.input && layer.has_channels() {
                    let axis = if layer.kind == OpKind::MatMul { tensor.rank() - 1 } else { 1 };
                    seen.channels[index].add(tensor, axis)?;
                }
                let (counted, axis) = match layer.kind {
                    OpKind::ConvTranspose => (layer.input, 0),
                    _ => (layer.output, layer.axis()),
                };
                if value == counted {
                    let depth = layer.weights.len() / layer.weights.shape()[axis];
                    seen.multiply_adds[index] += tensor.len() as u64 * depth as u64;
                }
            }
            Ok(())
        })?;
        Ok(seen)
    }

    /// Observes what the mode needs to know, and narrows the ranges by the chosen method.
    pub(super) fn calibrate(
        &self,
        graph: &Graph,
        layers: &[Layer],
        options: &Options,
    ) -> Result<Observations> {
        let may_follow = |node: &NodeRef<'_>| match options.mode {
            Mode::Static => qdq::may_follow(*node) || qdq::rectifier_limit(*node).is_some(),
            Mode::Fp16 => half::may_follow(*node),
            _ => false,
        };
        let others = graph.nodes().filter(may_follow).flat_map(|node| node.get().outputs.iter().copied());
        let others = others.filter(|&value| graph.fact(value).dtype() == Some(DType::F32)).collect();
        let mut seen = self.observe("calibrating", graph, layers, others)?;
        for layer in layers.iter().filter(|layer| layer.mode.is_some_and(Mode::needs_samples)) {
            let check = || -> Result<()> {
                let range = seen.ranges.get(&layer.input);
                ensure!(range.is_some(), Input, "the input is empty in every calibration sample");
                ensure!(
                    range.is_some_and(Range::is_finite),
                    Input,
                    "a calibration sample makes the input infinite or NaN"
                );
                Ok(())
            };
            check().map_err(|error| layer.origin.blame(error))?;
        }
        if !options.mode.needs_samples() {
            return Ok(seen);
        }
        let carried = qdq::carried(graph, &layers.iter().collect::<Vec<_>>(), layers, &seen, options);
        if options.method() != Method::MinMax {
            let inputs = layers.iter().filter(|layer| layer.mode.is_some_and(Mode::needs_samples));
            let values = inputs.map(|layer| layer.input).chain(carried.iter().copied());
            let mut histograms: FxHashMap<_, _> =
                values.map(|value| (value, Histogram::new(seen.ranges[&value]))).collect();
            let values: Vec<_> = histograms.keys().copied().collect();
            self.watch("choosing ranges", graph, &values, &mut |value, tensor| {
                let elements = tensor.read::<f32>()?;
                histograms.entry(value).and_modify(|histogram| histogram.add(&elements));
                Ok(())
            })?;
            seen.ranges
                .extend(histograms.iter().map(|(&value, histogram)| (value, histogram.choose(options))));
        }
        qdq::share_ranges(graph, &carried, &mut seen);
        Ok(seen)
    }
}
