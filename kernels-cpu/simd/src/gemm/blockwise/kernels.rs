//! Decoding of blockwise weights.
//!
//! A value is cut out of its half of a word by a mask alone, which leaves it multiplied by a power of two. The
//! other factor of its product is divided by that instead.

use std::ops::Range;

use super::Blockwise;
use crate::Isa;
use crate::gemm::Matrix;
use crate::gemm::panels::Panels;
use crate::gemm::prefetch::starts_line;
use crate::gemm::sink::Sink;
use crate::simd::{Simd, kernel};

/// The vectors of columns that one row is multiplied by at once. Each takes two registers.
pub(super) const VECTORS: usize = 6;

/// Calls a method with the bits of a value as a constant.
macro_rules! with_bits {
    ($matrix:ident.$method:ident $arguments:tt) => {
        match $matrix.bits {
            2 => $matrix.$method::<S, 2> $arguments,
            4 => $matrix.$method::<S, 4> $arguments,
            _ => $matrix.$method::<S, 8> $arguments,
        }
    };
}

/// The value at bit `shift` of the low half of `word`, times `2^shift`.
#[inline(always)]
fn field<S: Simd, const BITS: usize>(s: S, word: S::I32, shift: usize) -> S::F32 {
    s.to_f32(s.and(word, s.splat_i32(((1 << BITS) - 1) << shift)))
}

/// `2^-shift`.
#[inline(always)]
fn unshift(shift: usize) -> f32 {
    f32::from_bits((127 - shift as u32) << 23)
}

/// One vector of columns of a matrix whose panels are all whole.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    pub(super) words: *const f32,
    scales: *const u8,
    zero_points: *const u8,
}

