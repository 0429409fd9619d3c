//! Max and average pooling, channels last, in up to three dimensions.

use std::ops::Range;

use crate::math::{Floats, in_steps};
use crate::simd::{Simd, kernel};
use crate::{Cpu, Window};

/// What a window's values are reduced to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// The largest value: NaN if there is one, and negative infinity for a window that misses the input.
    Max,
    /// The mean.
    Average {
        /// Whether taps on the padding count as zeros. Taps beyond the padding never count.
        count_padding: bool,
    },
}

/// A pooling of `[batch, ..., channels]` tensors.
#[derive(Clone, Copy, Debug)]
pub struct Pooling<'a> {
    /// What each window gives.
    pub reduction: Reduction,
    /// The size of the first axis.
    pub batch: usize,
    /// The size of the last axis.
    pub channels: usize,
    /// The axes in between, outermost first.
    pub windows: &'a [Window],
}

impl Pooling<'_> {
    /// Pools `input` into `output`.
    ///
    /// # Panics
    /// If there are more than three windows, one has a step of zero, or a length does not suit them.
    pub fn run(&self, cpu: &Cpu, input: &[f32], output: &mut [f32]) {
        let windows = Window::checked(self.windows, self.batch, self.channels, input, output);
        let job = &Job { reduction: self.reduction, channels: self.channels, windows, input };
        let taps = windows.iter().fold(1usize, |taps, window| taps.saturating_mul(window.kernel));
        cpu.pool.for_each_rows(
            output,
            self.channels,
            taps.saturating_mul(self.channels + 8) / 2,
            |first, output| {
                cpu.isa.dispatch(kernel!(|s, job: &'a Job<'a>, first: usize, output: &'a mut [f32]| {
                    job.pool_pixels(s, first, output);
                }));
            },
        );
    }
}

struct Job<'a> {
    reduction: Reduction,
    channels: usize,
    windows: [Window; 3],
    input: &'a [f32],
}

/// The taps of one window that fall on the input.
struct Taps {
    first: *const f32,
    counts: [usize; 3],
    steps: [usize; 3],
}

impl Job<'_> {
    /// Fills `output` with the pixels from number `first` on.
    #[inline(always)]
    fn pool_pixels<S: Simd>(&self, s: S, first: usize, output: &mut [f32]) {
        let [depth, height, width] = &self.windows;
        let strides =
            [height.input * width.input * self.channels, width.input * self.channels, self.channels];
        let steps = [0, 1, 2].map(|axis| strides[axis].wrapping_mul(self.windows[axis].dilation));
        let pixels = first..first + output.len() / self.channels;
        let mut output = output.chunks_exact_mut(self.channels);
        for row in pixels.start / width.output..pixels.end.div_ceil(width.output) {
            let (plane, y) = (row / height.output, row % height.output);
            let (image, z) = (plane / depth.output, plane % depth.output);
            // These offsets mean nothing, and are never followed, where an axis has no tap.
            let offset = |axis: usize, at: usize, taps: &Range<usize>| {
                self.windows[axis].position(at, taps.start).wrapping_mul(strides[axis])
            };
            let (z_taps, y_taps) = (depth.taps(z), height.taps(y));
            let image = self.input[image * depth.input * strides[0]..].as_ptr();
            let row_start = image.wrapping_add(offset(0, z, &z_taps)).wrapping_add(offset(1, y, &y_taps));
            let row_first = row * width.output;
            let xs = pixels.start.saturating_sub(row_first)..width.output.min(pixels.end - row_first);
            for (x, output) in xs.zip(&mut output) {
                let x_taps = width.taps(x);
                let counts = [z_taps.len(), y_taps.len(), x_taps.len()];
                let taps = Taps { first: row_start.wrapping_add(offset(2, x, &x_taps)), counts, steps };
                let divisor = match self.reduction {
                    Reduction::Max => None,
                    Reduction::Average { count_padding: false } => Some(counts),
                    Reduction::Average { count_padding: true } => {
                        Some([depth.padded_taps(z), height.padded_taps(y), width.padded_taps(x)])
                    }
                };
                let divisor = divisor.map(|[z, y, x]| z as f32 * y as f32 * x as f32);
                // SAFETY: the taps are pixels of the checked input, and the steps stay within the channels.
                unsafe {
                    in_steps!(S, 4, self.channels, |at, count, N| {
                        let pooled = match divisor {
                            None => taps.reduce::<S, N, true>(s, at, count),
                            Some(divisor) => taps.reduce::<S, N, false>(s, at, count) / divisor,
                        };
                        pooled.store(output.as_mut_ptr().add(at), count)
                    });
                }
            }
        }
    }
}

impl Taps {
    /// The maximum or the sum over the taps of `count` channels from `channel`.
    ///
    /// # Safety
    /// Every tap has these channels, and they need `N` vectors.
    #[inline(always)]
    unsafe fn reduce<S: Simd, const N: usize, const MAX: bool>(
        &self,
        s: S,
        channel: usize,
        count: usize,
    ) -> Floats<S, N> {
        let mut total = Floats::splat(s, if MAX { f32::NEG_INFINITY } else { 0.0 });
        for z in 0..self.counts[0] {
            for y in 0..self.counts[1] {
                let mut tap = self.first.wrapping_add(z * self.steps[0] + y * self.steps[1] + channel);
                for _ in 0..self.counts[2] {
                    // SAFETY: the caller's promise.
                    let value = unsafe { Floats::load(s, tap, count) };
                    total = if MAX { total.maximum(value) } else { total + value };
                    tap = tap.wrapping_add(self.steps[2]);
                }
            }
        }
        total
    }
}
