//! Rounding weights.

use sardonyx_ir::{Minifloat, ensure};

use super::layers::Layer;
use super::observe::Channels;
use super::ranges::{LEAST_SCALE, Range};
use super::smooth::peak;
use super::{Mode, Options};
use crate::prelude::*;

/// The most steps that an `i32` bias may have, which leaves half of the accumulator to the products.
const BIAS_STEPS: f32 = (1 << 30) as f32;
/// The int4 scales that are tried for each block.
const TRIALS: usize = 16;

/// A layer's weights as they are stored.
pub(super) struct Encoded {
    pub(super) codes: Tensor,
    /// For each channel or each block. The 16-bit floats have none.
    pub(super) scales: Vec<f32>,
    /// The bias, less the mean error of the weights if that is corrected.
    pub(super) bias: Option<Tensor>,
}

impl Mode {
    /// The type of the stored weights.
    pub(super) fn dtype(self) -> DType {
        match self {
            Self::Weights | Self::Dynamic | Self::Static => DType::I8,
            Self::Int4 => DType::I4,
            Self::Fp16 => DType::F16,
            Self::Bf16 => DType::BF16,
            Self::Fp8 => DType::F8E4M3FN,
            Self::Fp8Fnuz => DType::F8E4M3FNUZ,
        }
    }
}

/// Rounds a layer's weights, given what is known of the channels and the range of its input.
pub(super) fn encode(
    layer: &Layer,
    mode: Mode,
    input: Option<&Channels>,
    range: Option<&Range>,
    options: &Options,
) -> Result<Encoded> {
    let (shape, dtype) = (layer.weights.shape(), mode.dtype());
    let mut bias = layer.bias.as_ref().map(|(_, bias)| bias.clone());
    if mode.is_half() {
        let codes = Tensor::from_f64s(dtype, shape, &layer.weights.to_f64s()?)?;
        return Ok(Encoded { codes, scales: Vec::new(), bias });
    }
    let mut weights = layer.weights.read::<f32>()?.into_owned();
    ensure!(weights.iter().all(|x| x.is_finite()), Model, "a weight is infinite or NaN; exclude the node");
    let mut codes = Tensor::zeros(dtype, shape)?;
    let scales = if mode == Mode::Int4 {
        let importance = input.map_or_else(|| vec![1.0; shape[0]], importance);
        round_blocks(&mut weights, codes.as_bytes_mut()?, &importance, options.block_size())
    } else {
        let mut least = vec![LEAST_SCALE; shape[layer.axis()]];
        if let (Mode::Static, OpKind::Conv, Some(bias), Some(range)) = (mode, layer.kind, &bias, range) {
            for (least, bias) in least.iter_mut().zip(bias.read::<f32>()?.iter()) {
                *least = least.max(bias.abs() / range.byte_parameters().0 / BIAS_STEPS);
            }
        }
        let run = shape[layer.axis() + 1..].iter().product();
        round_channels(&mut weights, codes.as_bytes_mut()?, least, run, Minifloat::of(dtype))
    };
    if let (Some(bias), Some(input), true) = (&mut bias, input, options.bias_correction) {
        *bias = corrected(layer, bias, &weights, input)?;
    }
    Ok(Encoded { codes, scales, bias })
}

/// Rounds to the nearest integer, ties to even, in a way that vectorizes everywhere. For magnitudes under 2^22.
fn round(x: f32) -> f32 {
    const SHIFT: f32 = (3 << 22) as f32;
    (x + SHIFT) - SHIFT
}

/// Rounds to int8 or a small float, where channels take turns for `run` weights each, and raises `scales` to fit.
/// Each weight is replaced by its error.
fn round_channels(
    weights: &mut [f32],
    codes: &mut [u8],
    mut scales: Vec<f32>,
    run: usize,
    float: Option<Minifloat>,
) -> Vec<f32> {
    let (largest, channels) = (float.map_or(127.0, |float| float.max() as f32), (0..scales.len()).cycle());
    for (weights, channel) in weights.chunks(run).zip(channels.clone()) {
        scales[channel] = scales[channel].max(peak(weights) / largest);
    }
    for ((weights, codes), channel) in weights.chunks_mut(run).zip(codes.chunks_mut(run)).zip(channels) {
        let scale = scales[channel];
        for (weight, code) in weights.iter_mut().zip(codes) {
            let steps = *weight / scale;
            *code = float.map_or(round(steps) as i8 as u8, |float| float.encode(steps.into(), true));
            *weight = float.map_or(round(steps), |float| float.decode(*code) as f32) * scale - *weight;
        }
    }
    scales
}

