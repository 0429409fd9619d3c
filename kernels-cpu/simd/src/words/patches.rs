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
            let (these, rest) = rows.split_at_mut(rows.len().min((width.output - start) * len));
            for (x, row) in (start..).zip(these.chunks_mut(len)) {
                (place.at[2], place.taps[2]) = (x, width.taps(x));
                body(&place, row);
            }
            (rows, line, start) = (rest, line + 1, 0);
        }
    }

    /// Fills `to` with the rows from `first` on, each padded to `stride` bytes.
    fn copy(&self, group: usize, first: usize, to: &mut [u8], stride: usize) {
        let (len, row_len, pixel_len) = (self.group_len, self.row_len(), self.groups * self.group_len);
        let step = self.windows[2].dilation * pixel_len;
        self.for_each_place(first, to, stride, |place, to| {
            let is_clipped = place.taps.iter().fold(len, |len, taps| len * taps.len()) < row_len;
            if is_clipped || row_len < stride {
                to[if is_clipped { 0 } else { row_len }..].fill(self.padding);
            }
            place.for_each_line(|tap, pixel, count| {
                let (from, to) = (&self.bytes[pixel * pixel_len + group * len..], &mut to[tap * len..]);
                if step == len {
                    return to[..count * len].copy_from_slice(&from[..count * len]);
                }
                (0..count).for_each(|i| to[i * len..][..len].copy_from_slice(&from[i * step..][..len]));
            });
        });
    }
}
