//! Convolutions and matrix products with constant weights, and changing those.

use sardonyx_ir::{Origin, bail, ensure};

use super::Affine;
use crate::prelude::*;

/// A node's operator, weights and bias, as they are being rewritten.
pub(super) struct Linear {
    op: Op,
    origin: Origin,
    weights: Tensor,
    /// One number for each channel of the result.
    bias: Option<Vec<f64>>,
    /// The constant that holds the weights, until they change.
    source: Option<ValueId>,
    channels: usize,
}

impl Linear {
    pub(super) fn of(node: NodeRef<'_>) -> Option<Self> {
        let weights =
            node.constant(1).filter(|weights| weights.dtype().is_float() && !weights.is_empty())?.detached();
        let (mut op, mut bias_factor) = (node.op.clone(), 1.0);
        let channels = match (&mut op, weights.shape()) {
            (Op::Conv(conv), &[filters, _, ..]) if filters.is_multiple_of(conv.group) => filters,
            (Op::ConvTranspose(conv), &[inputs, filters, ..]) if inputs.is_multiple_of(conv.group) => {
                filters * conv.group
            }
            (Op::MatMul(_), &[_, columns]) => columns,
            (Op::Gemm(gemm), &[rows, columns]) => {
                bias_factor = std::mem::replace(&mut gemm.beta, 1.0).into();
                if gemm.transB { rows } else { columns }
            }
            _ => return None,
        };
        let per_channel = |bias: &Tensor| {
            let is_row =
                bias.len() == 1 || (bias.len() == channels && bias.shape().last() == Some(&channels));
            let numbers = bias.to_f64s().ok().filter(|_| is_row)?;
            Some(numbers.iter().cycle().take(channels).map(|number| number * bias_factor).collect())
        };
        let bias = if node.input(2).is_some() { Some(per_channel(node.constant(2)?)?) } else { None };
        Some(Self { op, origin: node.origin.clone(), weights, bias, source: node.input(1), channels })
    }

    pub(super) fn is_matmul(&self) -> bool {
        self.op.kind() == OpKind::MatMul
    }

    /// The axis of the channels in a result of this rank.
    pub(super) fn channel_axis(&self, rank: usize) -> usize {
        if self.is_matmul() { rank.saturating_sub(1) } else { 1 }
    }

    /// Takes in what is done to the result.
    pub(super) fn then(&mut self, affine: &Affine) -> Result<()> {
        let (shape, channels) = (self.weights.shape().to_vec(), self.channels);
        let scale = |channel| affine.at(channel).0;
        match &self.op {
            _ if !affine.scales() => {}
            Op::ConvTranspose(conv) => {
                let runs_per_group = shape[0] / conv.group * shape[1];
                self.scale(shape[2..].iter().product(), &|run| {
                    scale(run / runs_per_group * shape[1] + run % shape[1])
                })?;
            }
            Op::Gemm(gemm) if gemm.transB => self.scale(shape[1], &scale)?,
            Op::Conv(_) => self.scale(shape[1..].iter().product(), &scale)?,
            _ => self.scale(1, &|run| scale(run % channels))?,
        }
        if self.bias.is_some() || affine.shifts() {
            for (channel, bias) in self.bias.get_or_insert_with(|| vec![0.0; channels]).iter_mut().enumerate()
            {
                let (scale, shift) = affine.at(channel);
                *bias = *bias * scale + shift;
            }
        }
        Ok(())
    }

    /// Takes in what is done to the operand of a convolution.
    pub(super) fn after(&mut self, affine: &Affine) -> Result<()> {
        let Op::Conv(conv) = &self.op else { bail!("{} is not a convolution", self.op.kind()) };
        let (depth, taps) = (self.weights.shape()[1], self.weights.shape()[2..].iter().product());
        let (filters, of_channel) =
            (self.channels / conv.group, (0..conv.group * depth).map(|at| affine.at(at)));
        let of_channel: Vec<_> = of_channel.collect();
        let of_runs =
            || of_channel.chunks(depth).flat_map(|group| std::iter::repeat_n(group, filters)).flatten();
        if affine.shifts() {
            let bias = self.bias.get_or_insert_with(|| vec![0.0; self.channels]);
            let (weights, mut of_runs) = (self.weights.to_f64s()?, of_runs());
            for (bias, filter) in bias.iter_mut().zip(weights.chunks(depth * taps)) {
                for (weights, (_, shift)) in filter.chunks(taps).zip(&mut of_runs) {
                    *bias += weights.iter().sum::<f64>() * shift;
                }
            }
        }
        if !affine.scales() {
            return Ok(());
        }
        let scales: Vec<_> = of_runs().map(|&(scale, _)| scale).collect();
        self.scale(taps, &|run| scales[run])
    }

    /// Multiplies each run of `length` weights by the factor for its position.
    fn scale(&mut self, length: usize, factor: &dyn Fn(usize) -> f64) -> Result<()> {
        let (dtype, shape) = (self.weights.dtype(), self.weights.shape());
        let scaled = if dtype == DType::F32 {
            let mut weights = self.weights.read::<f32>()?.into_owned();
            for (run, weights) in weights.chunks_mut(length).enumerate() {
                let factor = factor(run);
                weights.iter_mut().for_each(|weight| *weight = (f64::from(*weight) * factor) as f32);
            }
            ensure!(
                weights.iter().fold(true, |all, weight| all & weight.is_finite()),
                "a weight would not be finite"
            );
            Tensor::new(shape, weights)?
        } else {
            let weights = self
                .weights
                .to_f64s()?
                .into_iter()
                .enumerate()
                .map(|(k, weight)| weight * factor(k / length));
            finite(dtype, shape, &weights.collect::<Vec<_>>())?
        };
        (self.weights, self.source) = (scaled, None);
        Ok(())
    }

    /// Adds this layer, applied to `x`.
    pub(super) fn apply(self, found: &mut Match<'_, '_>, x: Pattern) -> Option<ValueId> {
        let bias = self.bias.map(|bias| finite(self.weights.dtype(), &[self.channels], &bias));
        let bias = found.check(bias.transpose())?.map(|bias| found.constant(bias));
        let weights = self.source.unwrap_or_else(|| found.constant(self.weights));
        let operands = [Some(found[x]), Some(weights), bias];
        // Users know the result by the layer's name, not by that of what was folded into it.
        found.build(|graph| {
            graph.set_origin(Some(self.origin));
            graph.apply(self.op, operands)
        })
    }
}

fn finite(dtype: DType, shape: &[usize], numbers: &[f64]) -> Result<Tensor> {
    let tensor = Tensor::from_f64s(dtype, shape, numbers)?;
    ensure!(
        tensor.to_f64s()?.iter().all(|number| number.is_finite()),
        "a weight would not be finite in {dtype}"
    );
    Ok(tensor)
}
