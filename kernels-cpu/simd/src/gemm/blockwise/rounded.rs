//! Products of 4-bit weights with activations that are rounded to bytes, each group with its own scale.

use std::ops::Range;

use super::{Blockwise, BlockwiseMatrix};
use crate::gemm::Output;
use crate::gemm::plan::{MIN_TASK_COST, share_in_units};
use crate::gemm::sink::Sink;
use crate::pool::with_scratch;
use crate::simd::{Kernel, Simd, kernel};
use crate::{Cpu, Isa};

/// The activations that share a scale. Their products with nibbles cannot overflow [`Simd::dot_nibbles`].
const GROUP: usize = 32;
/// The words of weights that a group meets in each column.
const WORDS: usize = GROUP / 8;
/// The vectors of columns that a task takes at once.
const STRIP: usize = 4;
const TILE_ROWS: usize = 4;
/// The zero point of weights that have none.
const MIDDLE: f32 = 8.0;

/// Rounded activations, as words: for each word of weights those that meet its low and its high nibbles, then the
/// scale, and then what a zero point of [`MIDDLE`] adds to the sum.
type Group = [f32; 2 * WORDS + 2];

impl BlockwiseMatrix {
    /// Whether [`rounded_gemm`] takes this matrix, and is the faster product on this instruction set.
    pub fn suits_rounding(&self, isa: Isa) -> bool {
        let has_products = isa.dispatch(kernel!(|s| -> bool { S::HAS_NIBBLE_DOT || s.byte_dot().is_some() }));
        has_products && self.bits == 4 && self.block_len >= GROUP && self.rows() > 0
    }
}

/// Like [`blockwise_gemm`](super::blockwise_gemm), after rounding each 32 values of the rows of `a` to 255 levels.
///
/// # Panics
/// If the sizes do not agree, or `b` does not have 4 bits in blocks of at least 32, packed for this instruction set.
pub fn rounded_gemm(cpu: &Cpu, a: &[f32], b: &BlockwiseMatrix, output: Output) {
    let [depth, columns] = b.shape;
    assert!(b.bits == 4 && b.block_len >= GROUP, "{} bits in blocks of {}", b.bits, b.block_len);
    assert!(depth > 0 && a.len().is_multiple_of(depth), "{} values are not rows of {depth}", a.len());
    let (rows, groups, isa) = (a.len() / depth, depth.div_ceil(GROUP), cpu.isa);
    let (sink, b) = (&Sink::new(output, rows, columns), &b.parts(isa));
    if rows == 0 || columns == 0 {
        return;
    }
    with_scratch(rows * groups, |rounded: &mut [Group]| {
        cpu.pool.for_each_rows(rounded, groups, depth, |first, rounded| {
            for (a, groups) in a[first * depth..].chunks_exact(depth).zip(rounded.chunks_exact_mut(groups)) {
                isa.dispatch(kernel!(|s, a: &'a [f32], groups: &'a mut [Group]| { round_row(s, a, groups) }));
            }
        });
        let (width, rounded) = (STRIP * isa.lanes(), &*rounded);
        let block_rows =
            (cpu.caches.l2 / 2 / (groups * size_of::<Group>())).max(1).next_multiple_of(TILE_ROWS);
        let (strips, row_blocks) = (columns.div_ceil(width), rows.div_ceil(block_rows));
        let cost = (rows.min(block_rows) + 3) * groups * strips * STRIP * 16;
        let most = cpu.pool.threads() * if rows < TILE_ROWS { 1 } else { 4 };
        let column_blocks = (cost / MIN_TASK_COST).clamp(1, strips.min(most));
        cpu.pool.run(row_blocks * column_blocks, &|task| {
            let rows = share_in_units(rows, TILE_ROWS, row_blocks, task / column_blocks);
            let columns = share_in_units(columns, width, column_blocks, task % column_blocks);
            for first in columns.clone().step_by(width) {
                let columns = first..columns.end.min(first + width);
                let strip = Strip { b, rounded, groups, rows: rows.clone(), columns: columns.clone(), sink };
                isa.dispatch(kernel!(|s, strip: Strip<'a>| {
                    if s.byte_dot().is_some() {
                        s.call(Dotted::<true>(strip))
                    } else {
                        s.call(Dotted::<false>(strip))
                    }
                }));
                // SAFETY: these were just written, and belong to this task.
                unsafe { sink.finish(isa, sink.line(rows.start).0, rows.len(), columns) };
            }
        });
    });
}

/// A NaN or an infinity makes the last word of its group a NaN.
#[inline(always)]
fn round_row<S: Simd>(s: S, row: &[f32], groups: &mut [Group]) {
    let (whole, rest) = row.as_chunks::<GROUP>();
    let mut last = [0.0; GROUP];
    last[..rest.len()].copy_from_slice(rest);
    for (index, group) in groups.iter_mut().enumerate() {
        let values = whole.get(index).unwrap_or(&last);
        let mut largest = s.zero();
        for vector in values.chunks_exact(S::LANES) {
            largest = s.max(largest, s.abs(s.read(vector)));
        }
        let scale = (s.reduce_max(largest) * (1.0 / 127.0)).max(f32::MIN_POSITIVE);
        let (factor, mut sum, mut bytes) = (s.splat(scale.recip()), s.zero(), [0; GROUP]);
        for (vector, bytes) in values.chunks_exact(S::LANES).zip(bytes.chunks_exact_mut(S::LANES)) {
            let levels = s.round(s.mul(s.read(vector), factor));
            sum = s.add(sum, levels);
            // SAFETY: `bytes` has one for each lane.
            unsafe { s.store_low_bytes(bytes.as_mut_ptr(), s.to_i32(levels)) };
        }
        let words: &mut [u8] = bytemuck::cast_slice_mut(&mut group[..2 * WORDS]);
        for k in 0..GROUP {
            words[k] = bytes[k / 8 * 8 + k % 4 * 2 + k / 4 % 2];
        }
        group[2 * WORDS..].copy_from_slice(&[scale, -MIDDLE * scale * s.reduce_sum(sum)]);
    }
}

