//! `Slice`, `Expand` and `Tile`.

use super::cells::integers;
use super::strided::{Strided, strides};
use crate::prelude::*;

impl Compute for ops::Slice {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (input, output) = (inputs.tensor(0)?, outputs.tensor(0)?);
        let list = |index| inputs.optional(index).map(integers).transpose();
        let (axes, steps) = (list(3)?, list(4)?);
        let (mut offset, mut strides) = (0, strides(input.shape()));
        for (k, &start) in integers(inputs.tensor(1)?)?.iter().enumerate() {
            let axis = ops::resolve_axis(axes.as_ref().map_or(k as i64, |axes| axes[k]), input.rank())?;
            let step = steps.as_ref().map_or(1, |steps| steps[k]);
            let first = Self::first(&start.into(), step, &input.shape()[axis].into()).as_usize();
            offset += first.ok_or_else(|| error!(Internal, "a slice has no start"))? * strides[axis] as usize;
            // A step that is taken only once may be of any size.
            if output.shape()[axis] > 1 {
                strides[axis] *= step as isize;
            }
        }
        Strided::new(offset, output.shape().iter().copied().zip(strides)).copy(cpu, input, output)
    }
}

impl Compute for ops::Expand {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (input, output) = (inputs.tensor(0)?, outputs.tensor(0)?);
        Strided::broadcast(input.shape(), output.shape()).copy(cpu, input, output)
    }
}

impl Compute for ops::Tile {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (input, output) = (inputs.tensor(0)?, outputs.tensor(0)?);
        let axes = input.shape().iter().zip(output.shape()).zip(strides(input.shape()));
        let steps = axes.flat_map(|((&length, &tiled), stride)| [(tiled / length, 0), (length, stride)]);
        Strided::new(0, steps).copy(cpu, input, output)
    }
}
