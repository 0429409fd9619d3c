//! Products of words in the registers of AMX: 0 to 3 hold sums, 4 and 5 rows, and 6 and 7 weights.

use super::{Panel, Rows, STRIP};
use crate::gemm::prefetch::CACHE_LINE;
use crate::simd::Simd;
use crate::simd::amx::{Amx, SIDE, amx};

/// The bytes in a row of a panel, or of its sums.
const PANEL_ROW: usize = 4 * STRIP;

/// As [`super::multiply`], which has checked the sizes, for bfloat16 or else for bytes.
pub(super) fn multiply<const HALVES: bool>(unit: Amx, a: Rows, Panel { words, sums, next, .. }: Panel) {
    let (rows, depth) = (sums.len(), words.len() / STRIP);
    assert!(depth > 0 && (depth < SIDE || depth.is_multiple_of(SIDE)), "{depth} words were not padded");
    let (bands, step) = (rows.div_ceil(SIDE), depth.min(SIDE));
    let (height, steps) = (rows.div_ceil(bands), depth / step);
    let (of_sums, of_a, of_b) = ([height, SIDE], [height, step], [step, SIDE]);
    let lines = (next.end.addr() - next.start.addr()) / CACHE_LINE;
    let [words_in_piece, distance] = a.pieces.unwrap_or([depth, 0]);
    assert!(words_in_piece.is_multiple_of(step), "a step does not fit pieces of {words_in_piece} words");
    let offsets = Offsets { piece: 0, within: 0, len: 4 * words_in_piece, distance };
    let mut walk = Walk {
        unit,
        a,
        offsets,
        b: words.as_ptr(),
        steps,
        next: next.start,
        pace: lines.div_ceil(bands * steps),
    };
    // The last band may overlap the one before it, and then writes some sums again.
    let top = |band: usize| (band * height).min(rows - height);
    let sums = sums.as_mut_ptr();
    // SAFETY: the bands lie within the rows, and the steps within the depth.
    unsafe {
        unit.shape([of_sums, of_sums, of_sums, of_sums, of_a, of_a, of_b, of_b]);
        for pair in 0..bands / 2 {
            for column in [0, 2 * SIDE] {
                walk.square::<HALVES>([top(2 * pair), top(2 * pair + 1)], column, sums);
            }
        }
        if bands % 2 == 1 {
            walk.band::<HALVES>(top(bands - 1), sums);
        }
    }
}

macro_rules! accumulate {
    ($($registers:tt)*) => {
        if HALVES { amx!(tdpbf16ps $($registers)*) } else { amx!(tdpbusd $($registers)*) }
    };
}

/// Where each step starts in a row, in bytes.
#[derive(Clone, Copy)]
struct Offsets {
    piece: usize,
    within: usize,
    /// Of a piece.
    len: usize,
    distance: usize,
}

impl Offsets {
    #[inline(always)]
    fn next(&mut self) -> usize {
        let offset = self.piece + self.within;
        self.within += 4 * SIDE;
        if self.within == self.len {
            (self.piece, self.within) = (self.piece + self.distance, 0);
        }
        offset
    }
}

/// Passes through the depth, each of which fills the four registers of sums.
struct Walk<'a> {
    unit: Amx,
    a: Rows<'a>,
    offsets: Offsets,
    b: *const i32,
    steps: usize,
    /// What to prefetch, and how many cache lines of it in each step.
    next: *const u8,
    pace: usize,
}

impl Walk<'_> {
    #[inline(always)]
    fn prefetch(&mut self) {
        for _ in 0..self.pace {
            self.unit.0.prefetch_far(self.next);
            self.next = self.next.wrapping_add(CACHE_LINE);
        }
    }

    /// Multiplies the bands that start at two rows by half of the panel.
    #[inline(always)]
    unsafe fn square<const HALVES: bool>(
        &mut self,
        tops: [usize; 2],
        column: usize,
        sums: *mut [i32; STRIP],
    ) {
        let (Rows { bytes, stride, .. }, mut offsets) = (self.a, self.offsets);
        // SAFETY: the caller vouches for the bands.
        unsafe {
            let [upper, lower] = tops.map(|top| bytes.as_ptr().add(top * stride));
            amx!(zero 0, 1, 2, 3);
            for step in 0..self.steps {
                let (b, at) = (self.b.add(step * SIDE * STRIP + column), offsets.next());
                amx!(tileloadd 4, upper.add(at), stride);
                amx!(tileloaddt1 6, b, PANEL_ROW);
                accumulate!(0 += 4 * 6);
                amx!(tileloaddt1 7, b.add(SIDE), PANEL_ROW);
                accumulate!(1 += 4 * 7);
                amx!(tileloadd 5, lower.add(at), stride);
                accumulate!(2 += 5 * 6);
                accumulate!(3 += 5 * 7);
                self.prefetch();
            }
            let [upper, lower] = tops.map(|top| sums.add(top).cast::<i32>().add(column));
            amx!(store 0, upper, PANEL_ROW);
            amx!(store 1, upper.add(SIDE), PANEL_ROW);
            amx!(store 2, lower, PANEL_ROW);
            amx!(store 3, lower.add(SIDE), PANEL_ROW);
        }
    }

    /// Multiplies the band that starts at a row by the whole panel.
    #[inline(always)]
    unsafe fn band<const HALVES: bool>(&mut self, top: usize, sums: *mut [i32; STRIP]) {
        let (Rows { bytes, stride, .. }, mut offsets) = (self.a, self.offsets);
        // SAFETY: the caller vouches for the band.
        unsafe {
            amx!(zero 0, 1, 2, 3);
            for step in 0..self.steps {
                let b = self.b.add(step * SIDE * STRIP);
                amx!(tileloadd 4, bytes.as_ptr().add(top * stride + offsets.next()), stride);
                amx!(tileloaddt1 6, b, PANEL_ROW);
                accumulate!(0 += 4 * 6);
                amx!(tileloaddt1 7, b.add(SIDE), PANEL_ROW);
                accumulate!(1 += 4 * 7);
                amx!(tileloaddt1 6, b.add(2 * SIDE), PANEL_ROW);
                accumulate!(2 += 4 * 6);
                amx!(tileloaddt1 7, b.add(3 * SIDE), PANEL_ROW);
                accumulate!(3 += 4 * 7);
                self.prefetch();
            }
            let sums = sums.add(top).cast::<i32>();
            amx!(store 0, sums, PANEL_ROW);
            amx!(store 1, sums.add(SIDE), PANEL_ROW);
            amx!(store 2, sums.add(2 * SIDE), PANEL_ROW);
            amx!(store 3, sums.add(3 * SIDE), PANEL_ROW);
        }
    }
}
