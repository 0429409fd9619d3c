//! Copying a strided view of a tensor, which is what slicing, expanding, tiling and splitting all are.

use smallvec::{SmallVec, smallvec};

use super::cells::{Cell, by_width, copy, pieces};
use crate::prelude::*;

/// How many elements an axis of the view has, and how far apart they lie.
#[derive(Clone, Copy)]
struct Axis {
    count: usize,
    stride: isize,
}

/// The elements of a tensor that a result takes, in the result's order.
pub(crate) struct Strided {
    offset: usize,
    /// Outermost first. None has one element, and no two could be merged.
    axes: SmallVec<[Axis; 8]>,
}

/// The distance between neighbours along each axis of a row-major tensor.
pub(crate) fn strides(shape: &[usize]) -> SmallVec<[isize; 5]> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product::<usize>() as isize).collect()
}

impl Strided {
    /// The view that begins at `offset` and has these counts and strides, outermost first.
    pub(crate) fn new(offset: usize, steps: impl IntoIterator<Item = (usize, isize)>) -> Self {
        let mut axes = SmallVec::<[Axis; 8]>::new();
        for (count, stride) in steps.into_iter().filter(|&(count, _)| count != 1) {
            match axes.last_mut() {
                Some(last) if last.stride == stride * count as isize => {
                    *last = Axis { count: last.count * count, stride };
                }
                _ => axes.push(Axis { count, stride }),
            }
        }
        Self { offset, axes }
    }

    /// The view of `input` when it is broadcast to `shape`.
    pub(crate) fn broadcast(input: &[usize], shape: &[usize]) -> Self {
        let own =
            input.iter().zip(strides(input)).map(|(&length, stride)| if length == 1 { 0 } else { stride });
        Self::new(0, shape.iter().copied().zip(std::iter::repeat_n(0, shape.len() - input.len()).chain(own)))
    }

    /// Writes the view of `input` to `output`, which has as many elements.
    pub(crate) fn copy(&self, cpu: &Cpu, input: &Tensor, output: &mut Tensor) -> Result<()> {
        by_width!(input.dtype(), T => {
            let input = T::of(input)?;
            cpu.pool.for_each_rows(T::of_mut(output)?, 1, 1, |first, share| self.copy_share(input, first, share));
        });
        Ok(())
    }

    fn copy_share<T: Cell>(&self, input: &[T], first: usize, share: &mut [T]) {
        let (&row, outer) = self.axes.split_last().unwrap_or((&Axis { count: 1, stride: 1 }, &[]));
        let mut counters: SmallVec<[usize; 8]> = smallvec![0; outer.len()];
        let (mut start, mut rest) = (self.offset as isize, first / row.count);
        for (counter, axis) in counters.iter_mut().zip(outer).rev() {
            (*counter, rest) = (rest % axis.count, rest / axis.count);
            start += *counter as isize * axis.stride;
        }
        for (_, within, piece) in pieces(share, first, row.count) {
            copy_row(input, (start + within as isize * row.stride) as usize, row.stride, piece);
            for (counter, axis) in counters.iter_mut().zip(outer).rev() {
                *counter += 1;
                start += axis.stride;
                if *counter < axis.count {
                    break;
                }
                *counter = 0;
                start -= axis.count as isize * axis.stride;
            }
        }
    }
}

#[inline(always)]
fn copy_row<T: Cell>(input: &[T], start: usize, stride: isize, row: &mut [T]) {
    match stride {
        0 => row.fill(input[start].clone()),
        1 => copy(row, &input[start..][..row.len()]),
        _ => {
            for (k, cell) in row.iter_mut().enumerate() {
                cell.clone_from(&input[start.wrapping_add_signed(k as isize * stride)]);
            }
        }
    }
}

/// Copies every element of a tensor to another.
pub(crate) fn copy_all(cpu: &Cpu, input: &Tensor, output: &mut Tensor) -> Result<()> {
    Strided::new(0, [(input.len(), 1)]).copy(cpu, input, output)
}
