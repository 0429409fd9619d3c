//! The output of a product as its tasks see it: raw rows, and what to apply to them.

use std::ops::Range;

use super::Output;
use super::microkernel::Strided;
use super::prefetch::starts_line;
use crate::Isa;
use crate::epilogue::{self, Activation, Epilogue};
use crate::simd::{Kernel, Simd};

/// Gives the offset of a row in the output, and how many rows from it on are evenly spaced.
pub(crate) type Lines<'a> = &'a (dyn Fn(usize) -> (usize, usize) + Sync);

/// An [`Output`], or a window into one, that several threads write.
#[derive(Clone, Copy)]
pub(crate) struct Sink<'a> {
    /// The whole output; offsets are counted from its start.
    pub(crate) values: Strided,
    /// From the window's first column on.
    pub(crate) bias: Strided,
    pub(crate) residual: Strided,
    pub(crate) activation: Activation,
    rest: Epilogue<'a>,
    first_column: usize,
    offset: usize,
    lines: Option<Lines<'a>>,
}

// SAFETY: the pointers come from borrows that last for `'a`, and writing through them is unsafe.
unsafe impl Sync for Sink<'_> {}

impl<'a> Sink<'a> {
    /// How many values to give [`finish`](Self::finish) at once: enough to repay its calls, yet all still hot.
    pub(crate) const FINISH_VALUES: usize = 1024;

    /// Panics unless `output` can take `rows` rows of `columns`.
    pub(crate) fn new(output: Output<'a>, rows: usize, columns: usize) -> Self {
        output.check(rows, columns);
        let split = output.epilogue.split();
        let rows_of = |values: Option<&[f32]>, stride| {
            values.map_or(Strided::NONE, |values| Strided { start: values.as_ptr(), stride })
        };
        Self {
            values: Strided { start: output.values.as_mut_ptr(), stride: output.row_stride },
            bias: rows_of(output.bias, 0),
            residual: rows_of(split.residual, output.row_stride),
            activation: split.activation,
            rest: split.rest,
            first_column: 0,
            offset: 0,
            lines: None,
        }
    }

    /// The part from `(row, column)` on.
    pub(crate) fn window(&self, row: usize, column: usize) -> Self {
        Self {
            bias: self.bias.at(0, column),
            first_column: self.first_column + column,
            offset: self.offset + row * self.values.stride + column,
            ..*self
        }
    }

    /// The same output, with the work of [`finish`](Self::finish) left to the caller.
    pub(crate) fn unfinished(&self) -> Self {
        Self { rest: Epilogue::NONE, ..*self }
    }

    /// Takes every `step`th row.
    pub(crate) fn spread(&self, step: usize) -> Self {
        let spread = |rows: Strided| Strided { stride: rows.stride.saturating_mul(step), ..rows };
        Self { values: spread(self.values), residual: spread(self.residual), ..*self }
    }

    /// Takes every `step`th row within lines that lie where `lines` says.
    pub(crate) fn scattered(&self, step: usize, lines: Lines<'a>) -> Self {
        Self { lines: Some(lines), ..self.spread(step) }
    }

    /// The offset of `row`, and how many rows from it on are `values.stride` apart.
    #[inline]
    pub(crate) fn line(&self, row: usize) -> (usize, usize) {
        let (offset, rows) =
            self.lines.map_or_else(|| (row * self.values.stride, usize::MAX), |lines| lines(row));
        (self.offset + offset, rows)
    }

    /// Prefetches some vectors of a row, and of its residual. The rows must be evenly spaced.
    #[inline(always)]
    pub(crate) fn request<S: Simd, const VECTORS: usize>(&self, s: S, row: usize, column: usize) {
        for vector in (0..VECTORS).filter(|&vector| starts_line::<S>(vector)) {
            let at = self.offset + row * self.values.stride + column + vector * S::LANES;
            s.prefetch_to_write(self.values.start.wrapping_add(at).cast());
            if !self.residual.start.is_null() {
                s.prefetch(self.residual.start.wrapping_add(at).cast());
            }
        }
    }

    /// Adds the bias and the residual to `sum`, activates it, and writes up to `count` lanes to the row at `offset`.
    ///
    /// # Safety
    /// These values lie within the output, and no other thread uses them.
    #[inline(always)]
    pub(crate) unsafe fn store<S: Simd>(
        &self,
        s: S,
        mut sum: S::F32,
        offset: usize,
        column: usize,
        count: usize,
    ) {
        // SAFETY: the caller vouches for the values, and `new` checked the operands.
        unsafe {
            if !self.bias.start.is_null() {
                sum = s.add(sum, s.load_up_to(self.bias.start.add(column), count));
            }
            if !self.residual.start.is_null() {
                sum = s.add(sum, s.load_up_to(self.residual.start.add(offset + column), count));
            }
            sum = self.activation.of(s, sum);
            s.store_up_to(self.values.start.add(offset + column).cast_mut(), sum, count);
        }
    }

    /// Like [`store`](Self::store), for `N` vectors side by side.
    ///
    /// # Safety
    /// The `count` values from `column` on lie within the output, and no other thread uses them.
    #[inline(always)]
    pub(crate) unsafe fn store_row<S: Simd, const N: usize>(
        &self,
        s: S,
        sums: [S::F32; N],
        offset: usize,
        column: usize,
        count: usize,
    ) {
        // SAFETY: the caller vouches for the values, and `new` checked the operands.
        unsafe {
            if count < N * S::LANES {
                for (at, sum) in (0..count).step_by(S::LANES).zip(sums) {
                    self.store(s, sum, offset, column + at, count - at);
                }
                return;
            }
            let mut sums = [sums];
            for (term, at) in [(self.bias, column), (self.residual, offset + column)] {
                if !term.start.is_null() {
                    for (v, sum) in sums[0].iter_mut().enumerate() {
                        *sum = s.add(*sum, s.load(term.start.add(at + v * S::LANES)));
                    }
                }
            }
            self.activation.apply(s, &mut sums);
            for (v, &sum) in sums[0].iter().enumerate() {
                s.store(self.values.start.add(offset + column + v * S::LANES).cast_mut(), sum);
            }
        }
    }

    /// Applies the stages that follow the residual and the activation to `rows` rows, the first at `offset`.
    ///
    /// # Safety
    /// These rows and columns lie within the output, and no other thread uses them.
    #[inline]
    pub(crate) unsafe fn finish(&self, isa: Isa, offset: usize, rows: usize, columns: Range<usize>) {
        struct Finish<'a>(&'a Sink<'a>, epilogue::Tile);
        impl Kernel for Finish<'_> {
            type Output = ();
            #[inline(always)]
            fn run<S: Simd>(self, s: S) {
                // SAFETY: the caller of `finish` vouches for the tile, and `new` checked the operands.
                unsafe { self.0.rest.apply_to_tile(s, self.0.values.start.cast_mut(), self.1) };
            }
        }
        if !self.rest.is_empty() {
            let tile = epilogue::Tile {
                offset: offset + columns.start,
                first_column: self.first_column + columns.start,
                rows,
                columns: columns.len(),
                row_stride: self.values.stride,
            };
            isa.dispatch(Finish(self, tile));
        }
    }
}
