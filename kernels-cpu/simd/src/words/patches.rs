//! What lies under the windows of a convolution, whatever the type of its values.

use std::ops::Range;

use super::{Block, Rows};
use crate::Window;
use crate::conv::MAX_AXES;
use crate::pool::with_scratch;

/// The left-hand rows of a product, one for each output pixel.
pub(crate) struct Patches<'a> {
    /// Of shape `[batch, ..., groups, group_len]`.
    pub(crate) bytes: &'a [u8],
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
    /// The bytes in a row.
    pub(crate) fn row_len(&self) -> usize {
        self.windows.iter().fold(self.group_len, |len, window| len * window.kernel)
    }

    /// Whether the input holds rows of `len` bytes as they are.
    fn are_in_place(&self, len: usize) -> bool {
        self.group_len == len && self.windows.iter().all(Window::is_identity)
    }

    /// The rows from `first` on, each padded to `len` bytes: in place, or else as many as fill `spare`.
    pub(crate) fn rows<'s>(
        &'s self,
        group: usize,
        first: usize,
        spare: &'s mut [u8],
        len: usize,
    ) -> Rows<'s> {
        if self.are_in_place(len) {
            let stride = self.groups * len;
            return Rows { bytes: &self.bytes[first * stride + group * len..], stride };
        }
        self.copy(group, first, spare, len);
        Rows { bytes: spare, stride: len }
    }

    /// Calls `body` with the rows of a block, each padded to `len` bytes.
    pub(crate) fn with_rows(&self, block: &Block, len: usize, body: impl FnOnce(Rows)) {
        with_scratch(
            if self.are_in_place(len) { 0 } else { block.rows.len() * len },
            |spare: &mut [u8]| {
                body(self.rows(block.group, block.rows.start, spare, len));
            },
        );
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
    fn copy(&self, group: usize, first: usize, to: &mut [u8], stride: usize) {
        let (len, row_len, pixel_len) = (self.group_len, self.row_len(), self.groups * self.group_len);
        let step = self.windows[2].dilation * pixel_len;
        let next = self.windows[2].stride.wrapping_mul(pixel_len);
        self.for_each_span(first, to, stride, |place, rows| {
            if place.taps.iter().fold(len, |len, taps| len * taps.len()) < row_len.max(stride) {
                rows.fill(self.padding);
            }
            place.for_each_line(|tap, pixel, count| {
                let (pieces, piece_len) = if step == len { (1, count * len) } else { (count, len) };
                for piece in 0..pieces {
                    let from = &self.bytes[pixel * pixel_len + group * len + piece * step..];
                    for (index, row) in rows.chunks_mut(stride).enumerate() {
                        copy_short(
                            &from[index * next..][..piece_len],
                            &mut row[(tap + piece) * len..][..piece_len],
                        );
                    }
                }
            });
        });
    }
}

/// Spares a few bytes the call of `memcpy`, which would take longer than the copy.
#[inline(always)]
fn copy_short(from: &[u8], to: &mut [u8]) {
    #[inline(always)]
    fn both_ends<const N: usize>(from: &[u8], to: &mut [u8]) {
        let last = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..][..N].copy_from_slice(&from[last..][..N]);
    }
    match from.len() {
        8..16 => both_ends::<8>(from, to),
        16..=32 => both_ends::<16>(from, to),
        _ => to.copy_from_slice(from),
    }
}
