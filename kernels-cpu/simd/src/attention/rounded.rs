//! The operands of tiled attention in bfloat16, as products of words take them.
//!
//! In a query or a key, a word pairs two values that are a vector apart, which needs no shuffle. In the values and
//! their weights, it pairs neighbouring keys.

use super::Attention;
use super::microkernels::panel_width;
use super::problem::Rows;
use crate::Isa;
use crate::bfloat::Halves;
use crate::simd::{MAX_LANES, Simd};
use crate::words::{self, Panel, STRIP};

const LANES: usize = MAX_LANES;
/// The values in a vector of words. Every depth is padded to a multiple.
pub(super) const RUN: usize = 2 * LANES;

/// Whether the instruction set has leave to round, a tile is a panel of words, and the queries' words fit their rows.
pub(super) fn suits(isa: Isa, spec: &Attention) -> bool {
    isa.multiplies_bf16()
        && panel_width(isa.lanes(), isa.registers()) == STRIP
        && spec.head_size.min(spec.value_size) >= LANES
}

/// The words that hold `len` values.
#[inline(always)]
pub(super) fn words_of(len: usize) -> usize {
    len.div_ceil(RUN) * LANES
}

/// Some keys, and their values transposed.
#[derive(Clone, Copy)]
pub(super) struct Rounded<'a> {
    isa: Isa,
    keys: words::Rows<'a>,
    values: words::Rows<'a>,
}

impl<'a> Rounded<'a> {
    /// The words that [`new`](Self::new) needs for the keys, and for the values.
    #[inline(always)]
    pub(super) fn room(spec: &Attention, count: usize) -> [usize; 2] {
        [count * words_of(spec.head_size), spec.value_size * Self::value_stride(count)]
    }

    /// A tile may start at any key and read whole runs from there, so a run of zeros follows the last.
    #[inline(always)]
    fn value_stride(count: usize) -> usize {
        words_of(count) + LANES
    }

    /// # Safety
    /// `isa` [suits](suits) and is `s`, and there are `count` keys and values.
    #[inline(always)]
    pub(super) unsafe fn new<S: Simd>(
        (s, isa): (S, Isa),
        spec: &Attention,
        [keys, values]: [Rows; 2],
        count: usize,
        [key_words, value_words]: [&'a mut [f32]; 2],
    ) -> Self {
        const ROWS_AHEAD: usize = 8;
        let strides = [words_of(spec.head_size), Self::value_stride(count)];
        let (key_words, value_words) =
            (&mut key_words[..count * strides[0]], &mut value_words[..spec.value_size * strides[1]]);
        // SAFETY: nothing is read beyond the rows that the caller vouches for, or written beyond the slices.
        unsafe {
            for (key, to) in key_words.chunks_exact_mut(strides[0]).enumerate() {
                for (at, to) in (0..).step_by(RUN).zip(to.chunks_exact_mut(LANES)) {
                    let mut halves = [s.zero(); 2];
                    for (at, half) in (at..spec.head_size).step_by(LANES).zip(&mut halves) {
                        s.prefetch(keys.row(key + ROWS_AHEAD).wrapping_add(at).cast());
                        s.prefetch_far(values.row(key).wrapping_add(at).cast());
                        *half = s.load_up_to(keys.row(key).add(at), spec.head_size - at);
                    }
                    s.store_i32(to.as_mut_ptr().cast(), s.pair_bf16(halves[0], halves[1]));
                }
            }
            for first in (0..count).step_by(RUN) {
                for at in (0..spec.value_size).step_by(LANES) {
                    let mut square = [s.zero(); MAX_LANES];
                    for (pair, words) in square.iter_mut().enumerate() {
                        let mut halves = [s.zero(); 2];
                        for (key, half) in (first + 2 * pair..count).zip(&mut halves) {
                            *half = s.load_up_to(values.row(key).add(at), spec.value_size - at);
                        }
                        *words = s.with_bits(s.pair_bf16(halves[0], halves[1]));
                    }
                    s.transpose(&mut square);
                    for (row, &words) in square.iter().enumerate() {
                        if at + row < spec.value_size {
                            s.store(value_words.as_mut_ptr().add((at + row) * strides[1] + first / 2), words);
                        }
                    }
                }
            }
        }
        value_words.chunks_exact_mut(strides[1]).for_each(|row| row[strides[1] - LANES..].fill(0.0));
        let rows = |words: &'a [f32], stride| words::Rows::new(bytemuck::cast_slice(words), stride);
        Self { isa, keys: rows(key_words, 4 * strides[0]), values: rows(value_words, 4 * strides[1]) }
    }

    /// Without the first `count` keys.
    #[inline(always)]
    pub(super) fn skip(mut self, count: usize) -> Self {
        self.keys.bytes = &self.keys.bytes[count * self.keys.stride..];
        self.values.bytes = &self.values.bytes[2 * count..];
        self
    }

    /// Writes a row of `scores` for each of `count` keys.
    ///
    /// # Safety
    /// Both are panels, with these rows and with the words of `head_size`, which no one else uses.
    pub(super) unsafe fn score(&self, queries: *const f32, head_size: usize, scores: *mut f32, count: usize) {
        // SAFETY: the caller vouches for the panels.
        unsafe { self.multiply(self.keys, (queries, head_size), (scores, count)) }
    }

    /// Writes a row of `sums` for each part of a value.
    ///
    /// # Safety
    /// Both are panels, with these rows and with the words of `count` keys, which no one else uses.
    pub(super) unsafe fn weigh(&self, weights: *const f32, count: usize, sums: *mut f32, value_size: usize) {
        // SAFETY: the caller vouches for the panels.
        unsafe { self.multiply(self.values, (weights, count), (sums, value_size)) }
    }

    unsafe fn multiply(
        &self,
        a: words::Rows,
        (b, depth): (*const f32, usize),
        (to, rows): (*mut f32, usize),
    ) {
        // SAFETY: the caller vouches for the panels.
        let (words, sums) = unsafe {
            (
                std::slice::from_raw_parts(b.cast(), words_of(depth) * STRIP),
                std::slice::from_raw_parts_mut(to.cast(), rows),
            )
        };
        words::multiply(self.isa, Halves, a, Panel { words, sums, column: 0, next: b.cast()..b.cast() });
    }
}
