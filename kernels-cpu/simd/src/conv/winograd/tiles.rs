//! The transforms between images and tiles, which also pad the input and finish the output.

use std::ops::Range;

use super::points::{backward, forward};
use super::scheme::{Scheme, tile_count, with_schemes};
use crate::conv::patches::{ZEROS, divide};
use crate::gemm::prefetch::starts_line;
use crate::gemm::sink::Sink;
use crate::simd::{Kernel, Simd};
use crate::{Isa, Window};

/// The cut of one axis into tiles.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    window: Window,
    outputs: usize,
    pub(super) tiles: usize,
}

impl Axis {
    pub(super) fn new(window: Window, outputs: usize) -> Self {
        Self { window, outputs, tiles: tile_count(window.output, outputs, window.dilation) }
    }

    /// The values from a tile to the one that is prefetched meanwhile, where a pixel has `channels`.
    fn lookahead(&self, channels: usize) -> usize {
        const LEAST: usize = 512;
        let span = (self.outputs * channels).saturating_mul(self.window.dilation).min(1 << 20);
        LEAST.next_multiple_of(span)
    }

    /// The first output of a tile, and how many of its `M` exist.
    #[inline(always)]
    fn outputs<const M: usize>(&self, tile: usize) -> (usize, usize) {
        let [first] = self.positions(tile, 0);
        let room = self.window.output - first;
        (first, if room > (M - 1) * self.window.dilation { M } else { room.div_ceil(self.window.dilation) })
    }

    /// The positions of `N` inputs or outputs of a tile, in an image that starts `before` later.
    #[inline(always)]
    fn positions<const N: usize>(&self, tile: usize, before: usize) -> [usize; N] {
        let dilation = self.window.dilation;
        let (span, phase) = divide(tile, dilation);
        let first = span * self.outputs * dilation + phase;
        let (mut positions, mut position) = ([0; N], first.wrapping_sub(before));
        for slot in &mut positions {
            (*slot, position) = (position, position.wrapping_add(dilation));
        }
        positions
    }
}

/// Some tiles, and a buffer that has a matrix for each point, with a row for each tile.
pub(super) struct Tiles<'a> {
    pub(super) scheme: Scheme,
    pub(super) axes: &'a [Axis; 2],
    pub(super) range: Range<usize>,
    pub(super) points: *mut f32,
    pub(super) point_stride: usize,
    pub(super) row_stride: usize,
}

impl Tiles<'_> {
    /// Fills the buffer from `input`.
    ///
    /// # Safety
    /// The input has the images of these tiles, with from a vector to `ZEROS.len()` `channels`. The buffer's rows
    /// have room for them.
    pub(super) unsafe fn gather(&self, isa: Isa, input: &[f32], channels: usize) {
        macro_rules! dispatch {
            ($(($nh:literal, $mh:literal, $nw:literal, $mw:literal)),*) => {$(
                if self.scheme == (Scheme { points: [$nh, $nw], outputs: [$mh, $mw] }) {
                    isa.dispatch(Gather::<$nh, $mh, $nw, $mw>(self, input, channels));
                }
            )*};
        }
        with_schemes!(dispatch);
    }

    /// Turns the buffer into the first `columns` of `sink`.
    ///
    /// # Safety
    /// The buffer's rows have `columns`, at least a vector. So have the sink's, one for each pixel of the images.
    /// No other thread uses that part of these tiles.
    pub(super) unsafe fn scatter(&self, isa: Isa, sink: &Sink, columns: usize) {
        macro_rules! dispatch {
            ($(($nh:literal, $mh:literal, $nw:literal, $mw:literal)),*) => {$(
                if self.scheme == (Scheme { points: [$nh, $nw], outputs: [$mh, $mw] }) {
                    isa.dispatch(Scatter::<$nh, $mh, $nw, $mw>(self, sink, columns, isa));
                }
            )*};
        }
        with_schemes!(dispatch);
    }

    /// The image that `tile` is in, its place down and across, and its row of the first point.
    #[inline(always)]
    fn locate(&self, tile: usize) -> ([usize; 3], *mut f32) {
        let (line, across) = divide(tile, self.axes[1].tiles);
        let (image, down) = divide(line, self.axes[0].tiles);
        ([image, down, across], self.points.wrapping_add((tile - self.range.start) * self.row_stride))
    }
}

/// Where one of the vectors that cover `len` values starts. The last overlaps the one before, so that it is whole.
#[inline(always)]
fn vector_start<S: Simd>(vector: usize, len: usize) -> usize {
    (vector * S::LANES).min(len - S::LANES)
}

struct Gather<'a, const NH: usize, const MH: usize, const NW: usize, const MW: usize>(
    &'a Tiles<'a>,
    &'a [f32],
    usize,
);

