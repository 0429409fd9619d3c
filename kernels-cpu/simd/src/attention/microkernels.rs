//! The loops in which tiled attention spends its time.
//!
//! They work on *panels*: matrices with one lane for each column of a tile, whose rows are [`panel_width`]
//! apart. Keys and values are only ever broadcast, so they need no packing and any head size fills the lanes,
//! and the softmax never sums across a vector.

use crate::gemm::microkernel::UNROLL;
use crate::math::Floats;
use crate::simd::{Kernel, Simd};

/// The most columns in a tile, for an instruction set with these lanes and registers.
pub(super) const fn panel_width(lanes: usize, registers: usize) -> usize {
    lanes * registers / 8
}

#[inline(always)]
pub(super) const fn width<S: Simd>() -> usize {
    panel_width(S::LANES, S::REGISTERS)
}

/// A kernel on panels that is compiled for each number of vectors in use.
pub(super) trait PanelKernel: Sized {
    /// # Safety
    /// The pointers in `self` are valid as its fields describe, for `VECTORS` vectors in each row.
    unsafe fn run<S: Simd, const VECTORS: usize>(self, s: S);

    /// Runs as a function of its own.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(always)]
    unsafe fn call<S: Simd>(self, s: S, vectors: usize) {
        struct With<K, const VECTORS: usize>(K);
        impl<K: PanelKernel, const VECTORS: usize> Kernel for With<K, VECTORS> {
            type Output = ();
            #[inline(always)]
            fn run<S: Simd>(self, s: S) {
                // SAFETY: the promise of `call`'s caller.
                unsafe { self.0.run::<S, VECTORS>(s) }
            }
        }
        if const { width::<S>() / S::LANES > 2 } && vectors > 2 {
            if vectors == 3 { s.call(With::<_, 3>(self)) } else { s.call(With::<_, 4>(self)) }
        } else if vectors == 2 {
            s.call(With::<_, 2>(self));
        } else {
            s.call(With::<_, 1>(self));
        }
    }
}

/// `output = output * keep + matrix * panel`.
pub(super) struct Multiply<const TRANSPOSED: bool> {
    /// `rows` by `depth` values, in contiguous rows or, if `TRANSPOSED`, contiguous columns.
    pub(super) matrix: *const f32,
    /// The distance between those.
    pub(super) stride: usize,
    pub(super) rows: usize,
    pub(super) depth: usize,
    /// `depth` rows.
    pub(super) panel: *const f32,
    /// A panel of `rows` rows.
    pub(super) output: *mut f32,
    /// One row of factors; `None` overwrites the output.
    pub(super) keep: Option<*const f32>,
}

impl<const TRANSPOSED: bool> PanelKernel for Multiply<TRANSPOSED> {
    #[inline(always)]
    unsafe fn run<S: Simd, const VECTORS: usize>(self, s: S) {
        let mut row = 0;
        while row < self.rows {
            // SAFETY: each step takes no more rows than are left. Steps of under four rows are slow.
            row += unsafe {
                match self.rows - row {
                    4 | 7 | 8 | 9 | 13 => self.step::<S, VECTORS, 4>(s, row),
                    5 => self.step::<S, VECTORS, 5>(s, row),
                    6.. => self.step::<S, VECTORS, 6>(s, row),
                    _ => self.step::<S, VECTORS, 1>(s, row),
                }
            };
        }
    }
}

impl<const TRANSPOSED: bool> Multiply<TRANSPOSED> {
    /// Does `ROWS` rows from `first` on, and returns their number.
    #[inline(always)]
    unsafe fn step<S: Simd, const VECTORS: usize, const ROWS: usize>(&self, s: S, first: usize) -> usize {
        let count = VECTORS * S::LANES;
        // SAFETY: the caller vouches for the operands and for these rows.
        unsafe {
            let output = self.output.add(first * width::<S>());
            let mut sums = [Floats::<S, VECTORS>::splat(s, 0.0); ROWS];
            let (row_stride, depth_stride) = if TRANSPOSED { (1, self.stride) } else { (self.stride, 1) };
            let (mut matrix, mut panel) = (self.matrix.wrapping_add(first * row_stride), self.panel);
            macro_rules! advance {
                () => {
                    let right = Floats::load(s, panel, count);
                    for (row, sum) in sums.iter_mut().enumerate() {
                        *sum = right.mul_add(*matrix.add(row * row_stride), *sum);
                    }
                    (matrix, panel) = (matrix.wrapping_add(depth_stride), panel.add(width::<S>()));
                };
            }
            for _ in 0..self.depth / UNROLL {
                for _ in 0..UNROLL {
                    advance!();
                }
            }
            for _ in 0..self.depth % UNROLL {
                advance!();
            }
            if let Some(keep) = self.keep {
                for (row, sum) in sums.iter_mut().enumerate() {
                    let before = Floats::load(s, output.add(row * width::<S>()), count);
                    *sum = before.mul_add(Floats::load(s, keep, count), *sum);
                }
            }
            for (row, sum) in sums.iter().enumerate() {
                sum.store(output.add(row * width::<S>()), count);
            }
        }
        ROWS
    }
}

/// One step of a running softmax: turns scores into weights relative to the largest score so far.
///
/// If `PAIRED`, which needs leave to round, a row of weights holds two keys in bfloat16.
pub(super) struct Exponentiate<const PAIRED: bool> {
    /// A panel of `keys` rows.
    pub(super) scores: *mut f32,
    pub(super) keys: usize,
    /// One row: the largest score so far, at least `f32::MIN`.
    pub(super) largest: *mut f32,
    /// One row: the sum of the weights so far.
    pub(super) total: *mut f32,
    /// One row, written: the factor by which the earlier weights have shrunk.
    pub(super) shrink: *mut f32,
}

impl<const PAIRED: bool> PanelKernel for Exponentiate<PAIRED> {
    #[inline(always)]
    unsafe fn run<S: Simd, const VECTORS: usize>(self, s: S) {
        let count = VECTORS * S::LANES;
        let row = |key: usize| self.scores.wrapping_add(key * width::<S>());
        // SAFETY: the caller vouches for the rows.
        unsafe {
            let before = Floats::<S, VECTORS>::load(s, self.largest, count);
            // A NaN may be lost here, but it reaches the total.
            let mut largest = before;
            for key in (0..self.keys).step_by(2) {
                let next = Floats::load(s, row((key + 1).min(self.keys - 1)), count);
                largest = largest.at_least(Floats::load(s, row(key), count).at_least(next));
            }
            let mut total = before.constant(0.0);
            for key in (0..self.keys).step_by(if PAIRED { 2 } else { 1 }) {
                let mut weights = (Floats::load(s, row(key), count) - largest).exp_of_difference();
                total = total + weights;
                if PAIRED {
                    let mut next = total.constant(0.0);
                    if key + 1 < self.keys {
                        next = (Floats::load(s, row(key + 1), count) - largest).exp_of_difference();
                    }
                    total = total + next;
                    for (low, high) in weights.vectors.iter_mut().zip(next.vectors) {
                        *low = s.with_bits(s.pair_bf16(*low, high));
                    }
                }
                weights.store(row(if PAIRED { key / 2 } else { key }), count);
            }
            let shrink = (before - largest).exp_of_difference();
            largest.store(self.largest, count);
            shrink.store(self.shrink, count);
            shrink.mul_add(Floats::load(s, self.total, count), total).store(self.total, count);
        }
    }
}
