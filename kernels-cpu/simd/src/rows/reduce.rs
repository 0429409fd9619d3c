//! Reductions of one slice, on one thread.

use super::{Vector, load_at};
use crate::Isa;
use crate::math::{Floats, in_steps};
use crate::simd::{Kernel, Simd, kernel};

/// Long sums are formed in pieces of this length, so that their error does not grow with every value.
const PIECE: usize = 2048;

/// Folds `0..len` into each of `K` vectors through four independent chains.
///
/// `step(totals, at, count)` takes in one vector's worth; lanes beyond `count` are discarded.
#[inline(always)]
pub(super) fn fold<S: Simd, const K: usize>(
    len: usize,
    identity: Vector<S>,
    merge: impl Fn(Vector<S>, Vector<S>) -> Vector<S>,
    step: impl Fn([Vector<S>; K], usize, usize) -> [Vector<S>; K],
) -> [S::F32; K] {
    let s = identity.s;
    let mut chains = [[identity; K]; 4];
    let mut at = 0;
    while len - at >= 4 * S::LANES {
        for chain in &mut chains {
            *chain = step(*chain, at, S::LANES);
            at += S::LANES;
        }
    }
    while len - at >= S::LANES {
        chains[0] = step(chains[0], at, S::LANES);
        at += S::LANES;
    }
    if at < len {
        let stepped = step(chains[1], at, len - at);
        for (total, stepped) in chains[1].iter_mut().zip(stepped) {
            total.vectors[0] = s.select(s.first_lanes(len - at), stepped.vectors[0], total.vectors[0]);
        }
    }
    let mut totals = [s.zero(); K];
    for (k, total) in totals.iter_mut().enumerate() {
        *total = merge(merge(chains[0][k], chains[1][k]), merge(chains[2][k], chains[3][k])).vectors[0];
    }
    totals
}

/// `K` sums over `0..len`, with `step` as in [`fold`].
#[inline(always)]
pub(super) fn sums<S: Simd, const K: usize>(
    s: S,
    len: usize,
    step: impl Fn([Vector<S>; K], usize, usize) -> [Vector<S>; K],
) -> [f32; K] {
    let mut totals = [0.0f64; K];
    let mut start = 0;
    while start < len {
        let piece = fold(
            PIECE.min(len - start),
            Floats::splat(s, 0.0),
            #[inline(always)]
            |a, b| a + b,
            #[inline(always)]
            |totals, at, count| step(totals, start + at, count),
        );
        for (total, piece) in totals.iter_mut().zip(piece) {
            *total += f64::from(s.reduce_sum(piece));
        }
        start += PIECE;
    }
    totals.map(|total| total as f32)
}

#[inline(always)]
pub(super) fn sum_of<S: Simd>(s: S, values: &[f32]) -> f32 {
    let [total] = sums(
        s,
        values.len(),
        // SAFETY: the steps stay within the slice.
        #[inline(always)]
        |[total], at, count| [total + unsafe { load_at(s, values, at, count) }],
    );
    total
}

/// The sum of the values.
pub fn sum(isa: Isa, values: &[f32]) -> f32 {
    isa.dispatch(kernel!(|s, values: &'a [f32]| -> f32 { sum_of(s, values) }))
}

/// The largest value: NaN if there is one, and negative infinity for an empty slice.
pub fn max(isa: Isa, values: &[f32]) -> f32 {
    isa.dispatch(SignedMax(values, 0.0))
}

/// The smallest value: NaN if there is one, and infinity for an empty slice.
pub fn min(isa: Isa, values: &[f32]) -> f32 {
    -isa.dispatch(SignedMax(values, -0.0))
}

/// The largest of the values once each is given the extra sign.
struct SignedMax<'a>(&'a [f32], f32);

impl Kernel for SignedMax<'_> {
    type Output = f32;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> f32 {
        let Self(values, sign) = self;
        let [largest] = fold(
            values.len(),
            Floats::splat(s, f32::NEG_INFINITY),
            #[inline(always)]
            |a, b| a.maximum(b),
            // SAFETY: the steps stay within the slice.
            #[inline(always)]
            |[largest], at, count| [largest.maximum(unsafe { load_at(s, values, at, count) }.xor_bits(sign))],
        );
        let is_nan = s.select(s.eq(largest, largest), s.zero(), s.splat(1.0));
        if s.any(s.lt(s.zero(), is_nan)) { f32::NAN } else { s.reduce_max(largest) }
    }
}

/// The sum of the products of corresponding values.
///
/// # Panics
/// If the lengths differ.
pub fn dot(isa: Isa, a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len(), "the operands of a dot product differ in length");
    isa.dispatch(kernel!(|s, a: &'a [f32], b: &'a [f32]| -> f32 {
        let [total] = sums(
            s,
            a.len(),
            // SAFETY: the steps stay within both slices.
            #[inline(always)]
            |[total], at, count| unsafe {
                [load_at(s, a, at, count).mul_add(load_at(s, b, at, count), total)]
            },
        );
        total
    }))
}

/// Adds `alpha * x` to `y`.
///
/// # Panics
/// If the lengths differ.
pub fn axpy(isa: Isa, alpha: f32, x: &[f32], y: &mut [f32]) {
    assert_eq!(x.len(), y.len(), "the operands of axpy differ in length");
    isa.dispatch(kernel!(|s, alpha: f32, x: &'a [f32], y: &'a mut [f32]| {
        // SAFETY: the steps stay within both slices.
        unsafe {
            in_steps!(S, 4, x.len(), |at, count, N| {
                let sum = load_at::<S, N>(s, x, at, count).mul_add(alpha, load_at(s, y, at, count));
                sum.store(y.as_mut_ptr().add(at), count)
            });
        }
    }));
}