impl<const NH: usize, const MH: usize, const NW: usize, const MW: usize> Kernel
    for Gather<'_, NH, MH, NW, MW>
{
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self(tiles @ &Tiles { axes: [down, across], point_stride, .. }, input, channels) = self;
        let (height, width) = (down.window.input, across.window.input);
        let ahead = across.lookahead(channels);
        for tile in tiles.range.clone() {
            let ([image, y, x], row) = tiles.locate(tile);
            let ys = down.positions::<NH>(y, down.window.pad_before);
            let xs = across.positions::<NW>(x, across.window.pad_before);
            let mut pixels = [[ZEROS.as_ptr(); NW]; NH];
            for (i, &y) in ys.iter().enumerate() {
                if y < height {
                    let line = input.as_ptr().wrapping_add((image * height + y) * width * channels);
                    for (j, &x) in xs.iter().enumerate() {
                        pixels[i][j] =
                            if x < width { line.wrapping_add(x * channels) } else { ZEROS.as_ptr() };
                    }
                }
            }
            for vector in 0..channels.div_ceil(S::LANES) {
                let channel = vector_start::<S>(vector, channels);
                if starts_line::<S>(vector) {
                    // Earlier tiles have read the other pixels.
                    for line in &pixels[NH - MH..] {
                        for pixel in &line[NW - MW..] {
                            s.prefetch_far(pixel.wrapping_add(channel + ahead).cast());
                        }
                    }
                }
                let mut half = [[s.zero(); NW]; NH];
                for j in 0..NW {
                    let mut column = [s.zero(); NH];
                    for i in 0..NH {
                        // SAFETY: the pixel is in the input or the zeros, which both have the channels.
                        column[i] = unsafe { s.load(pixels[i][j].add(channel)) };
                    }
                    for (i, &value) in forward(s, column).iter().enumerate() {
                        half[i][j] = value;
                    }
                }
                let mut to = row.wrapping_add(channel);
                for &half in &half {
                    for &value in &forward(s, half) {
                        // SAFETY: the caller of `gather` vouches for the buffer.
                        unsafe { s.store(to, value) };
                        to = to.wrapping_add(point_stride);
                    }
                }
            }
        }
    }
}

struct Scatter<'a, const NH: usize, const MH: usize, const NW: usize, const MW: usize>(
    &'a Tiles<'a>,
    &'a Sink<'a>,
    usize,
    Isa,
);

impl<const NH: usize, const MH: usize, const NW: usize, const MW: usize> Kernel
    for Scatter<'_, NH, MH, NW, MW>
{
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self(tiles @ &Tiles { axes: [down, across], point_stride, .. }, sink, columns, isa) = self;
        let (height, width) = (down.window.output, across.window.output);
        let line_stride = (width * sink.values.stride).wrapping_mul(down.window.dilation);
        let spread = sink.spread(across.window.dilation);
        let Sink { values, bias, residual, activation, .. } = spread;
        let ahead = across.lookahead(sink.values.stride);
        let bias = if bias.start.is_null() { None } else { Some(bias.start) };
        for tile in tiles.range.clone() {
            let ([image, y, x], row) = tiles.locate(tile);
            let ((y, lines), (x, pixels)) = (down.outputs::<MH>(y), across.outputs::<MW>(x));
            let corner = sink.line((image * height + y) * width + x).0;
            // SAFETY: the caller of `scatter` vouches for the buffer, and for the pixels that the images have.
            unsafe {
                for vector in 0..columns.div_ceil(S::LANES) {
                    let column = vector_start::<S>(vector, columns);
                    let mut half = [[s.zero(); NW]; MH];
                    #[expect(clippy::needless_range_loop, reason = "it indexes the columns of `half`")]
                    for j in 0..NW {
                        let from = row.add(j * point_stride + column);
                        let mut products = [s.zero(); NH];
                        for (i, product) in products.iter_mut().enumerate() {
                            *product = s.load(from.add(i * NW * point_stride));
                        }
                        for (i, &value) in backward::<S, NH, MH>(s, products).iter().enumerate() {
                            half[i][j] = value;
                        }
                    }
                    let bias = if let Some(bias) = bias { s.load(bias.add(column)) } else { s.zero() };
                    for (i, &half) in half[..lines].iter().enumerate() {
                        let at = |j: usize| corner + i * line_stride + j * values.stride + column;
                        let mut sums = [backward::<S, NW, MW>(s, half)];
                        for (j, sum) in sums[0].iter_mut().enumerate() {
                            *sum = s.add(*sum, bias);
                            if !residual.start.is_null() && j < pixels {
                                *sum = s.add(*sum, s.load(residual.start.add(at(j))));
                            }
                        }
                        if starts_line::<S>(vector) {
                            for j in 0..MW {
                                s.prefetch_far(values.start.wrapping_add(at(j) + ahead).cast());
                                if !residual.start.is_null() {
                                    s.prefetch_far(residual.start.wrapping_add(at(j) + ahead).cast());
                                }
                            }
                        }
                        activation.apply(s, &mut sums);
                        for (j, &sum) in sums[0].iter().enumerate() {
                            if j < pixels {
                                s.store(values.start.add(at(j)).cast_mut(), sum);
                            }
                        }
                    }
                }
                for line in 0..lines {
                    spread.finish(isa, corner + line * line_stride, pixels, 0..columns);
                }
            }
        }
    }
}
