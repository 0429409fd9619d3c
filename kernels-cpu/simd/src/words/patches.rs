//! What lies under the windows of a convolution, whatever the type of its values.

use std::ops::Range;

use super::pieces::Pieces;
use super::{Block, Grain, Rows};
use crate::conv::MAX_AXES;
use crate::pool::with_scratch;
use crate::simd::kernel;
use crate::{Isa, Window};

/// The left-hand rows of a product, one for each output pixel.
#[derive(Clone, Copy)]
pub(crate) struct Patches<'a> {
    /// Of shape `[batch, ..., groups, group_len]`.
    pub(crate) bytes: &'a [u8],
    /// Whether those are of `f32`, which copies round to bfloat16, with leave to. Lengths are of the rounded values.
    pub(crate) rounds: bool,
    pub(crate) windows: [Window; MAX_AXES],
    pub(crate) groups: usize,
    pub(crate) group_len: usize,
    /// What the input holds beyond its ends.
    pub(crate) padding: u8,
}

/// The window of one output pixel.
#[derive(Clone)]
pub(crate) struct Place<'a> {
    windows: &'a [Window; MAX_AXES],
    image: usize,
    at: [usize; MAX_AXES],
    /// Those that fall on the input.
    taps: [Range<usize>; MAX_AXES],
}

impl Place<'_> {
    /// Calls `body(tap, pixel, count)` for each line of taps on the input. Their pixels are a dilation apart.
    #[inline(always)]
    pub(crate) fn for_each_line(&self, mut body: impl FnMut(usize, usize, usize)) {
        let ([planes, height, width], [z, y, x], [taps_z, taps_y, taps_x]) =
            (self.windows, self.at, &self.taps);
        if taps_x.is_empty() {
            return;
        }
        for tap_z in taps_z.clone() {
            let plane = self.image * planes.input + planes.position(z, tap_z);
            for tap_y in taps_y.clone() {
                let line = plane * height.input + height.position(y, tap_y);
                let tap = (tap_z * height.kernel + tap_y) * width.kernel + taps_x.start;
                body(tap, line * width.input + width.position(x, taps_x.start), taps_x.len());
            }
        }
    }
}

