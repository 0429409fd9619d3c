//! `Concat` and `Split`.

use smallvec::SmallVec;

use super::cells::{Cell, around, by_width, copy};
use super::strided::Strided;
use crate::prelude::*;

/// Writes `rows` rows, each made of one row of every part.
pub(crate) fn join(cpu: &Cpu, parts: &[&Tensor], rows: usize, output: &mut Tensor) -> Result<()> {
    by_width!(output.dtype(), T => {
        let mut cells = SmallVec::<[_; 8]>::new();
        // The parts of a sequence may be countless.
        if parts.len() > cells.inline_size() {
            cells = with_room(parts.len()).into();
        }
        for part in parts.iter().filter(|part| !part.is_empty()) {
            cells.push((T::of(part)?, part.len() / rows));
        }
        cpu.pool.for_each_rows(T::of_mut(output)?, 1, 1, |first, share| join_share(&cells, first, share));
    });
    Ok(())
}

/// Each part comes with the length of its rows.
fn join_share<T: Cell>(parts: &[(&[T], usize)], first: usize, mut share: &mut [T]) {
    let width: usize = parts.iter().map(|&(_, length)| length).sum();
    let mut skipped = first % width;
    for row in first / width.. {
        for &(cells, length) in parts {
            if skipped >= length {
                skipped -= length;
                continue;
            }
            let from = &cells[row * length..][std::mem::take(&mut skipped)..length];
            if share.len() <= from.len() {
                return copy(share, &from[..share.len()]);
            }
            let (piece, rest) = share.split_at_mut(from.len());
            copy(piece, from);
            share = rest;
        }
    }
}

/// Copies the `count` slices along `axis` from `start` on.
pub(crate) fn cut(
    cpu: &Cpu,
    input: &Tensor,
    axis: usize,
    (start, count): (usize, usize),
    output: &mut Tensor,
) -> Result<()> {
    let [outer, length, inner] = around(input.shape(), axis);
    Strided::new(start * inner, [(outer, (length * inner) as isize), (count * inner, 1)])
        .copy(cpu, input, output)
}

impl Compute for ops::Concat {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let parts = (0..inputs.count()).map(|k| inputs.tensor(k)).collect::<Result<SmallVec<[_; 8]>>>()?;
        let output = outputs.tensor(0)?;
        let [rows, ..] = around(output.shape(), ops::resolve_axis(self.axis, output.rank())?);
        join(cpu, &parts, rows, output)
    }
}

impl Compute for ops::Split {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let input = inputs.tensor(0)?;
        let (axis, mut start) = (ops::resolve_axis(self.axis, input.rank())?, 0);
        for index in 0..outputs.count() {
            let count = outputs.shape(index)?[axis];
            if outputs.wants(index) {
                cut(cpu, input, axis, (start, count), outputs.tensor(index)?)?;
            }
            start += count;
        }
        Ok(())
    }
}
