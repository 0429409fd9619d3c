//! `NonZero` and `Compress`.

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use super::gather::take;
use crate::movement::cells::produce;
use crate::movement::strided::strides;
use crate::prelude::*;

/// The positions of the elements that differ from zero, false or the empty string.
fn nonzero<T: Element>(tensor: &Tensor) -> Result<Vec<i64>> {
    let (elements, zero) = (tensor.as_slice::<T>()?, T::default());
    let count = elements.iter().filter(|&element| *element != zero).count();
    // Writing every position and advancing only past the wanted ones leaves no branch to mispredict.
    let (mut positions, mut found) = (filled(0, count + 1), 0);
    for (position, element) in (0..).zip(elements) {
        positions[found] = position;
        found += usize::from(*element != zero);
    }
    positions.truncate(count);
    Ok(positions)
}

impl Compute for ops::NonZero {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let input = inputs.tensor(0)?;
        let positions = dispatch!(input.dtype(), T in [
            bool, f32, f64, f16, bf16, i8, i16, i32, i64, u8, u16, u32, u64, Complex32, Complex64, String
        ] => nonzero::<T>(input))?;
        produce(outputs, 0, &[input.rank(), positions.len()], |output| {
            let rows = output.as_mut_slice::<i64>()?.chunks_exact_mut(positions.len());
            for ((row, &length), stride) in rows.zip(input.shape()).zip(strides(input.shape())) {
                cpu.pool.for_each_rows(row, 1, 8, |first, share| {
                    for (coordinate, position) in share.iter_mut().zip(&positions[first..]) {
                        *coordinate = position / stride as i64 % length as i64;
                    }
                });
            }
            Ok(())
        })
    }
}

/// The operand and the axis along which slices are chosen; without an axis, its elements in a row.
pub(super) fn candidates(input: &Tensor, axis: Option<i64>) -> Result<(Tensor, usize)> {
    match axis {
        Some(axis) => Ok((input.clone(), ops::resolve_axis(axis, input.rank())?)),
        None => Ok((input.reshaped(&[input.len()])?, 0)),
    }
}

/// Makes the slices at these positions the first result.
pub(super) fn choose(
    cpu: &Cpu,
    input: &Tensor,
    axis: usize,
    chosen: &[i64],
    outputs: &mut Outputs<'_>,
) -> Result<()> {
    let mut shape = Lengths::from(input.shape());
    shape[axis] = chosen.len();
    produce(outputs, 0, &shape, |output| take(cpu, input, axis, chosen, output))
}

impl Compute for ops::Compress {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let ((input, axis), chosen) =
            (candidates(inputs.tensor(0)?, self.axis)?, nonzero::<bool>(inputs.tensor(1)?)?);
        let (last, length) = (chosen.last().copied().unwrap_or(-1), input.shape()[axis]);
        ensure!(
            last < length as i64,
            "the condition holds at index {last}, but the axis has length {length}"
        );
        choose(cpu, &input, axis, &chosen, outputs)
    }
}
