//! Moving the outliers of activations into weights, as in SmoothQuant (Xiao et al., 2022).
//!
//! An activation has one scale, so a few large channels leave the others a step or two. Dividing each channel by a
//! factor, and multiplying its row of the weights by the same, changes no product.

use std::collections::BTreeMap;

use super::layers::Layer;
use super::{Mode, Quantizer};
use crate::prelude::*;

/// How many times the median channel's peak the highest must be, for the gain to be worth a multiplication.
const OUTLIER_RATIO: f32 = 4.0;

impl Quantizer<'_> {
    /// Gives the products whose inputs have outliers new inputs and weights. Returns how many inputs those were.
    pub(super) fn smooth(&self, graph: &mut Graph, layers: &mut [Layer], strength: f32) -> Result<usize> {
        let mut readers = BTreeMap::<_, Vec<_>>::new();
        for (index, layer) in layers.iter().enumerate() {
            let is_product = layer.kind == OpKind::MatMul && layer.has_channels();
            if is_product && matches!(layer.mode, Some(Mode::Static | Mode::Dynamic)) {
                readers.entry(layer.input).or_default().push(index);
            }
        }
        if readers.is_empty() {
            return Ok(0);
        }
        let seen = self.observe("finding outliers", graph, layers, Vec::new())?;
        readers.retain(|_, indices| seen.channels[indices[0]].are_known());
        let mut smoothed = 0;
        for (input, indices) in readers {
            let peaks = &seen.channels[indices[0]].peaks;
            let typical = median(peaks);
            if typical == 0.0 || peak(peaks) < typical * OUTLIER_RATIO {
                continue;
            }
            let mut rows = vec![0f32; peaks.len()];
            for weights in indices.iter().map(|&index| &layers[index].weights) {
                for (most, row) in rows.iter_mut().zip(weights.read::<f32>()?.chunks(weights.shape()[1])) {
                    *most = most.max(peak(row));
                }
            }
            // A channel that was quiet in the samples may not always be, so none counts as quieter than the median.
            let typical_row = median(&rows).max(f32::MIN_POSITIVE);
            let factor = |(&peak, &row): (&f32, &f32)| {
                (peak / typical).max(1.0).powf(strength)
                    / (row / typical_row).clamp(0.125, 8.0).powf(1.0 - strength)
            };
            let factors: Vec<_> = peaks.iter().zip(&rows).map(factor).collect();
            let inverses =
                graph.constant(Tensor::vector(factors.iter().map(|f| f.recip()).collect::<Vec<_>>()));
            let input = graph.apply(ops::Mul, [input, inverses])?;
            for index in indices {
                let weights = &layers[index].weights;
                let mut scaled = weights.read::<f32>()?.into_owned();
                for (row, factor) in scaled.chunks_mut(weights.shape()[1]).zip(&factors) {
                    row.iter_mut().for_each(|weight| *weight *= factor);
                }
                let scaled = Tensor::new(weights.shape(), scaled)?;
                (layers[index].input, layers[index].weights) = (input, scaled);
            }
            smoothed += 1;
        }
        Ok(smoothed)
    }
}

pub(super) fn peak(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |peak, x| peak.max(x.abs()))
}

fn median(values: &[f32]) -> f32 {
    *values.to_vec().select_nth_unstable_by(values.len() / 2, f32::total_cmp).1
}
