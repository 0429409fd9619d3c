//! The input of a convolution, seen as a matrix with one row for each output pixel.

use std::array;
use std::ops::Range;

use super::MAX_AXES;
use crate::Window;
use crate::gemm::microkernel::Run;
use crate::gemm::plan::{Depth, MAX_DEPTH};
use crate::gemm::product::{Left, Regular};

/// What a run in the padding reads.
pub(super) static ZEROS: [f32; MAX_DEPTH] = [0.0; MAX_DEPTH];

pub(super) struct Patches<'a> {
    /// From the group's first channel on.
    pub(super) input: &'a [f32],
    /// Their padding may be negative, and has then wrapped.
    pub(super) windows: [Window; MAX_AXES],
    pub(super) pixel_stride: usize,
    /// How far each run starts from the corner of its window, along each axis.
    pub(super) runs: &'a [[usize; MAX_AXES]],
    /// The neighbouring pixels that one run spans.
    pub(super) run_pixels: usize,
}

impl Left for Patches<'_> {
    fn needs_spare(&self) -> bool {
        self.run_pixels > 1
    }

    fn locate(&self, rows: Range<usize>, depth: &Depth, runs: &mut [Run], mut spare: &mut [f32]) -> Regular {
        let [planes, height, width] = &self.windows;
        // The positions at which a whole run lies on the input, and the values between consecutive windows.
        let inside = (width.input + 1).saturating_sub(self.run_pixels);
        let step = width.stride.wrapping_mul(self.pixel_stride);
        let (mut slot, mut regular_rows) = (0, usize::MAX);
        while slot < rows.len() {
            let (line, x) = divide(rows.start + slot, width.output);
            let (plane, y) = divide(line, height.output);
            let (image, z) = divide(plane, planes.output);
            let corner = [planes.position(z, 0), height.position(y, 0), width.position(x, 0)];
            let mut last = 0;
            let count = (rows.len() - slot).min(width.output - x);
            regular_rows = regular_rows.min(width.output - x);
            for (run, tap) in runs.iter_mut().zip(&self.runs[depth.runs.clone()]) {
                let [z, y, x] = array::from_fn(|axis| corner[axis].wrapping_add(tap[axis]));
                if z >= planes.input || y >= height.input {
                    run[slot..].fill(ZEROS.as_ptr());
                    regular_rows = 0;
                    continue;
                }
                let line = ((image * planes.input + z) * height.input + y) * width.input;
                let offset =
                    line.wrapping_add(x).wrapping_mul(self.pixel_stride).wrapping_add(depth.within.start);
                let start = self.input.as_ptr().wrapping_add(offset);
                if slot == 0 && x < inside && x + (count - 1) * width.stride < inside {
                    *run = array::from_fn(|i| start.wrapping_add(step.wrapping_mul(i)));
                    last = last.max(x);
                    continue;
                }
                regular_rows = 0;
                for (i, pointer) in run[slot..slot + count].iter_mut().enumerate() {
                    *pointer = match x.wrapping_add(i * width.stride) {
                        x if x < inside => start.wrapping_add(step.wrapping_mul(i)),
                        _ if self.run_pixels == 1 => ZEROS.as_ptr(),
                        x => {
                            let to =
                                spare.split_off_mut(..depth.within.len()).expect("the spare holds every run");
                            self.copy_padded(line, x, depth.within.start, to)
                        }
                    };
                }
            }
            regular_rows = regular_rows.min(inside.saturating_sub(last).div_ceil(width.stride));
            slot += count;
        }
        Regular { rows: regular_rows, step }
    }
}

impl Patches<'_> {
    /// Fills `to` from a run that starts at `x`, after pixel `line`, and is partly in the padding.
    fn copy_padded(&self, line: usize, x: usize, skip: usize, to: &mut [f32]) -> *const f32 {
        let values = &self.input[line * self.pixel_stride..][..self.windows[2].input * self.pixel_stride];
        let first =
            x.cast_signed().saturating_mul(self.pixel_stride.cast_signed()).saturating_add_unsigned(skip);
        let (before, rest) = to.split_at_mut(first.min(0).unsigned_abs().min(to.len()));
        let values = values.get(first.max(0).cast_unsigned()..).unwrap_or(&[]);
        let (within, after) = rest.split_at_mut(values.len().min(rest.len()));
        before.fill(0.0);
        within.copy_from_slice(&values[..within.len()]);
        after.fill(0.0);
        to.as_ptr()
    }
}

/// The quotient and the remainder, without a division for the axes that a convolution does not have.
#[inline(always)]
pub(super) fn divide(at: usize, len: usize) -> (usize, usize) {
    match len {
        1 => (at, 0),
        _ if at < len => (0, at),
        _ => (at / len, at % len),
    }
}
