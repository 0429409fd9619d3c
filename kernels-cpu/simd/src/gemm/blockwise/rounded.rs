//! Products of 4-bit weights with activations that are rounded to bytes, each group with its own scale.

use std::ops::Range;

use super::kernels::Columns;
use super::unpacked::{self, Unpacked};
use super::{Blockwise, BlockwiseMatrix};
use crate::gemm::Output;
use crate::gemm::microkernel::{TILE_ROWS, panel_vectors};
use crate::gemm::plan::{MIN_TASK_COST, balanced_row_blocks, share_in_units};
use crate::gemm::prefetch::starts_line;
use crate::gemm::sink::Sink;
use crate::pool::with_scratch;
use crate::simd::{Kernel, Simd, kernel};
use crate::{Cpu, Isa};

/// The activations that share a scale. Their products with nibbles cannot overflow [`Simd::dot_nibbles`].
pub(super) const GROUP: usize = 32;
/// The words of weights that a group meets in each column.
pub(super) const WORDS: usize = GROUP / 8;
/// The vectors of columns that a task takes at once.
pub(super) const VECTORS: usize = 4;
/// Up to this many rows, unpacking the weights for each costs less than doing it once in memory.
const FEW_ROWS: usize = 2;
/// The zero point of weights that have none.
const MIDDLE: f32 = 8.0;

/// Rounded activations, as words: for each word of weights those that meet its low and its high nibbles, then the
/// scale, and then what a zero point of [`MIDDLE`] adds to the sum.
pub(super) type Group = [f32; 2 * WORDS + 2];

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
        let (width, rounded, threads) = (VECTORS * isa.lanes(), &*rounded, cpu.pool.free_threads());
        let block_rows =
            (cpu.caches.l2 / 2 / (groups * size_of::<Group>())).max(1).next_multiple_of(TILE_ROWS);
        let row_blocks = balanced_row_blocks([1, rows, columns], width, rows.div_ceil(block_rows), threads);
        let strips = columns.div_ceil(width);
        let cost = (rows / row_blocks + 3) * groups * strips * VECTORS * 16;
        let most = threads * if rows <= FEW_ROWS { 1 } else { 4 };
        let column_blocks = (cost / MIN_TASK_COST).clamp(1, strips.min(most));
        cpu.pool.run(row_blocks * column_blocks, &|task| {
            let rows = share_in_units(rows, TILE_ROWS, row_blocks, task / column_blocks);
            let columns = share_in_units(columns, width, column_blocks, task % column_blocks);
            for first in columns.clone().step_by(width) {
                let columns = first..columns.end.min(first + width);
                Strip { b, rounded, groups, rows: rows.clone(), columns, sink }.multiply(isa);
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

/// Rows and at most [`VECTORS`] vectors of columns, which lie within the sink and which no other thread uses.
pub(super) struct Strip<'a> {
    pub(super) b: &'a Blockwise<'a>,
    pub(super) rounded: &'a [Group],
    /// In a row.
    pub(super) groups: usize,
    pub(super) rows: Range<usize>,
    pub(super) columns: Range<usize>,
    pub(super) sink: &'a Sink<'a>,
}

impl Strip<'_> {
    fn multiply(&self, isa: Isa) {
        let (strip, is_short) = (self, self.rows.len() <= FEW_ROWS);
        let len = if is_short { 0 } else { unpacked::scratch_len(self.groups, isa.lanes()) };
        with_scratch(len, |scratch: &mut [f32]| {
            isa.dispatch(kernel!(|s, strip: &'a Strip<'a>, scratch: &'a mut [f32]| {
                match (scratch.is_empty(), s.byte_dot().is_some()) {
                    (true, true) => s.call(ByRow::<true>(strip)),
                    (true, false) => s.call(ByRow::<false>(strip)),
                    (false, true) => s.call(Unpacked::<true> { strip, scratch }),
                    (false, false) => s.call(Unpacked::<false> { strip, scratch }),
                }
            }));
        });
        // SAFETY: these were just written.
        unsafe {
            self.sink.finish(isa, self.sink.line(self.rows.start).0, self.rows.len(), self.columns.clone())
        };
    }

    /// The last vector repeats at the end of the matrix.
    #[inline(always)]
    pub(super) fn vectors<S: Simd>(&self) -> [Columns; VECTORS] {
        let mut vectors = [self.b.columns(0); VECTORS];
        for (v, vector) in vectors.iter_mut().enumerate() {
            *vector =
                self.b.columns((self.columns.start + v * S::LANES).min(self.b.words.columns - S::LANES));
        }
        vectors
    }

    #[inline(always)]
    pub(super) fn block_of(&self, group: usize) -> usize {
        group >> (self.b.block_len / GROUP).trailing_zeros()
    }
}

