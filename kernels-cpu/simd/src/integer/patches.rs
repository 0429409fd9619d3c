//! Copies the left-hand rows of an integer product into the form that the microkernel multiplies.

use super::Activations;
use super::microkernel::Arithmetic;
use crate::conv::MAX_AXES;
use crate::pool::with_scratch;
use crate::simd::{ByteDot, kernel};
use crate::{Isa, Window};

pub(super) struct Patches<'a> {
    arithmetic: Arithmetic,
    values: &'a [u8],
    /// Makes a value unsigned by exclusive or.
    shift: u8,
    /// Of the unsigned values.
    zero_point: u8,
    windows: [Window; MAX_AXES],
    /// Of one group.
    channels: usize,
    groups: usize,
}

impl<'a> Patches<'a> {
    /// Panics if the zero point is out of range.
    pub(super) fn new(
        arithmetic: Arithmetic,
        input: Activations<'a>,
        windows: [Window; MAX_AXES],
        channels: usize,
        groups: usize,
    ) -> Self {
        let shift: u8 = if input.bytes.signed { 128 } else { 0 };
        let Ok(zero_point) = input.zero_point.saturating_add(shift.into()).try_into() else {
            panic!("the zero point {} is not a value of the input's type", input.zero_point)
        };
        Self { arithmetic, values: input.bytes.values, shift, zero_point, windows, channels, groups }
    }

    /// What the copies hold less than the unsigned values.
    fn lowering(&self) -> u8 {
        if self.arithmetic == Arithmetic::Bytes(ByteDot::SignedBySigned) { 128 } else { 0 }
    }

    /// The zero point of the copies.
    pub(super) fn zero_point(&self) -> i32 {
        i32::from(self.zero_point) - i32::from(self.lowering())
    }

    /// Fills `words` with a row for each of `sums`, and those with the sums of the rows less their zero point.
    pub(super) fn copy(&self, isa: Isa, group: usize, first_row: usize, words: &mut [i32], sums: &mut [i32]) {
        let depth = self.windows.iter().fold(self.channels, |depth, window| depth * window.kernel);
        if depth == 0 || sums.is_empty() {
            return sums.fill(0);
        }
        let is_in_place = self.groups == 1 && self.windows.iter().all(Window::is_identity);
        with_scratch(if is_in_place { 0 } else { sums.len() * depth }, |gathered: &mut [u8]| {
            for (row, to) in (first_row..).zip(gathered.chunks_exact_mut(depth)) {
                self.gather(group, row, to);
            }
            let (patches, rows) =
                (self, if is_in_place { &self.values[first_row * depth..] } else { gathered });
            isa.dispatch(kernel!(|_s,
                                  patches: &'a Patches<'a>,
                                  rows: &'a [u8],
                                  depth: usize,
                                  words: &'a mut [i32],
                                  sums: &'a mut [i32]| {
                let (shift, lowering) = (patches.shift, patches.lowering());
                let zero_points = (depth as i32).wrapping_mul(patches.zero_point.into());
                let words = words.chunks_exact_mut(words.len() / sums.len());
                // What is left in the last word of a row meets weights of zero.
                for ((row, words), sum) in rows.chunks_exact(depth).zip(words).zip(sums) {
                    let mut total = 0i32;
                    for x in row {
                        total = total.wrapping_add((x ^ shift).into());
                    }
                    *sum = total.wrapping_sub(zero_points);
                    if patches.arithmetic == Arithmetic::Pairs {
                        for (to, x) in bytemuck::cast_slice_mut::<_, u16>(words).iter_mut().zip(row) {
                            *to = (x ^ shift).into();
                        }
                    } else {
                        for (to, x) in bytemuck::cast_slice_mut::<_, u8>(words).iter_mut().zip(row) {
                            *to = x ^ shift ^ lowering;
                        }
                    }
                }
            }));
        });
    }

    /// Copies what lies under the window of output pixel `row`.
    fn gather(&self, group: usize, row: usize, to: &mut [u8]) {
        let ([planes, height, width], channels) = (&self.windows, self.channels);
        let (line, x) = (row / width.output, row % width.output);
        let (plane, y) = (line / height.output, line % height.output);
        let (image, z) = (plane / planes.output, plane % planes.output);
        let (taps_z, taps_y, taps_x) = (planes.taps(z), height.taps(y), width.taps(x));
        if taps_z.len() * taps_y.len() * taps_x.len() * channels < to.len() {
            to.fill(self.zero_point ^ self.shift);
        }
        let run = if self.groups == 1 && width.dilation == 1 { taps_x.len().max(1) } else { 1 };
        for tap_z in taps_z {
            for tap_y in taps_y.clone() {
                let line = (image * planes.input + planes.position(z, tap_z)) * height.input
                    + height.position(y, tap_y);
                for tap_x in taps_x.clone().step_by(run) {
                    let from =
                        ((line * width.input + width.position(x, tap_x)) * self.groups + group) * channels;
                    let tap = (tap_z * height.kernel + tap_y) * width.kernel + tap_x;
                    to[tap * channels..][..run * channels]
                        .copy_from_slice(&self.values[from..][..run * channels]);
                }
            }
        }
    }
}
