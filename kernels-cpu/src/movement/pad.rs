//! `Pad`.

use std::ops::Range;

use sardonyx_ir::ops::PadMode;
use smallvec::{SmallVec, smallvec};

use super::cells::{Cell, by_width, copy, first_or_zero, integers};
use super::strided::copy_all;
use crate::prelude::*;

/// One axis, which is first cropped and then padded.
struct Axis {
    length: usize,
    padded: usize,
    /// The positions of the input that survive cropping.
    kept: Range<usize>,
    /// The margin before them.
    before: usize,
}

impl Axis {
    fn new(length: usize, padded: usize, before: i64) -> Self {
        let cropped = (before.min(0).unsigned_abs() as usize).min(length);
        let before = (before.max(0) as usize).min(padded);
        Self { length, padded, kept: cropped..length.min(cropped + padded - before), before }
    }

    fn is_unchanged(&self) -> bool {
        self.kept.len() == self.length && self.padded == self.length
    }

    /// The position in the input that a position in the output reads, if it reads one.
    fn source(&self, position: usize, mode: PadMode) -> Option<usize> {
        let (at, kept) = (position as isize - self.before as isize, self.kept.len() as isize);
        let within = match mode {
            _ if (0..kept).contains(&at) => at,
            PadMode::Constant => return None,
            PadMode::Edge => at.clamp(0, kept - 1),
            PadMode::Wrap => at.rem_euclid(kept),
            PadMode::Reflect => {
                let period = (2 * (kept - 1)).max(1);
                at.rem_euclid(period).min((-at).rem_euclid(period))
            }
        };
        Some(self.kept.start + within as usize)
    }
}

/// Pads `input` to the shape of `output`, with these amounts before each axis.
fn pad(
    cpu: &Cpu,
    input: &Tensor,
    before: &[i64],
    mode: PadMode,
    value: Option<&Tensor>,
    output: &mut Tensor,
) -> Result<()> {
    let axis = |k: usize| Axis::new(input.shape()[k], output.shape()[k], before[k]);
    let axes: SmallVec<[Axis; 5]> = (0..input.rank()).map(axis).collect();
    if let Some(empty) = axes.iter().position(|axis| mode != PadMode::Constant && axis.kept.is_empty()) {
        bail!("cannot extend axis {empty} of {input}: none of its elements is kept");
    }
    // The axes after the last that changes move as one block.
    let Some(last) = axes.iter().rposition(|axis| !axis.is_unchanged()) else {
        return copy_all(cpu, input, output);
    };
    let block = input.shape()[last + 1..].iter().product();
    let rows = Rows { outer: &axes[..last], along: &axes[last], block, mode };
    let width = rows.along.padded * block;
    by_width!(input.dtype(), T => {
        let (input, value) = (T::of(input)?, first_or_zero::<T>(value)?);
        cpu.pool.for_each_rows(T::of_mut(output)?, width, width, |first, share| {
            (first..).zip(share.chunks_exact_mut(width)).for_each(|(number, row)| rows.write(input, &value, number, row));
        });
    });
    Ok(())
}

/// The output as rows of blocks.
struct Rows<'a> {
    outer: &'a [Axis],
    along: &'a Axis,
    block: usize,
    mode: PadMode,
}

impl Rows<'_> {
    /// Where the input's row for a row of the output begins, unless that lies in a constant margin.
    fn source(&self, mut number: usize) -> Option<usize> {
        let (mut start, mut stride) = (0, self.along.length * self.block);
        for axis in self.outer.iter().rev() {
            start += axis.source(number % axis.padded, self.mode)? * stride;
            (number, stride) = (number / axis.padded, stride * axis.length);
        }
        Some(start)
    }

    fn write<T: Cell>(&self, input: &[T], value: &T, number: usize, row: &mut [T]) {
        let Some(start) = self.source(number) else { return row.fill(value.clone()) };
        let (Axis { kept, before, padded, .. }, block) = (self.along, self.block);
        let (from, after) = (&input[start..], before + kept.len());
        copy(&mut row[before * block..after * block], &from[kept.start * block..kept.end * block]);
        if self.mode == PadMode::Constant {
            row[..before * block].fill(value.clone());
            return row[after * block..].fill(value.clone());
        }
        for position in (0..*before).chain(after..*padded) {
            if let Some(source) = self.along.source(position, self.mode) {
                copy(&mut row[position * block..][..block], &from[source * block..][..block]);
            }
        }
    }
}

impl Compute for ops::Pad {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (input, pads) = (inputs.tensor(0)?, integers(inputs.tensor(1)?)?);
        let axes = match inputs.optional(3) {
            Some(axes) => ops::resolve_axes(&integers(axes)?, input.rank())?,
            None => (0..input.rank()).collect(),
        };
        let mut before: SmallVec<[i64; 5]> = smallvec![0; input.rank()];
        axes.into_iter().zip(pads.iter()).for_each(|(axis, &amount)| before[axis] = amount);
        pad(cpu, input, &before, self.mode, inputs.optional(2), outputs.tensor(0)?)
    }
}

impl Compute for ops::CenterCropPad {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (input, output) = (inputs.tensor(0)?, outputs.tensor(0)?);
        let margin = |(&old, &new): (&usize, &usize)| (new as i64 - old as i64) / 2;
        let before: SmallVec<[i64; 5]> = input.shape().iter().zip(output.shape()).map(margin).collect();
        pad(cpu, input, &before, PadMode::Constant, None, output)
    }
}
