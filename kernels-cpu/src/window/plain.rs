//! Windows over channels-first images with any number of axes, for what the tuned kernels do not cover.

use std::ops::Range;

use sardonyx_simd::Window;

use crate::prelude::*;

/// Which inputs each output reads. A *plane* is one channel of one image, and a *row* runs along its last axis.
pub(super) struct Taps<'a> {
    windows: &'a [Window],
    is_transposed: bool,
    /// The positions in a plane of the input.
    pub(super) inputs: usize,
    /// The taps in a window.
    pub(super) count: usize,
    /// The rows in a plane of the output.
    rows: usize,
}

impl<'a> Taps<'a> {
    pub(super) fn new(windows: &'a [Window], is_transposed: bool) -> Self {
        let inputs = windows.iter().map(|window| window.input).product();
        let count = windows.iter().fold(1, |count: usize, window| count.saturating_mul(window.kernel));
        let rows = windows.iter().rev().skip(1).map(|window| window.output).product();
        Self { windows, is_transposed, inputs, count, rows }
    }

    /// Calls `body(plane, row, elements)` for each row of `output`, each of which reads `depth` planes.
    pub(super) fn for_each_row<T: Send>(
        &self,
        cpu: &Cpu,
        output: &mut [T],
        depth: usize,
        body: impl Fn(usize, usize, &mut [T]) + Sync,
    ) {
        let row_len = self.windows[self.windows.len() - 1].output;
        cpu.pool.for_each_rows(
            output,
            row_len,
            self.count.saturating_mul(4 * row_len * depth),
            |first, rows| {
                for (row, elements) in (first..).zip(rows.chunks_exact_mut(row_len)) {
                    body(row / self.rows, row % self.rows, elements);
                }
            },
        );
    }

    /// Calls `body(column, source, tap)` for each tap of a row that falls on the input, in each window's own order.
    pub(super) fn visit(&self, row: usize, body: &mut impl FnMut(usize, usize, usize)) {
        self.descend(0, row, self.rows, [0, 0], body);
    }

    /// Goes on from `axis` with a row among `rows`, and the source and the tap along the axes before.
    fn descend(
        &self,
        axis: usize,
        row: usize,
        rows: usize,
        [source, tap]: [usize; 2],
        body: &mut impl FnMut(usize, usize, usize),
    ) {
        let window = &self.windows[axis];
        // Only a pooling can have so many taps, and it does not number them.
        let (source, first_tap) = (source * window.input, tap.wrapping_mul(window.kernel));
        let reads = |at: usize| {
            let read =
                move |tap| Some((source + self.position(window, at, tap)?, first_tap.wrapping_add(tap)));
            self.taps(window, at).filter_map(read)
        };
        if axis + 1 == self.windows.len() {
            for column in 0..window.output {
                reads(column).for_each(|(source, tap)| body(column, source, tap));
            }
        } else {
            let rows = rows / window.output;
            reads(row / rows).for_each(|read| self.descend(axis + 1, row % rows, rows, read.into(), body));
        }
    }

    /// How many taps fall on the input for an output of a plane, unless the windows are transposed.
    pub(super) fn count_at(&self, mut output: usize) -> f64 {
        let along = |window: &Window| {
            let at = output % window.output;
            output /= window.output;
            self.taps(window, at).len() as f64
        };
        self.windows.iter().rev().map(along).product()
    }

    /// The taps that may fall on the input. A pooling's window can be far larger than that.
    fn taps(&self, window: &Window, at: usize) -> Range<usize> {
        let before = |edge: usize| {
            edge.saturating_sub(at * window.stride).div_ceil(window.dilation).min(window.kernel)
        };
        if self.is_transposed {
            0..window.kernel
        } else {
            before(window.pad_before)..before(window.pad_before + window.input)
        }
    }

    /// The input that output `at` reads through a tap.
    #[inline]
    fn position(&self, window: &Window, at: usize, tap: usize) -> Option<usize> {
        let position = if self.is_transposed {
            let distance = (at + window.pad_before).checked_sub(tap * window.dilation)?;
            distance.is_multiple_of(window.stride).then_some(distance / window.stride)?
        } else {
            (at * window.stride + tap * window.dilation).checked_sub(window.pad_before)?
        };
        (position < window.input).then_some(position)
    }
}
