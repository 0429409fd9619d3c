//! From indices, which may count from the end or be out of range, to positions.

use std::borrow::Cow;

use crate::movement::cells::{around, integers, pieces};
use crate::movement::strided::strides;
use crate::prelude::*;

fn check(index: i64, axis: usize, length: usize) -> Result<()> {
    let fits = (-(length as i64)..length as i64).contains(&index);
    ensure!(fits, "index {index} is out of range for axis {axis}, which has length {length}");
    Ok(())
}

/// The position of an index that has been checked.
#[inline(always)]
pub(super) fn position(index: i64, length: usize) -> usize {
    (if index < 0 { index + length as i64 } else { index }) as usize
}

/// The elements of `indices`, which must all be in range for one axis of `shape`.
pub(super) fn checked<'a>(indices: &'a Tensor, shape: &[usize], axis: usize) -> Result<Cow<'a, [i64]>> {
    let indices = integers(indices)?;
    indices.iter().try_for_each(|&index| check(index, axis, shape[axis]))?;
    Ok(indices)
}

/// Sets each of `results` from the offset of the element that its index addresses along `axis` of `shape`.
pub(super) fn map_elements<R: Send>(
    cpu: &Cpu,
    (shape, axis): (&[usize], usize),
    indices: &Tensor,
    results: &mut [R],
    write: impl Fn(&mut R, usize) + Sync,
) -> Result<()> {
    let (values, mut strides) = (checked(indices, shape, axis)?, strides(shape));
    let along = std::mem::take(&mut strides[axis]) as usize;
    let last = shape.len() - 1;
    cpu.pool.for_each_rows(results, 1, 3, |first, share| {
        let mut values = values[first..].iter();
        for (mut row, within, piece) in pieces(share, first, indices.shape()[last]) {
            let mut start = 0;
            for (&length, &stride) in indices.shape()[..last].iter().zip(&strides).rev() {
                (start, row) = (start + row % length * stride as usize, row / length);
            }
            for ((column, result), &index) in (within..).zip(piece).zip(&mut values) {
                write(result, start + column * strides[last] as usize + position(index, shape[axis]) * along);
            }
        }
    });
    Ok(())
}

/// The slices of a tensor that some indices address.
pub(super) struct Slices {
    /// Where each begins.
    pub(super) offsets: Vec<usize>,
    /// The number of elements in each.
    pub(super) run: usize,
}

impl Slices {
    /// One element for each index.
    pub(super) fn of_elements(cpu: &Cpu, shape: &[usize], axis: usize, indices: &Tensor) -> Result<Self> {
        let mut offsets = filled(0, indices.len());
        map_elements(cpu, (shape, axis), indices, &mut offsets, |result, offset| *result = offset)?;
        Ok(Self { offsets, run: 1 })
    }

    /// One slice for each tuple on the last axis of `indices`, whose first `batch` axes are those of `shape`.
    pub(super) fn of_tuples(cpu: &Cpu, shape: &[usize], batch: usize, indices: &Tensor) -> Result<Self> {
        let [tuples, depth, _] = around(indices.shape(), indices.rank() - 1);
        let per_batch: usize = indices.shape()[batch..indices.rank() - 1].iter().product();
        let (values, run) = (integers(indices)?, shape[batch + depth..].iter().product());
        let mut offsets = filled(0, tuples);
        cpu.pool.try_for_each_rows(&mut offsets, 1, 4 * depth, |first, share| {
            for (tuple, offset) in (first..).zip(share) {
                let mut slice = tuple / per_batch;
                for (axis, &index) in (batch..).zip(&values[tuple * depth..][..depth]) {
                    check(index, axis, shape[axis])?;
                    slice = slice * shape[axis] + position(index, shape[axis]);
                }
                *offset = slice * run;
            }
            Result::<()>::Ok(())
        })?;
        Ok(Self { offsets, run })
    }
}
