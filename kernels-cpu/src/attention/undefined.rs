//! Rows in which the microkernel and the model's own formula treat a NaN differently.

use sardonyx_ir::ops::FusedAttention;
use sardonyx_simd::attention::{Attention, Heads};

use crate::working::IntoVec;

/// Computes again, without the hidden scores, the queries that gave NaN: the microkernel only adds its mask.
pub(super) fn repair(spec: &Attention<'_>, operands: [Heads<&[f32]>; 3], output: Heads<&mut [f32]>) {
    let [query, key, value] = operands;
    let Some(mask) = spec.mask else { return };
    for row in 0..spec.batch * spec.heads * spec.queries {
        let (plane, position) = (row / spec.queries, row % spec.queries);
        let (item, head) = (plane / spec.heads, plane % spec.heads);
        let result = &mut output.values[output.strides.offset(item, head, position)..][..spec.value_size];
        if !result.iter().any(|element| element.is_nan()) {
            continue;
        }
        let shared = head / (spec.heads / spec.kv_heads);
        let score = |index: usize| -> f32 {
            let term = mask.term(mask.strides.offset(item, head, position), index);
            if f64::from(term) <= FusedAttention::HIGHEST_FILL {
                return term;
            }
            let starts =
                [query.strides.offset(item, head, position), key.strides.offset(item, shared, index)];
            let products =
                (0..spec.head_size).map(|at| query.values[starts[0] + at] * key.values[starts[1] + at]);
            let scaled = spec.scale * products.sum::<f32>();
            term + spec.soft_cap.map_or(scaled, |cap| cap * (scaled / cap).tanh())
        };
        let scores: Vec<f32> = (0..spec.keys).map(score).into_vec();
        let highest = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let total: f32 = scores.iter().map(|score| (score - highest).exp()).sum();
        result.fill(0.0);
        for (index, score) in scores.iter().enumerate() {
            let weight = (score - highest).exp() / total;
            let vector = &value.values[value.strides.offset(item, shared, index)..];
            result.iter_mut().zip(vector).for_each(|(sum, element)| *sum += weight * element);
        }
    }
}

/// Multiplies the values by the zeros that a guard put in place of a row's weights, so that a NaN among them shows.
pub(super) fn weigh_by_zeros(spec: &Attention<'_>, value: Heads<&[f32]>, output: Heads<&mut [f32]>) {
    for row in 0..spec.batch * spec.heads * spec.queries {
        let (plane, position) = (row / spec.queries, row % spec.queries);
        let (item, head) = (plane / spec.heads, plane % spec.heads);
        let result = &mut output.values[output.strides.offset(item, head, position)..][..spec.value_size];
        if result.iter().all(|&element| element == 0.0) {
            for index in 0..spec.keys {
                let start = value.strides.offset(item, head / (spec.heads / spec.kv_heads), index);
                result
                    .iter_mut()
                    .zip(&value.values[start..])
                    .for_each(|(sum, element)| *sum += 0.0 * element);
            }
        }
    }
}
