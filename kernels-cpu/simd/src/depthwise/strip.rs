//! The inner loops of depthwise convolution: a few neighbouring pixels of one vector of channels at a time.

use std::ops::Range;

use super::first_channel;
use crate::Window;
use crate::epilogue::Activation;
use crate::simd::{Kernel, Simd};

/// The output pixels that are summed in registers together.
const PIXELS: usize = 8;

/// Some pixels and channels of one output row.
pub(super) struct Strip<'a> {
    /// The input row under the first of `kernel_rows`.
    pub(super) input: *const f32,
    /// The distance between the input rows under consecutive kernel rows.
    pub(super) row_step: usize,
    /// The rows of the kernel that fall on the input.
    pub(super) kernel_rows: Range<usize>,
    pub(super) weights: &'a [f32],
    /// The taps of the whole kernel.
    pub(super) taps: usize,
    /// The start of the output row.
    pub(super) output: *mut f32,
    pub(super) width: Window,
    pub(super) channels: usize,
    pub(super) pixels: Range<usize>,
    pub(super) vectors: Range<usize>,
    pub(super) activation: Activation,
}

impl Strip<'_> {
    /// # Safety
    /// The fields describe real rows and weights, and no other thread touches the output's part.
    #[inline(always)]
    pub(super) unsafe fn convolve<S: Simd>(&self, s: S) {
        let regular = self.channels >= S::LANES && self.width.dilation == 1;
        match (self.width.kernel, self.width.stride) {
            (3, 1) if regular => s.call(Convolve::<3, 1>(self)),
            (3, 2) if regular => s.call(Convolve::<3, 2>(self)),
            (5, 1) if regular => s.call(Convolve::<5, 1>(self)),
            (5, 2) if regular => s.call(Convolve::<5, 2>(self)),
            (7, 1) if regular => s.call(Convolve::<7, 1>(self)),
            (7, 2) if regular => s.call(Convolve::<7, 2>(self)),
            _ => s.call(Convolve::<ANY, ANY>(self)),
        }
    }
}

/// Stands for a kernel width and a stride that are known only at run time.
const ANY: usize = 0;

/// A valid strip whose kernel is `WIDTH` wide.
struct Convolve<'a, const WIDTH: usize, const STRIDE: usize>(&'a Strip<'a>);

impl<const WIDTH: usize, const STRIDE: usize> Kernel for Convolve<'_, WIDTH, STRIDE> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let strip = self.0;
        let Strip { channels, width, row_step, .. } = *strip;
        let (kernel_width, lanes) = if WIDTH == ANY { (width.kernel, channels) } else { (WIDTH, S::LANES) };
        for x in strip.pixels.clone().step_by(PIXELS) {
            let pixels = PIXELS.min(strip.pixels.end - x);
            let first_column = width.position(x, 0);
            let corner = strip.input.wrapping_add(first_column.wrapping_mul(channels));
            let wanted = if WIDTH == ANY { 0 } else { wanted_columns(&width, x, pixels) };
            for vector in strip.vectors.clone() {
                let channel = first_channel(vector, S::LANES, channels);
                // SAFETY: the strip is valid, and only columns on the input are read.
                unsafe {
                    let bias = strip.weights.as_ptr().add(vector * (1 + strip.taps) * S::LANES);
                    let mut weights = bias.add((1 + strip.kernel_rows.start * kernel_width) * S::LANES);
                    let mut row = corner.wrapping_add(channel);
                    let mut sums = [s.load(bias); PIXELS];
                    for _ in strip.kernel_rows.clone() {
                        if WIDTH == ANY {
                            add_any_row(s, &mut sums, row, weights, strip, x..x + pixels);
                        } else {
                            add_row::<S, WIDTH, STRIDE>(s, &mut sums, row, weights, channels, wanted);
                        }
                        (row, weights) = (row.wrapping_add(row_step), weights.add(kernel_width * S::LANES));
                    }
                    strip.activation.apply(s, std::array::from_mut(&mut sums));
                    let to = strip.output.add(x * channels + channel);
                    for (pixel, &sum) in sums.iter().enumerate() {
                        if pixel < pixels {
                            s.store_up_to(to.add(pixel * channels), sum, lanes);
                        }
                    }
                }
            }
        }
    }
}

/// One bit for each column under the windows of `pixels` pixels from `x`, set unless it is padding.
#[inline(always)]
fn wanted_columns(width: &Window, x: usize, pixels: usize) -> u32 {
    let span = (pixels - 1) * width.stride + width.kernel;
    let columns_before = |position: usize| (1 << position.saturating_sub(x * width.stride).min(span)) - 1;
    columns_before(width.pad_before + width.input) & !columns_before(width.pad_before)
}

/// Adds one kernel row, loading each `wanted` column once for all the windows that hold it.
#[inline(always)]
unsafe fn add_row<S: Simd, const WIDTH: usize, const STRIDE: usize>(
    s: S,
    sums: &mut [S::F32; PIXELS],
    mut input: *const f32,
    weights: *const f32,
    channels: usize,
    wanted: u32,
) {
    let mut taps = [s.zero(); WIDTH];
    for (index, tap) in taps.iter_mut().enumerate() {
        // SAFETY: the caller vouches for a row of weights.
        *tap = unsafe { s.load(weights.add(index * S::LANES)) };
    }
    // Unrolled by hand, since the sums stay in registers only if every index is a constant.
    macro_rules! columns {
        ($($column:literal)*) => {$(
            if $column < (PIXELS - 1) * STRIDE + WIDTH && wanted & (1 << $column) != 0 {
                // SAFETY: a wanted column is on the input.
                let value = unsafe { s.load(input) };
                for (pixel, sum) in sums.iter_mut().enumerate() {
                    if let Some(&tap) = taps.get(usize::wrapping_sub($column, pixel * STRIDE)) {
                        *sum = s.mul_add(value, tap, *sum);
                    }
                }
            }
            input = input.wrapping_add(channels);
        )*};
    }
    const { assert!((PIXELS - 1) * STRIDE + WIDTH <= 21) };
    columns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20);
    let _ = input;
}

/// Adds one kernel row of any width, stride and dilation, for any number of channels.
#[inline(always)]
unsafe fn add_any_row<S: Simd>(
    s: S,
    sums: &mut [S::F32; PIXELS],
    input: *const f32,
    weights: *const f32,
    strip: &Strip,
    pixels: Range<usize>,
) {
    let Strip { width, channels, .. } = *strip;
    let pixel_step = width.stride.wrapping_mul(channels);
    for tap in 0..width.kernel {
        // SAFETY: the caller vouches for a row of weights.
        let weight = unsafe { s.load(weights.add(tap * S::LANES)) };
        let mut from = input.wrapping_add((tap * width.dilation).wrapping_mul(channels));
        let on_input =
            |pixel: usize| pixel < pixels.len() && width.position(pixels.start + pixel, tap) < width.input;
        if channels >= S::LANES && on_input(0) && on_input(PIXELS - 1) {
            for sum in sums.iter_mut() {
                // SAFETY: this column is between two that are on the input.
                *sum = s.mul_add(unsafe { s.load(from) }, weight, *sum);
                from = from.wrapping_add(pixel_step);
            }
            continue;
        }
        for (pixel, sum) in sums.iter_mut().enumerate() {
            if on_input(pixel) {
                // SAFETY: this column is on the input.
                *sum = s.mul_add(unsafe { s.load_up_to(from, channels) }, weight, *sum);
            }
            from = from.wrapping_add(pixel_step);
        }
    }
}
