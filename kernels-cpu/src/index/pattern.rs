//! Tensors whose elements depend on their own coordinates.

use crate::movement::cells::{Cell, around, by_width, fill, integers};
use crate::prelude::*;

/// Fills `output` with the first of two values, but for the second at the given offsets.
fn mark(
    cpu: &Cpu,
    values: &Tensor,
    offsets: &mut dyn Iterator<Item = usize>,
    output: &mut Tensor,
) -> Result<()> {
    fill(cpu, output, Some(values))?;
    by_width!(values.dtype(), T => {
        let (on, output) = (&T::of(values)?[1], T::of_mut(output)?);
        offsets.for_each(|offset| output[offset].clone_from(on));
    });
    Ok(())
}

impl Compute for ops::OneHot {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (indices, output) = (inputs.tensor(0)?, outputs.tensor(0)?);
        let indices = if indices.dtype().is_float() {
            let whole = |index: f64| if index.is_nan() { i64::MAX } else { index as i64 };
            indices.to_f64s()?.into_iter().map(whole).into_vec().into()
        } else {
            integers(indices)?
        };
        let [_, depth, inner] = around(output.shape(), ops::resolve_axis(self.axis, output.rank())?);
        let mut offsets = indices.iter().enumerate().filter_map(|(k, &index)| {
            let class = ops::resolve_axis(index, depth).ok()?;
            Some((k / inner * depth + class) * inner + k % inner)
        });
        mark(cpu, inputs.tensor(2)?, &mut offsets, output)
    }
}

impl Compute for ops::EyeLike {
    fn compute(&self, cpu: &Cpu, _: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let output = outputs.tensor(0)?;
        let [rows, columns, _] = around(output.shape(), 1);
        let mut diagonal = (0..rows).filter_map(|row| {
            let column = row.checked_add_signed(self.k as isize).filter(|&column| column < columns)?;
            Some(row * columns + column)
        });
        mark(cpu, &Tensor::from_i64s(output.dtype(), &[2], &[0, 1])?, &mut diagonal, output)
    }
}

impl Compute for ops::Trilu {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (input, diagonal) = (inputs.tensor(0)?, inputs.optional(1).map_or(Ok(0), Tensor::to_i64)?);
        let [_, rows, columns] = around(input.shape(), input.rank() - 2);
        let kept = |row: usize| {
            let edge = diagonal.saturating_add((row % rows + usize::from(!self.upper)) as i64);
            let edge = edge.clamp(0, columns as i64) as usize;
            if self.upper { (edge..columns, 0..edge) } else { (0..edge, edge..columns) }
        };
        by_width!(input.dtype(), T => {
            let input = T::of(input)?;
            cpu.pool.for_each_rows(T::of_mut(outputs.tensor(0)?)?, columns, columns, |first, share| {
                for (number, row) in (first..).zip(share.chunks_exact_mut(columns)) {
                    let (copied, zeroed) = kept(number);
                    row[copied.clone()].clone_from_slice(&input[number * columns..][copied]);
                    row[zeroed].fill(T::default());
                }
            });
        });
        Ok(())
    }
}
