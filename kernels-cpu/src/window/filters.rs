//! The weights of a convolution, packed for the algorithm that suits them.

use sardonyx_ir::Dim;
use sardonyx_simd::bfloat::Bf16Weights;
use sardonyx_simd::conv::{Convolution, Filters, MAX_AXES, Operands, TransposedConvolution};
use sardonyx_simd::depthwise::Depthwise;

use super::{Windows, dims, fixed};
use crate::prelude::*;
use crate::product::{out_of_memory, weight_format};
use crate::widen::widen;

pub(super) enum Direction {
    Forward(ops::Conv),
    Transposed(ops::ConvTranspose),
}

impl Direction {
    pub(super) fn groups(&self) -> usize {
        match self {
            Self::Forward(op) => op.group,
            Self::Transposed(op) => op.group,
        }
    }

    fn axes(&self, space: &[Dim], kernel: &[usize]) -> Result<ops::WindowAxes> {
        match self {
            Self::Forward(op) => op.window.slide(space, Some(&dims(kernel)), false),
            Self::Transposed(op) => op.axes(space, &dims(kernel)),
        }
    }

    pub(super) fn windows(&self, space: &[usize], kernel: &[usize]) -> Result<Windows> {
        fixed(&self.axes(&dims(space), kernel)?)
    }

    /// Whether weights of this shape suit the attributes. In a region, nothing has checked that before it runs.
    fn takes(&self, weights: &[usize]) -> bool {
        let (input, weights) = (vec![Dim::UNKNOWN; weights.len()], dims(weights));
        match self {
            Self::Forward(op) => op.result_shape(&input, &weights).is_ok(),
            Self::Transposed(op) => op.result_shape(&input, &weights).is_ok(),
        }
    }
}

enum Algorithm {
    Depthwise(Depthwise),
    Forward(Convolution),
    Rounded(Bf16Weights),
    Transposed(TransposedConvolution),
}

pub(super) struct Packed {
    algorithm: Algorithm,
    shape: Lengths,
}

impl Packed {
    /// Gives `None` if no tuned kernel takes such weights. `output` is the expected batch size and spatial sizes.
    pub(super) fn new(
        cpu: &Cpu,
        direction: &Direction,
        weights: &Tensor,
        bias: Option<&Tensor>,
        output: Option<&[usize]>,
    ) -> Result<Option<Self>> {
        let (shape, groups) = (weights.shape(), direction.groups());
        let is_tuned = shape.len() <= 2 + MAX_AXES && direction.takes(shape);
        let Some(format) = weight_format(weights.dtype()).filter(|_| is_tuned) else { return Ok(None) };
        let kernel = &shape[2..];
        let axes = direction.axes(&vec![Dim::UNKNOWN; kernel.len()], kernel)?;
        let (strides, dilations): (Lengths, Lengths) =
            axes.iter().map(|axis| (axis.stride, axis.dilation)).unzip();
        let filters = Filters {
            bytes: weights.as_bytes()?,
            format,
            shape,
            groups,
            strides: &strides,
            dilations: &dilations,
        };
        let algorithm = match direction {
            Direction::Forward(_) if groups > 1 && shape[..2] == [groups, 1] && kernel.len() <= 2 => {
                let bias = bias.map(|bias| widen(cpu, bias)).transpose()?;
                let bias = bias.as_ref().map(Tensor::read::<f32>).transpose()?;
                if bias.as_ref().is_some_and(|bias| bias.len() != groups) {
                    return Ok(None);
                }
                Algorithm::Depthwise(Depthwise::new(
                    cpu,
                    widen(cpu, weights)?.as_bytes()?,
                    groups,
                    kernel,
                    bias.as_deref(),
                ))
            }
            Direction::Forward(_)
                if Bf16Weights::suits(cpu.isa, [shape[1..].iter().product(), shape[0] / groups]) =>
            {
                Algorithm::Rounded(Bf16Weights::filters(cpu, filters).map_err(out_of_memory)?)
            }
            Direction::Forward(_) => {
                Algorithm::Forward(Convolution::new(cpu, filters, output).map_err(out_of_memory)?)
            }
            Direction::Transposed(_) => {
                Algorithm::Transposed(TransposedConvolution::new(cpu, filters).map_err(out_of_memory)?)
            }
        };
        Ok(Some(Self { algorithm, shape: shape.into() }))
    }

    /// The number of filters of a forward convolution.
    pub(super) fn filters(&self) -> usize {
        self.shape[0]
    }

    /// The weights in one of them.
    pub(super) fn depth(&self) -> usize {
        self.shape[1..].iter().product()
    }

    pub(super) fn kernel(&self) -> &[usize] {
        &self.shape[2..]
    }

    /// Whether the bias was packed with the weights.
    pub(super) fn has_bias(&self) -> bool {
        matches!(self.algorithm, Algorithm::Depthwise(_))
    }

    /// Whether an operand of the convolution is no longer needed.
    pub(super) fn absorbs(&self, input: usize) -> bool {
        input == 1 || (input == 2 && self.has_bias())
    }

    pub(super) fn run(&self, cpu: &Cpu, operands: Operands<'_>) {
        match &self.algorithm {
            Algorithm::Depthwise(depthwise) => {
                let Operands { batch, windows, input, epilogue, output, .. } = operands;
                depthwise.run(cpu, batch, windows, input, epilogue, output);
            }
            Algorithm::Forward(convolution) => convolution.run(cpu, operands),
            Algorithm::Rounded(weights) => weights.run(cpu, operands),
            Algorithm::Transposed(convolution) => convolution.run(cpu, operands),
        }
    }

    pub(super) fn name(&self) -> &'static str {
        match &self.algorithm {
            Algorithm::Depthwise(_) => "depthwise convolution",
            Algorithm::Forward(convolution) if convolution.is_winograd() => "Winograd convolution",
            Algorithm::Forward(_) => "direct convolution",
            Algorithm::Rounded(_) => "bf16 convolution",
            Algorithm::Transposed(_) => "transposed convolution",
        }
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<f32>() * self.shape.iter().product::<usize>()
    }
}
