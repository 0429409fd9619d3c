//! Rounded products for many rows, which share a strip of weights that is unpacked to bytes once.

use super::rounded::{GROUP, Group, Strip, VECTORS, WORDS, add_group, dot, excess};
use crate::gemm::microkernel::{TILE_ROWS, UNROLL, panel_vectors, unrolled};
use crate::gemm::prefetch::Pacer;
use crate::simd::{Kernel, Simd};

/// The rows that a group of a strip is unpacked to: its bytes, its scales, and the [`excess`] of its zero points.
const GROUP_ROWS: usize = 2 * WORDS + 2;
/// The height of the last tiles, where that wastes fewer rows.
const SHORT: usize = 4;

/// The values of scratch memory that [`Unpacked`] needs: the totals of a tile, and the weights.
pub(super) fn scratch_len(groups: usize, lanes: usize) -> usize {
    (TILE_ROWS + groups * GROUP_ROWS) * VECTORS * lanes
}

/// `DOT` is set only where [`Simd::byte_dot`] said so.
pub(super) struct Unpacked<'a, const DOT: bool> {
    pub(super) strip: &'a Strip<'a>,
    pub(super) scratch: &'a mut [f32],
}

impl<const DOT: bool> Kernel for Unpacked<'_, DOT> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { strip: strip @ &Strip { b, groups, ref rows, ref columns, .. }, scratch } = self;
        let (totals, weights) = scratch.split_at_mut(TILE_ROWS * VECTORS * S::LANES);
        unpack(s, strip, weights);

        let (width, next) = (panel_vectors(S::REGISTERS) * S::LANES, columns.start + VECTORS * S::LANES);
        let next =
            (next < b.words.columns).then(|| b.memory(0..groups * GROUP, next..next + VECTORS * S::LANES));
        let turns = rows.len().div_ceil(TILE_ROWS) * columns.len().div_ceil(width) * groups;
        let mut pacer = Pacer::new(next, turns, S::LANES);
        let mut row = rows.start;
        while row < rows.end {
            let height = if matches!(rows.end - row, 1..=SHORT | 7 | 8) { SHORT } else { TILE_ROWS };
            for first in columns.clone().step_by(width) {
                let tile = Tile { strip, weights, totals, corner: [row, first], pacer: &mut pacer };
                if const { panel_vectors(S::REGISTERS) == 4 } {
                    tile.of_height::<S, DOT, 4>(s, height);
                } else {
                    tile.of_height::<S, DOT, 2>(s, height);
                }
            }
            row += height;
        }
    }
}

#[inline(always)]
fn unpack<S: Simd>(s: S, strip: &Strip, to: &mut [f32]) {
    let (b, nibbles, row_len) = (strip.b, s.splat_i32(0x0f0f_0f0f), VECTORS * S::LANES);
    let columns = strip.vectors::<S>();
    for (group, to) in to.chunks_exact_mut(GROUP_ROWS * row_len).enumerate() {
        for (v, &columns) in columns.iter().enumerate() {
            let mut write = |row: usize, vector| s.write(&mut to[row * row_len + v * S::LANES..], vector);
            // SAFETY: the matrix has words and a block for each group.
            unsafe {
                for word in 0..WORDS {
                    let both = s.bits(s.load(columns.words.add((group * WORDS + word) * b.words.width)));
                    write(2 * word, s.with_bits(s.and(both, nibbles)));
                    write(2 * word + 1, s.with_bits(s.and(s.shift_right(both, 4), nibbles)));
                }
                let [scale, zero_point] = b.block::<S, 4>(s, columns, strip.block_of(group));
                write(2 * WORDS, scale);
                write(2 * WORDS + 1, excess(s, zero_point));
            }
        }
    }
}

struct Tile<'a> {
    strip: &'a Strip<'a>,
    weights: &'a [f32],
    /// In memory, which leaves the registers to the sums of a group.
    totals: &'a mut [f32],
    /// The first row and column.
    corner: [usize; 2],
    pacer: &'a mut Pacer,
}

