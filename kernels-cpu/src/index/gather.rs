//! Reading at indices.

use super::positions::{Slices, checked, map_elements, position};
use crate::movement::cells::{Cell, around, by_width, copy_runs, integers, pieces};
use crate::prelude::*;

/// Copies the slices along `axis` at these indices, which have been checked.
pub(super) fn take(
    cpu: &Cpu,
    input: &Tensor,
    axis: usize,
    indices: &[i64],
    output: &mut Tensor,
) -> Result<()> {
    let [_, length, inner] = around(input.shape(), axis);
    let count = indices.len();
    by_width!(input.dtype(), T => {
        let (input, output) = (T::of(input)?, T::of_mut(output)?);
        if inner == 1 {
            cpu.pool.for_each_rows(output, 1, 2, |first, share| {
                for (row, within, piece) in pieces(share, first, count) {
                    let row = &input[row * length..][..length];
                    piece.iter_mut().zip(&indices[within..]).for_each(|(cell, &k)| cell.clone_from(&row[position(k, length)]));
                }
            });
        } else {
            copy_runs(cpu, input, output, inner, |k| (k / count * length + position(indices[k % count], length)) * inner);
        }
    });
    Ok(())
}

impl Compute for ops::Gather {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let input = inputs.tensor(0)?;
        let axis = ops::resolve_axis(self.axis, input.rank())?;
        take(cpu, input, axis, &checked(inputs.tensor(1)?, input.shape(), axis)?, outputs.tensor(0)?)
    }
}

impl Compute for ops::GatherElements {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (input, indices) = (inputs.tensor(0)?, inputs.tensor(1)?);
        let along = (input.shape(), ops::resolve_axis(self.axis, input.rank())?);
        by_width!(input.dtype(), T => {
            let (input, output) = (T::of(input)?, T::of_mut(outputs.tensor(0)?)?);
            map_elements(cpu, along, indices, output, |cell, offset| cell.clone_from(&input[offset]))
        })
    }
}

impl Slices {
    fn gather(&self, cpu: &Cpu, input: &Tensor, output: &mut Tensor) -> Result<()> {
        by_width!(input.dtype(), T => copy_runs(cpu, T::of(input)?, T::of_mut(output)?, self.run, |k| self.offsets[k]));
        Ok(())
    }
}

impl Compute for ops::GatherND {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let input = inputs.tensor(0)?;
        Slices::of_tuples(cpu, input.shape(), self.batch_dims, inputs.tensor(1)?)?.gather(
            cpu,
            input,
            outputs.tensor(0)?,
        )
    }
}

impl Compute for ops::ReverseSequence {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (input, lengths) = (inputs.tensor(0)?, integers(inputs.tensor(1)?)?);
        let ([rows, columns, run], steps) = (around(input.shape(), 1), input.shape()[self.time_axis]);
        if let Some(length) = lengths.iter().find(|length| !(0..=steps as i64).contains(length)) {
            bail!("a sequence has length {length}, but there are {steps} steps");
        }
        let source = |slice: usize| {
            let mut at = [slice / columns, slice % columns];
            let (step, length) = (at[self.time_axis], lengths[at[self.batch_axis]] as usize);
            at[self.time_axis] = if step < length { length - 1 - step } else { step };
            (at[0] * columns + at[1]) * run
        };
        Slices { offsets: (0..rows * columns).map(source).into_vec(), run }.gather(
            cpu,
            input,
            outputs.tensor(0)?,
        )
    }
}