/// Adds the products of nibbles and bytes to `sum`. `DOT` may be set only where [`Simd::byte_dot`] said so.
#[inline(always)]
pub(super) unsafe fn dot<S: Simd, const DOT: bool>(
    s: S,
    sum: S::I32,
    nibbles: S::I32,
    bytes: S::I32,
) -> S::I32 {
    // SAFETY: the caller vouches for the instruction.
    if DOT { unsafe { s.dot_bytes(sum, nibbles, bytes) } } else { s.dot_nibbles(sum, nibbles, bytes) }
}

/// By how many times [`MIDDLE`] a zero point exceeds it.
#[inline(always)]
pub(super) fn excess<S: Simd>(s: S, zero_point: S::F32) -> S::F32 {
    s.mul_add(zero_point, s.splat(1.0 / MIDDLE), s.splat(-1.0))
}

/// Adds to `total` what [`dot`] made of the group `a` and weights of `scale`.
#[inline(always)]
pub(super) fn add_group<S: Simd, const DOT: bool>(
    s: S,
    total: S::F32,
    sum: S::I32,
    a: &Group,
    scale: S::F32,
    excess: Option<S::F32>,
) -> S::F32 {
    let (sum, offset) = (s.to_f32(if DOT { sum } else { s.finish_nibbles(sum) }), s.splat(a[2 * WORDS + 1]));
    let mut centred = s.mul_add(sum, s.splat(a[2 * WORDS]), offset);
    if let Some(excess) = excess {
        centred = s.mul_add(excess, offset, centred);
    }
    s.mul_add(centred, scale, total)
}

/// Reads the packed weights for each row. `DOT` is set only where [`Simd::byte_dot`] said so.
struct ByRow<'a, const DOT: bool>(&'a Strip<'a>);

impl<const DOT: bool> Kernel for ByRow<'_, DOT> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self(strip @ &Strip { b, rounded, groups, ref columns, sink, .. }) = self;
        let (vectors, nibbles) = (strip.vectors::<S>(), s.splat_i32(0x0f0f_0f0f));
        let width = S::LANES * panel_vectors(S::REGISTERS);
        for row in strip.rows.clone() {
            let mut totals = [s.zero(); VECTORS];
            for (group, a) in rounded[row * groups..][..groups].iter().enumerate() {
                let (words, block) = (group * WORDS..(group + 1) * WORDS, strip.block_of(group));
                let mut sums = [s.splat_i32(0); VECTORS];
                // SAFETY: the matrix has words and a block for each group, and `DOT` is as stated.
                unsafe {
                    for word in 0..WORDS {
                        for half in 0..2 {
                            let bytes = s.bits(s.splat(a[2 * word + half]));
                            for v in 0..VECTORS {
                                let both = s.bits(s.load(vectors[v].words.add((words.start + word) * width)));
                                let weights = s.and(s.shift_right(both, 4 * half as i32), nibbles);
                                sums[v] = dot::<S, DOT>(s, sums[v], weights, bytes);
                            }
                        }
                    }
                    for v in 0..VECTORS {
                        // Each weight is used once, so the row waits for memory unless it asks for the next strip.
                        if starts_line::<S>(v) {
                            b.prefetch(s, vectors[v], VECTORS * S::LANES, words.clone(), block);
                        }
                        let [scale, zero_point] = b.block::<S, 4>(s, vectors[v], block);
                        let excess = if b.zero_points.is_some() { Some(excess(s, zero_point)) } else { None };
                        totals[v] = add_group::<S, DOT>(s, totals[v], sums[v], a, scale, excess);
                    }
                }
            }
            for (column, total) in columns.clone().step_by(S::LANES).zip(totals) {
                // SAFETY: the row and the column belong to the strip.
                unsafe { sink.store(s, total, sink.line(row).0, column, columns.end - column) };
            }
        }
    }
}
