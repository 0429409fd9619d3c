//! From raw scores to final ones, and to labels. Where the standard is silent, the conventions are ONNX Runtime's.

use sardonyx_ir::ops::PostTransform;

use super::lookup::pick;
use crate::prelude::*;
use crate::real::Real;

/// The rough cost of transforming one score.
pub(super) const SCORE_COST: usize = 16;

pub(super) fn logistic<T: Real>(x: T) -> T {
    (T::one() + (-x).exp()).recip()
}

/// By Winitzki's approximation of the inverse error function, which is what ONNX's reference computes.
fn probit<T: Real>(probability: T) -> T {
    const A: f64 = 0.147;
    let x = 2.0 * probability.wide() - 1.0;
    let log = ((1.0 - x) * (1.0 + x)).ln();
    let middle = 2.0 / (std::f64::consts::PI * A) + log / 2.0;
    T::of((2.0 * ((middle * middle - log / A).sqrt() - middle)).sqrt().copysign(x))
}

fn softmax<T: Real>(row: &mut [T], is_left_out: impl Fn(T) -> bool) {
    let greatest = row.iter().copied().filter(|&x| !is_left_out(x)).fold(T::neg_infinity(), T::max);
    row.iter_mut().for_each(|x| *x = if is_left_out(*x) { T::zero() } else { (*x - greatest).exp() });
    let sum = row.iter().fold(T::zero(), |sum, &x| sum + x);
    if sum != T::zero() {
        row.iter_mut().for_each(|x| *x /= sum);
    }
}

/// Transforms a sample's scores. Of a lone score only the probit is taken.
pub(super) fn transform<T: Real>(function: PostTransform, row: &mut [T]) {
    match function {
        PostTransform::Probit => row.iter_mut().for_each(|x| *x = probit(*x)),
        _ if row.len() == 1 => {}
        PostTransform::None => {}
        PostTransform::Logistic => row.iter_mut().for_each(|x| *x = logistic(*x)),
        PostTransform::Softmax => softmax(row, |_| false),
        PostTransform::SoftmaxZero => softmax(row, |x| x.abs() <= T::of(1e-7)),
    }
}

/// The final scores of two classes that share one, which is the second's probability or else its margin.
pub(super) fn pair<T: Real>(function: PostTransform, score: T, is_probability: bool) -> [T; 2] {
    match function {
        PostTransform::Logistic => [logistic(-score), logistic(score)],
        PostTransform::Probit => [-probit(score), probit(score)],
        _ if is_probability => [T::one() - score, score],
        _ => [-score, score],
    }
}

/// The position of the first greatest.
pub(super) fn best<T: PartialOrd + Copy>(scores: impl IntoIterator<Item = (usize, T)>) -> usize {
    scores.into_iter().reduce(|best, next| if next.1 > best.1 { next } else { best }).map_or(0, |best| best.0)
}

/// Fills a classifier's results. `decide` writes the scores of the sample of that index, and returns its class.
pub(super) fn classify(
    cpu: &Cpu,
    labels: &Tensor,
    cost: usize,
    outputs: &mut Outputs<'_>,
    decide: &(dyn Fn(usize, &mut [f32]) -> usize + Sync),
) -> Result<()> {
    ensure!(outputs.count() == 2, Model, "a classifier has 2 outputs, not {}", outputs.count());
    let width = outputs.shape(1)?[1];
    let mut rows: Vec<_> =
        outputs.slice::<f32>(1)?.chunks_exact_mut(width).map(|scores| (0, scores)).into_vec();
    cpu.pool.for_each_rows(&mut rows, 1, cost + width * SCORE_COST, |first, rows| {
        (first..).zip(rows).for_each(|(index, (class, scores))| *class = decide(index, scores));
    });
    let classes: Vec<usize> = rows.into_iter().map(|(class, _)| class).into_vec();
    pick(labels, labels, &classes, outputs.tensor(0)?)
}
