//! Tensors of bytes, as the integer kernels take them.

use sardonyx_simd::integer::{Activations, Bytes, IntegerOutput, IntegerWeights};

use crate::prelude::*;
use crate::product::out_of_memory;
use crate::window::{dims, fixed};

pub(super) fn bytes(tensor: &Tensor) -> Result<Bytes<'_>> {
    Ok(Bytes { values: tensor.as_bytes()?, signed: tensor.dtype() == DType::I8 })
}

/// The zero points, or a single 0 if they are left out.
pub(super) fn zero_points(tensor: Option<&Tensor>) -> Result<Vec<i32>> {
    tensor.map_or(Ok(vec![0]), |given| Ok(given.to_i64s()?.into_iter().map(|zero| zero as i32).collect()))
}

/// The only zero point, or 0 if it is left out.
pub(super) fn zero_point(tensor: Option<&Tensor>) -> Result<i32> {
    let Some(tensor) = tensor else { return Ok(0) };
    match bytes(tensor)? {
        Bytes { values: &[byte], signed: true } => Ok(byte.cast_signed().into()),
        Bytes { values: &[byte], signed: false } => Ok(byte.into()),
        _ => bail!("the zero point is {tensor}, but must be a single value"),
    }
}

pub(super) fn activations<'a>(x: &'a Tensor, zero: Option<&Tensor>) -> Result<Activations<'a>> {
    Ok(Activations { bytes: bytes(x)?, zero_point: zero_point(zero)? })
}

/// The packed weights of a convolution.
pub(super) struct Filters {
    pub(super) weights: IntegerWeights,
    kernel: Lengths,
}

impl Filters {
    /// From `[filters, channels / groups, ...kernel]`. Without a kernel, that is a transposed matrix.
    pub(super) fn new(cpu: &Cpu, weights: &Tensor, groups: usize, zeros: Option<&Tensor>) -> Result<Self> {
        let packed =
            IntegerWeights::filters(cpu, bytes(weights)?, weights.shape(), groups, &zero_points(zeros)?);
        Ok(Self { weights: packed.map_err(out_of_memory)?, kernel: weights.shape()[2..].into() })
    }

    /// From `[depth, columns]`.
    pub(super) fn of_matrix(cpu: &Cpu, weights: &Tensor, zeros: Option<&Tensor>) -> Result<Self> {
        let shape = [weights.shape()[0], weights.shape()[1]];
        let packed = IntegerWeights::matrix(cpu, bytes(weights)?, shape, &zero_points(zeros)?);
        Ok(Self { weights: packed.map_err(out_of_memory)?, kernel: Lengths::new() })
    }

    /// Convolves images of `[batch, ...space, channels]`.
    pub(super) fn convolve(
        &self,
        cpu: &Cpu,
        window: &ops::Window,
        shape: &[usize],
        input: Activations<'_>,
        output: IntegerOutput<'_>,
    ) -> Result<()> {
        let axes = window.slide(&dims(&shape[1..shape.len() - 1]), Some(&dims(&self.kernel)), false)?;
        self.weights.convolve(cpu, shape[0], &fixed(&axes)?, input, output);
        Ok(())
    }
}
