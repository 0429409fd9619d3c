//! `Transpose`.

use sardonyx_ir::ops::BlockOrder;

use super::strided::{Strided, strides};
use crate::prelude::*;

/// Permutes the axes of `input`, which is taken to have this shape.
fn permute(cpu: &Cpu, input: &Tensor, shape: &[usize], order: &[usize], output: &mut Tensor) -> Result<()> {
    if input.dtype() == DType::String {
        let strides = strides(shape);
        return Strided::new(0, order.iter().map(|&axis| (shape[axis], strides[axis])))
            .copy(cpu, input, output);
    }
    let (from, to) = (input.as_bytes()?, output.as_bytes_mut()?);
    sardonyx_simd::transpose::transpose(cpu, from, to, input.dtype().size(), shape, order);
    Ok(())
}

impl Compute for ops::Transpose {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let input = inputs.tensor(0)?;
        permute(cpu, input, input.shape(), &self.permutation(input.rank())?, outputs.tensor(0)?)
    }
}

impl Compute for ops::DepthToSpace {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (input, output, side) = (inputs.tensor(0)?, outputs.tensor(0)?, self.blocksize);
        let ([batch, channels], [height, width]) =
            ([0, 1].map(|k| output.shape()[k]), [2, 3].map(|k| input.shape()[k]));
        let (shape, order) = match self.mode {
            BlockOrder::DepthColumnRow => ([batch, side, side, channels, height, width], [0, 3, 4, 1, 5, 2]),
            BlockOrder::ColumnRowDepth => ([batch, channels, side, side, height, width], [0, 1, 4, 2, 5, 3]),
        };
        permute(cpu, input, &shape, &order, output)
    }
}

impl Compute for ops::SpaceToDepth {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (input, output, side) = (inputs.tensor(0)?, outputs.tensor(0)?, self.blocksize);
        let ([batch, channels], [height, width]) =
            ([0, 1].map(|k| input.shape()[k]), [2, 3].map(|k| output.shape()[k]));
        let order = match self.mode {
            BlockOrder::DepthColumnRow => [0, 3, 5, 1, 2, 4],
            BlockOrder::ColumnRowDepth => [0, 1, 3, 5, 2, 4],
        };
        permute(cpu, input, &[batch, channels, height, side, width, side], &order, output)
    }
}