impl Patches<'_> {
    /// The same patches, of an input that is already rounded.
    pub(crate) fn rounded(self, input: &[u16]) -> Patches<'_> {
        let Self { windows, groups, group_len, padding, .. } = self;
        Patches { bytes: bytemuck::cast_slice(input), rounds: false, windows, groups, group_len, padding }
    }

    /// The bytes in a row.
    pub(crate) fn row_len(&self) -> usize {
        self.windows.iter().fold(self.group_len, |len, window| len * window.kernel)
    }

    /// Whether the input holds rows of `len` bytes as they are.
    fn are_in_place(&self, len: usize) -> bool {
        !self.rounds && self.group_len == len && self.windows.iter().all(Window::is_identity)
    }

    /// The rows from `first` on, each padded to `len` bytes: in place, or else as many as fill `spare`.
    pub(crate) fn rows<'s>(
        &'s self,
        isa: Isa,
        group: usize,
        first: usize,
        spare: &'s mut [u8],
        len: usize,
    ) -> Rows<'s> {
        if self.are_in_place(len) {
            let stride = self.groups * len;
            return Rows::new(&self.bytes[first * stride + group * len..], stride);
        }
        self.copy(isa, group, first, spare, len);
        Rows::new(spare, len)
    }

    /// Calls `body` with the rows of a block, each padded to `len` bytes.
    pub(crate) fn with_rows(&self, isa: Isa, block: &Block, len: usize, body: impl FnOnce(Rows)) {
        with_scratch(
            if self.are_in_place(len) { 0 } else { block.rows.len() * len },
            |spare: &mut [u8]| {
                body(self.rows(isa, block.group, block.rows.start, spare, len));
            },
        );
    }

    /// The rows of one item of the batch.
    pub(crate) fn per_image(&self) -> usize {
        self.windows.iter().map(|window| window.output).product()
    }

    /// How many rows can share a copy of one line of a window: those of the output pixels above one another.
    pub(crate) fn sharing(&self, isa: Isa) -> usize {
        let ([planes, height, width], grain) = (&self.windows, Grain::of(isa));
        let line_len = width.kernel * self.group_len;
        let is_in_steps = grain.takes_pieces && line_len > 0 && line_len.is_multiple_of(4 * grain.depth);
        if is_in_steps && *planes == Window::UNIT && height.stride == 1 { height.kernel } else { 1 }
    }

    /// Like [`with_rows`](Self::with_rows), but the rows are in pieces where [sharing](Self::sharing) copies less.
    pub(crate) fn with_shared_rows(&self, isa: Isa, block: &Block, len: usize, body: impl FnOnce(Rows)) {
        let ([planes, height, width], per_image, rows) = (self.windows, self.per_image(), &block.rows);
        let (image, line_len) = (rows.start / per_image, width.kernel * self.group_len);
        let below = height.dilation.saturating_mul(width.output);
        if self.sharing(isa) == 1 || rows.end > (image + 1) * per_image || below >= rows.len() {
            return self.with_rows(isa, block, len, body);
        }
        let more_lines = (height.kernel - 1) * height.dilation;
        let height = Window { kernel: 1, output: height.output + more_lines, ..height };
        let (lines, more) = (Self { windows: [planes, height, width], ..*self }, more_lines * width.output);
        with_scratch((rows.len() + more) * line_len, |bytes: &mut [u8]| {
            lines.copy(isa, block.group, rows.start + image * more, bytes, line_len);
            body(Rows { bytes, stride: line_len, pieces: Some([line_len / 4, below * line_len]) });
        });
    }

    /// Calls `body` with the window of each output pixel from `first` on, and its `len` items of `rows`.
    #[inline(always)]
    pub(crate) fn for_each_place<T>(
        &self,
        first: usize,
        rows: &mut [T],
        len: usize,
        mut body: impl FnMut(&Place, &mut [T]),
    ) {
        self.for_each_span(
            first,
            rows,
            len,
            #[inline(always)]
            |place, rows| {
                let mut place = place.clone();
                for row in rows.chunks_mut(len) {
                    body(&place, row);
                    place.at[2] += 1;
                }
            },
        );
    }

    /// Like [`for_each_place`](Self::for_each_place), with the first of some neighbours that have the same taps.
    #[inline(always)]
    fn for_each_span<T>(
        &self,
        first: usize,
        mut rows: &mut [T],
        len: usize,
        mut body: impl FnMut(&Place, &mut [T]),
    ) {
        let windows @ [planes, height, width] = &self.windows;
        let (mut line, mut start) = (first / width.output, first % width.output);
        while !rows.is_empty() {
            let (plane, y) = (line / height.output, line % height.output);
            let (image, z) = (plane / planes.output, plane % planes.output);
            let mut place =
                Place { windows, image, at: [z, y, 0], taps: [planes.taps(z), height.taps(y), 0..0] };
            let end = width.output.min(start + rows.len().div_ceil(len));
            while start < end {
                (place.at[2], place.taps[2]) = (start, width.taps(start));
                let count = 1 + (start + 1..end).take_while(|&x| width.taps(x) == place.taps[2]).count();
                let (these, rest) = rows.split_at_mut(rows.len().min(count * len));
                body(&place, these);
                (rows, start) = (rest, start + count);
            }
            (line, start) = (line + 1, 0);
        }
    }

    /// Fills `to` with the rows from `first` on, each padded to `stride` bytes.
    fn copy(&self, isa: Isa, group: usize, first: usize, to: &mut [u8], stride: usize) {
        let patches = self;
        isa.dispatch(kernel!(|s,
                              patches: &'a Patches<'a>,
                              group: usize,
                              first: usize,
                              to: &'a mut [u8],
                              stride: usize| {
            patches.for_each_piece(
                (group, first),
                (to, stride),
                // SAFETY: the pieces were checked, and `rounds` comes with leave to round.
                #[inline(always)]
                |pieces| unsafe {
                    let source = patches.bytes.as_ptr();
                    if patches.rounds { pieces.round(s, source) } else { pieces.copy(source) }
                },
            );
        }));
    }

    /// Pads the rows, and has `fill` copy the rest, which it has checked to lie within the input and `to`.
    #[inline(always)]
    fn for_each_piece(
        &self,
        (group, first): (usize, usize),
        (to, stride): (&mut [u8], usize),
        fill: impl Fn(Pieces),
    ) {
        let (len, row_len, pixel_len) = (self.group_len, self.row_len(), self.groups * self.group_len);
        let input_len = self.bytes.len() / if self.rounds { 2 } else { 1 };
        assert!(row_len <= stride && to.len().is_multiple_of(stride));
        if [row_len, pixel_len] == [stride; 2] && self.windows.iter().all(Window::is_identity) {
            assert!(first * stride + to.len() <= input_len);
            return fill(Pieces {
                from: [first * stride, 0],
                to: (to.as_mut_ptr(), 0),
                len: to.len(),
                count: 1,
            });
        }
        let step = self.windows[2].dilation * pixel_len;
        let next = self.windows[2].stride.wrapping_mul(pixel_len);
        self.for_each_span(
            first,
            to,
            stride,
            #[inline(always)]
            |place, rows| {
                if place.taps.iter().fold(len, |len, taps| len * taps.len()) < row_len.max(stride) {
                    rows.fill(self.padding);
                }
                let (rows, count) = (rows.as_mut_ptr(), rows.len() / stride);
                place.for_each_line(
                    #[inline(always)]
                    |tap, pixel, taps| {
                        let (pieces, piece_len) = if step == len { (1, taps * len) } else { (taps, len) };
                        for piece in 0..pieces {
                            let (from, within) =
                                (pixel * pixel_len + group * len + piece * step, (tap + piece) * len);
                            assert!(
                                from + (count - 1) * next + piece_len <= input_len
                                    && within + piece_len <= stride
                            );
                            fill(Pieces {
                                from: [from, next],
                                to: (rows.wrapping_add(within), stride),
                                len: piece_len,
                                count,
                            });
                        }
                    },
                );
            },
        );
    }
}