impl Blockwise<'_> {
    /// The values that [`prepare`](Self::prepare) makes of a row.
    pub(super) fn prepared_len(&self) -> usize {
        self.scales.rows * (self.block_len + 1)
    }

    /// Writes a row of `a` divided as the fields need it, padded to whole blocks, and then the sum of each block.
    pub(super) fn prepare(&self, isa: Isa, a: Matrix, row: usize, to: &mut [f32]) {
        let (block_len, bits) = (self.block_len, self.bits);
        let (values, sums) = to.split_at_mut(self.scales.rows * block_len);
        let (used, padding) = values.split_at_mut(a.layout.columns);
        if a.layout.column_stride == 1 && !used.is_empty() {
            used.copy_from_slice(&a.values[a.layout.index(row, 0)..][..used.len()]);
        } else {
            used.iter_mut().enumerate().for_each(|(k, to)| *to = a.values[a.layout.index(row, k)]);
        }
        padding.fill(0.0);
        isa.dispatch(kernel!(|s,
                              values: &'a mut [f32],
                              sums: &'a mut [f32],
                              block_len: usize,
                              bits: usize| {
            let factors: [f32; 16] = std::array::from_fn(|k| unshift(k * bits % 16));
            for (block, total) in values.chunks_exact_mut(block_len).zip(sums) {
                let mut sum = s.zero();
                for (i, vector) in block.chunks_exact_mut(S::LANES).enumerate() {
                    let x = s.read(vector);
                    sum = s.add(sum, x);
                    s.write(vector, s.mul(x, s.read(&factors[i * S::LANES % 16..])));
                }
                *total = s.reduce_sum(sum);
            }
        }));
    }

    /// Multiplies `rows` prepared rows by `columns`.
    ///
    /// # Safety
    /// The columns start at a whole vector and lie within the matrix and the sink, which has the rows. No other
    /// thread uses them.
    pub(super) unsafe fn multiply(
        &self,
        isa: Isa,
        prepared: &[f32],
        rows: usize,
        columns: Range<usize>,
        sink: &Sink,
    ) {
        let (matrix, width, len) = (self, VECTORS * isa.lanes(), self.prepared_len());
        for first in columns.clone().step_by(width) {
            for row in 0..rows {
                let (a, columns) = (&prepared[row * len..][..len], first..columns.end.min(first + width));
                isa.dispatch(kernel!(|s,
                                      matrix: &'a Blockwise<'a>,
                                      a: &'a [f32],
                                      row: usize,
                                      columns: Range<usize>,
                                      sink: &'a Sink<'a>| {
                    let sums = with_bits!(matrix.strip(s, a, columns.start));
                    for (v, &sum) in sums[..columns.len().div_ceil(S::LANES)].iter().enumerate() {
                        let column = columns.start + v * S::LANES;
                        // SAFETY: the caller of `multiply` vouches for the row and the columns.
                        unsafe { sink.store(s, sum, sink.line(row).0, column, columns.end - column) };
                    }
                }));
            }
        }
        // SAFETY: these were just written.
        unsafe { sink.finish(isa, sink.line(0).0, rows, columns) };
    }

    /// Writes the weights from `(row, column)` on to `target`.
    ///
    /// # Safety
    /// `row` is a multiple of 16 and `column` starts a panel. The matrix has as many rows and columns from there
    /// as `target`, which is in `F32`, and which no other thread uses.
    pub(crate) unsafe fn expand(&self, isa: Isa, [row, column]: [usize; 2], target: Panels) {
        let matrix = self;
        isa.dispatch(kernel!(|s,
                              matrix: &'a Blockwise<'a>,
                              row: usize,
                              column: usize,
                              target: Panels<'a>| {
            for within in (0..target.columns).step_by(S::LANES) {
                let (from, to) = (matrix.columns(column + within), target.locate(0, within));
                // SAFETY: the caller of `expand` vouches for both sides.
                unsafe { with_bits!(matrix.expand_vector(s, from, row..row + target.rows, to)) };
            }
        }));
    }

    #[inline(always)]
    pub(super) fn columns(&self, first: usize) -> Columns {
        Columns {
            words: self.words.locate(0, first).0.cast(),
            scales: self.scales.locate(0, first).0,
            zero_points: self.zero_points.map_or(std::ptr::null(), |panels| panels.locate(0, first).0),
        }
    }

    /// Asks for these rows of words, and the scales of a block, `distance` columns on, which is whole panels.
    #[inline(always)]
    pub(super) fn prefetch<S: Simd>(
        &self,
        s: S,
        columns: Columns,
        distance: usize,
        rows: Range<usize>,
        block: usize,
    ) {
        let width = self.words.width;
        for row in rows {
            s.prefetch_far(columns.words.wrapping_add(distance * self.words.rows + row * width).cast());
        }
        s.prefetch_far(
            columns
                .scales
                .wrapping_add((distance * self.scales.rows + block * width) * self.scales.format.size()),
        );
    }

    /// The scales and zero points of a block, which must exist.
    #[inline(always)]
    pub(super) unsafe fn block<S: Simd, const BITS: usize>(
        &self,
        s: S,
        columns: Columns,
        block: usize,
    ) -> [S::F32; 2] {
        let (at, scales) = (block * self.words.width, self.scales.format);
        // SAFETY: the caller vouches for the block.
        unsafe {
            let zero_points = match self.zero_points {
                Some(Panels { format, .. }) => format.load(s, columns.zero_points.add(at * format.size())),
                None => s.splat((1 << (BITS - 1)) as f32),
            };
            [scales.load(s, columns.scales.add(at * scales.size())), zero_points]
        }
    }

    /// The products of a prepared row and the vectors from column `first` on. The last one repeats at the end.
    #[inline(always)]
    fn strip<S: Simd, const BITS: usize>(&self, s: S, a: &[f32], first: usize) -> [S::F32; VECTORS] {
        let (values, block_sums) = a.split_at(self.scales.rows * self.block_len);
        let mut columns = [self.columns(0); VECTORS];
        for (v, columns) in columns.iter_mut().enumerate() {
            *columns = self.columns((first + v * S::LANES).min(self.words.columns - S::LANES));
        }
        let (mut totals, mut at) = ([s.zero(); VECTORS], 0);
        let ahead = (VECTORS * S::LANES).next_multiple_of(self.words.width);
        for (block, (values, &block_sum)) in values.chunks_exact(self.block_len).zip(block_sums).enumerate() {
            let mut sums = [s.zero(); VECTORS];
            for values in values.chunks_exact(32 / BITS) {
                let mut words = [s.splat_i32(0); VECTORS];
                for v in 0..VECTORS {
                    // SAFETY: the matrix has a row of words for these values.
                    words[v] = s.bits(unsafe { s.load(columns[v].words.add(at)) });
                    // Each weight is used once, so the row waits for memory unless it asks for the next strip.
                    if starts_line::<S>(v) {
                        s.prefetch_far(columns[v].words.wrapping_add(at + ahead * self.words.rows).cast());
                    }
                }
                for half in 0..2 {
                    for k in 0..16 / BITS {
                        let a = s.splat(values[half * 16 / BITS + k]);
                        for v in 0..VECTORS {
                            sums[v] = s.mul_add(a, field::<S, BITS>(s, words[v], k * BITS), sums[v]);
                        }
                    }
                    for word in &mut words {
                        *word = s.shift_right(*word, 16);
                    }
                }
                at += self.words.width;
            }
            for v in 0..VECTORS {
                if starts_line::<S>(v) {
                    self.prefetch(s, columns[v], ahead, 0..0, block);
                }
                // SAFETY: the row has as many blocks as the matrix.
                let [scale, zero_point] = unsafe { self.block::<S, BITS>(s, columns[v], block) };
                totals[v] =
                    s.mul_add(s.neg_mul_add(zero_point, s.splat(block_sum), sums[v]), scale, totals[v]);
            }
        }
        totals
    }

    /// Writes `rows`, which must exist and start at a word, from `to` on, `stride` bytes apart.
    #[inline(always)]
    unsafe fn expand_vector<S: Simd, const BITS: usize>(
        &self,
        s: S,
        from: Columns,
        rows: Range<usize>,
        (mut to, stride): (*mut u8, usize),
    ) {
        for row in rows.clone().step_by(32 / BITS) {
            // SAFETY: the caller vouches for the rows on both sides.
            unsafe {
                let [scale, zero_point] =
                    self.block::<S, BITS>(s, from, row >> self.block_len.trailing_zeros());
                let low = s.bits(s.load(from.words.add(row / (32 / BITS) * self.words.width)));
                let halves = [low, s.shift_right(low, 16)];
                for k in 0..32 / BITS {
                    if row + k < rows.end {
                        let shift = k * BITS % 16;
                        let value = field::<S, BITS>(s, halves[k * BITS / 16], shift);
                        let centred = s.mul_add(value, s.splat(unshift(shift)), s.neg(zero_point));
                        s.store(to.cast(), s.mul(centred, scale));
                        to = to.wrapping_add(stride);
                    }
                }
            }
        }
    }
}