/// Rows and at most [`STRIP`] vectors of columns, which lie within the sink and which no other thread uses.
struct Strip<'a> {
    b: &'a Blockwise<'a>,
    rounded: &'a [Group],
    /// In a row.
    groups: usize,
    rows: Range<usize>,
    columns: Range<usize>,
    sink: &'a Sink<'a>,
}

/// `DOT` is set only where [`Simd::byte_dot`] said so.
struct Dotted<'a, const DOT: bool>(Strip<'a>);

impl<const DOT: bool> Kernel for Dotted<'_, DOT> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Strip { ref rows, ref columns, .. } = self.0;
        let tiled = rows.start..rows.end - rows.len() % TILE_ROWS;
        for row in tiled.clone().step_by(TILE_ROWS) {
            if const { S::REGISTERS >= 32 } {
                self.tile::<S, TILE_ROWS, STRIP>(s, row, columns.start);
            } else {
                for first in columns.clone().step_by(2 * S::LANES) {
                    self.tile::<S, TILE_ROWS, 2>(s, row, first);
                }
            }
        }
        for row in tiled.end..rows.end {
            self.tile::<S, 1, STRIP>(s, row, columns.start);
        }
    }
}

impl<const DOT: bool> Dotted<'_, DOT> {
    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(&self, s: S, row: usize, first: usize) {
        let Strip { b, rounded, groups, sink, .. } = self.0;
        let a = rounded[row * groups..][..ROWS * groups].as_ptr();
        // The last vector repeats at the end of the matrix.
        let mut columns = [b.columns(0); VECTORS];
        for (v, columns) in columns.iter_mut().enumerate() {
            *columns = b.columns((first + v * S::LANES).min(b.words.columns - S::LANES));
        }
        let width = S::LANES * crate::gemm::microkernel::panel_vectors(S::REGISTERS);
        let (nibbles, block_shift) = (s.splat_i32(0x0f0f_0f0f), (b.block_len / GROUP).trailing_zeros());
        let mut totals = [[s.zero(); VECTORS]; ROWS];
        for group in 0..groups {
            // SAFETY: `a` has `ROWS` rows of `groups`, the matrix has words and a block for each, and `DOT` is as stated.
            unsafe {
                let activations =
                    |row: usize, word: usize| *a.add(row * groups + group).cast::<f32>().add(word);
                let mut sums = [[s.splat_i32(0); VECTORS]; ROWS];
                for word in 0..WORDS {
                    let at = (group * WORDS + word) * width;
                    for half in 0..2 {
                        let mut weights = [nibbles; VECTORS];
                        for v in 0..VECTORS {
                            let both = s.bits(s.load(columns[v].words.add(at)));
                            weights[v] = s.and(s.shift_right(both, 4 * half as i32), nibbles);
                        }
                        for (row, sums) in sums.iter_mut().enumerate() {
                            let a = s.bits(s.splat(activations(row, 2 * word + half)));
                            for (sum, &weights) in sums.iter_mut().zip(&weights) {
                                *sum = if DOT {
                                    s.dot_bytes(*sum, weights, a)
                                } else {
                                    s.dot_nibbles(*sum, weights, a)
                                };
                            }
                        }
                    }
                }
                let block = group >> block_shift;
                for v in 0..VECTORS {
                    // One row uses each weight once, so it waits for memory unless it asks for the next strip.
                    if ROWS == 1 && (v * S::LANES).is_multiple_of(16) {
                        b.prefetch(
                            s,
                            columns[v],
                            STRIP * S::LANES,
                            group * WORDS..(group + 1) * WORDS,
                            block,
                        );
                    }
                    let [scale, zero_point] = b.block::<S, 4>(s, columns[v], block);
                    let excess = s.mul_add(zero_point, s.splat(1.0 / MIDDLE), s.splat(-1.0));
                    for row in 0..ROWS {
                        let sum = s.to_f32(if DOT { sums[row][v] } else { s.finish_nibbles(sums[row][v]) });
                        let offset = s.splat(activations(row, 2 * WORDS + 1));
                        let mut centred = s.mul_add(sum, s.splat(activations(row, 2 * WORDS)), offset);
                        if b.zero_points.is_some() {
                            centred = s.mul_add(excess, offset, centred);
                        }
                        totals[row][v] = s.mul_add(centred, scale, totals[row][v]);
                    }
                }
            }
        }
        for (row, totals) in (row..).zip(totals) {
            for (column, total) in (first..self.0.columns.end).step_by(S::LANES).zip(totals) {
                // SAFETY: the row and the column belong to the strip.
                unsafe { sink.store(s, total, sink.line(row).0, column, self.0.columns.end - column) };
            }
        }
    }
}