/// How much an error in each row of the weights matters. No row counts for nothing, since the samples are few.
fn importance(input: &Channels) -> Vec<f32> {
    let squares = input.mean_squares();
    let mean = (squares.iter().sum::<f32>() / squares.len() as f32).max(f32::MIN_POSITIVE);
    squares.iter().map(|square| square / mean + 0.05).collect()
}

/// Rounds a matrix to int4 in blocks down each column. Each weight is replaced by its error.
fn round_blocks(weights: &mut [f32], codes: &mut [u8], importance: &[f32], size: usize) -> Vec<f32> {
    let columns = weights.len() / importance.len();
    let (mut scales, mut block) = (Vec::new(), Vec::new());
    let bands = weights.chunks_mut(size * columns).zip(codes.chunks_mut(size * columns));
    for ((weights, codes), importance) in bands.zip(importance.chunks(size)) {
        for column in 0..columns {
            block.clear();
            block.extend(weights[column..].iter().step_by(columns));
            let scale = block_scale(&block, importance);
            for at in (column..weights.len()).step_by(columns) {
                let steps = nibble(weights[at] / scale);
                codes[at] = steps as i8 as u8;
                weights[at] = steps * scale - weights[at];
            }
            scales.push(scale);
        }
    }
    scales
}

fn nibble(steps: f32) -> f32 {
    round(steps.clamp(-8.0, 7.0))
}

/// The scale with the least weighted error, among roundings that take the largest weight to about -8 or 7.
///
/// It has either sign, so that the longer half of int4's range can serve the side that needs it.
fn block_scale(block: &[f32], importance: &[f32]) -> f32 {
    const TARGETS: [f32; TRIALS] =
        [-8.0, -6.8, -7.1, -7.4, -7.6, -7.8, -8.2, -8.4, -8.6, -8.9, -9.3, 6.5, 6.8, 7.0, 7.3, 7.6];
    let extreme = block.iter().fold(0f32, |extreme, &x| if x.abs() > extreme.abs() { x } else { extreme });
    if extreme.abs() < LEAST_SCALE {
        return LEAST_SCALE;
    }
    let (mut products, mut squares) = ([0f32; TRIALS], [0f32; TRIALS]);
    for (&x, &importance) in block.iter().zip(importance) {
        // A trained network suffers more from an error in a large weight than in a small one.
        let x = x / extreme;
        let weight = importance * (0.5 + x.abs());
        for trial in 0..TRIALS {
            let steps = nibble(x * TARGETS[trial]);
            products[trial] += weight * steps * x;
            squares[trial] += weight * steps * steps;
        }
    }
    // For given codes the best scale is that of least squares, which explains this much of the block.
    let explained = |trial: usize| products[trial] * products[trial] / squares[trial];
    let best =
        (1..TRIALS).fold(0, |best, trial| if explained(trial) > explained(best) { trial } else { best });
    extreme * products[best] / squares[best]
}

/// A bias less what the errors of the weights add to the mean of each channel.
fn corrected(layer: &Layer, bias: &Tensor, errors: &[f32], input: &Channels) -> Result<Tensor> {
    let (shape, mut values) = (layer.weights.shape(), bias.to_f64s()?);
    let taps: usize = shape[2..].iter().product();
    for (index, errors) in errors.chunks(taps).enumerate() {
        let (row, column) = (index / shape[1], index % shape[1]);
        let (from, to) = match layer.kind {
            OpKind::MatMul => (row, column),
            _ => (row / (shape[0] / layer.groups) * shape[1] + column, row),
        };
        values[to] -= input.mean(from) * f64::from(errors.iter().sum::<f32>());
    }
    Tensor::from_f64s(DType::F32, bias.shape(), &values)
}