impl Tile<'_> {
    #[inline(always)]
    fn of_height<S: Simd, const DOT: bool, const ACROSS: usize>(self, s: S, height: usize) {
        if height == SHORT {
            self.multiply::<S, DOT, SHORT, ACROSS>(s)
        } else {
            self.multiply::<S, DOT, TILE_ROWS, ACROSS>(s)
        }
    }

    #[inline(always)]
    fn multiply<S: Simd, const DOT: bool, const ROWS: usize, const ACROSS: usize>(self, s: S) {
        let Self { strip, weights, totals, corner: [top, first], pacer } = self;
        let Strip { b, rounded, groups, ref rows, ref columns, sink } = *strip;
        let (row_len, is_asymmetric) = (VECTORS * S::LANES, b.zero_points.is_some());
        let totals = &mut totals[..ROWS * ACROSS * S::LANES];
        totals.fill(0.0);
        // The last row repeats at the end of the strip.
        let mut a = [rounded.as_ptr(); ROWS];
        for (row, a) in a.iter_mut().enumerate() {
            *a = rounded[(top + row).min(rows.end - 1) * groups..][..groups].as_ptr();
        }
        let mut prefetch = pacer.take(groups);
        for (group, weights) in weights.chunks_exact(GROUP_ROWS * row_len).enumerate() {
            prefetch.turn(s);
            if group < ROWS {
                sink.request::<S, ACROSS>(s, top + group, first);
            }
            let weights = weights[first - columns.start..].as_ptr();
            // SAFETY: each row has `groups`, a group of weights has these rows, and `DOT` is as stated.
            unsafe {
                let mut sums = [[s.splat_i32(0); ACROSS]; ROWS];
                for turn in (0..2 * WORDS).step_by(UNROLL) {
                    unrolled!(i => step::<S, DOT, ROWS, ACROSS>(s, (a, group), weights, turn + i, &mut sums));
                }
                macro_rules! add_all {
                    ($is_asymmetric:literal) => {
                        for row in 0..ROWS {
                            let a = *a[row].add(group);
                            for v in 0..ACROSS {
                                let scale = weights.add(2 * WORDS * row_len + v * S::LANES);
                                let excess =
                                    if $is_asymmetric { Some(s.load(scale.add(row_len))) } else { None };
                                let total = &mut totals[(row * ACROSS + v) * S::LANES..];
                                let sum = sums[row][v];
                                s.write(
                                    total,
                                    add_group::<S, DOT>(s, s.read(total), sum, &a, s.load(scale), excess),
                                );
                            }
                        }
                    };
                }
                if is_asymmetric { add_all!(true) } else { add_all!(false) }
            }
        }
        for (row, totals) in (top..rows.end).zip(totals.chunks_exact(ACROSS * S::LANES)) {
            let mut sums = [s.zero(); ACROSS];
            for (v, sum) in sums.iter_mut().enumerate() {
                *sum = s.read(&totals[v * S::LANES..]);
            }
            // SAFETY: the row and the columns belong to the strip.
            unsafe { sink.store_row(s, sums, sink.line(row).0, first, columns.end - first) };
        }
    }
}

/// Adds the outer product of word `k` of one group of each of `a` and row `k` of `weights`, which must all exist.
#[inline(always)]
unsafe fn step<S: Simd, const DOT: bool, const ROWS: usize, const ACROSS: usize>(
    s: S,
    (a, group): ([*const Group; ROWS], usize),
    weights: *const f32,
    k: usize,
    sums: &mut [[S::I32; ACROSS]; ROWS],
) {
    // SAFETY: the caller vouches for the operands, and for `DOT`.
    unsafe {
        let mut bytes = [s.splat_i32(0); ACROSS];
        for (v, bytes) in bytes.iter_mut().enumerate() {
            *bytes = s.bits(s.load(weights.add((k * VECTORS + v) * S::LANES)));
        }
        for (a, sums) in a.iter().zip(sums) {
            let a = s.bits(s.splat(*a.add(group).cast::<f32>().add(k)));
            for (sum, &bytes) in sums.iter_mut().zip(&bytes) {
                *sum = dot::<S, DOT>(s, *sum, bytes, a);
            }
        }
    }
}
