//! Minimal filtering along one axis: `N` products give `M` outputs of a filter of `N - M + 1` taps.
//!
//! Filter and outputs are polynomials, evaluated at 0, at pairs of points `±a`, and at infinity, in that order.
//! With one point, nothing is transformed.

use crate::simd::Simd;

/// The positive points: short binary fractions around 1, which keep the constants exact and the errors small.
const fn pairs(points: usize) -> &'static [f32] {
    match points {
        4 => &[1.0],
        6 => &[0.625, 1.5],
        8 => &[1.0, 0.5, 2.0],
        _ => &[],
    }
}

/// The coefficients, lowest first, of the product of `z - a²` over all pairs but `skipped`.
const fn vanishing(pairs: &[f32], skipped: usize) -> [f32; 4] {
    let (mut product, mut pair) = ([1.0, 0.0, 0.0, 0.0], 0);
    while pair < pairs.len() {
        if pair != skipped {
            let ([p0, p1, p2, p3], root) = (product, pairs[pair] * pairs[pair]);
            product = [-root * p0, p0 - root * p1, p1 - root * p2, p2 - root * p3];
        }
        pair += 1;
    }
    product
}

/// How much `tap`, one of `taps`, adds to the transformed filter at `point`, one of `points`.
pub(super) fn filter_weight(points: usize, point: usize, taps: usize, tap: usize) -> f64 {
    if point + 1 == points {
        return f64::from(tap + 1 == taps);
    }
    let signed = pairs(points).iter().flat_map(|&a| [f64::from(a), -f64::from(a)]);
    let finite: Vec<f64> = [0.0].into_iter().chain(signed).collect();
    let at = finite[point];
    at.powi(tap as i32) / finite.iter().filter(|&&other| other != at).map(|other| at - other).product::<f64>()
}

/// Transforms `N` consecutive inputs.
#[inline(always)]
pub(super) fn forward<S: Simd, const N: usize>(s: S, x: [S::F32; N]) -> [S::F32; N] {
    let pairs = const { pairs(N) };
    let [others @ .., all] = const {
        let pairs = self::pairs(N);
        [vanishing(pairs, 0), vanishing(pairs, 1), vanishing(pairs, 2), vanishing(pairs, 3)]
    };
    let mut y = x;
    if N > 1 {
        y[0] = every_other(s, &all[..pairs.len()], &x);
        y[N - 1] = every_other(s, &all[..pairs.len()], &x[1..]);
    }
    for (pair, &a) in pairs.iter().enumerate() {
        let factors = &others[pair][..pairs.len() - 1];
        let (odd, even) = (every_other(s, factors, &x[1..]), every_other(s, factors, &x[2..]));
        y[2 * pair + 1] = s.mul_add(s.splat(a), odd, even);
        y[2 * pair + 2] = s.neg_mul_add(s.splat(a), odd, even);
    }
    y
}

/// The sum of `x[0]`, `x[2]` and so on, times `factors` and then a last factor of one.
#[inline(always)]
fn every_other<S: Simd>(s: S, factors: &[f32], x: &[S::F32]) -> S::F32 {
    let mut sum = x[2 * factors.len()];
    for (i, &factor) in factors.iter().enumerate() {
        sum = s.mul_add(s.splat(factor), x[2 * i], sum);
    }
    sum
}

/// Turns `N` products into `M` consecutive outputs.
#[inline(always)]
pub(super) fn backward<S: Simd, const N: usize, const M: usize>(s: S, x: [S::F32; N]) -> [S::F32; M] {
    let mut y = [x[0]; M];
    y[M - 1] = x[N - 1];
    for (pair, &a) in const { pairs(N) }.iter().enumerate() {
        let (plus, minus) = (x[2 * pair + 1], x[2 * pair + 2]);
        let (terms, mut power) = ([s.add(plus, minus), s.sub(plus, minus)], 1.0);
        for (i, y) in y.iter_mut().enumerate() {
            let is_first_term = pair == 0 && i != 0 && i != M - 1;
            let (factor, term) = (s.splat(power), terms[i % 2]);
            *y = if is_first_term { s.mul(factor, term) } else { s.mul_add(factor, term, *y) };
            power *= a;
        }
    }
    y
}
