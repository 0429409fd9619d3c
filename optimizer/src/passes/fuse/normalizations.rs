//! Layer and root-mean-square normalization.

use OpKind::*;

use super::activations::scalar;
use super::{fuse, require_fusable};
use crate::prelude::*;

pub(super) fn rules() -> Vec<Rule> {
    vec![layer_norm(), tensorflow_layer_norm(), layer_norm_bias(), rms_norm()]
}

fn mean_of(x: Pattern) -> Pattern {
    either([op(ReduceMean, [x]), op(GlobalAveragePool, [x])])
}

fn square(x: Pattern) -> Pattern {
    either([op(Pow, [x, number(2.0)]), x * x])
}

/// The parts of `sqrt(mean(x²) + epsilon)`.
#[derive(Clone, Copy)]
struct Spread {
    mean_square: Pattern,
    epsilon: Pattern,
    root: Pattern,
    reciprocal: Pattern,
}

impl Spread {
    fn of(x: Pattern) -> Self {
        Self::adjusted(x, |mean_square| mean_square)
    }

    /// With something done to the mean square before `epsilon` is added.
    fn adjusted(x: Pattern, adjust: impl FnOnce(Pattern) -> Pattern) -> Self {
        let (mean_square, epsilon) = (mean_of(square(x)), constant());
        let sum = adjust(mean_square) + epsilon;
        let root = either([op(Sqrt, [sum]), op(Pow, [sum, number(0.5)])]);
        let reciprocal = either([op(Reciprocal, [root]), number(1.0) / root, op(Pow, [sum, number(-0.5)])]);
        Self { mean_square, epsilon, root, reciprocal }
    }

    /// `x` divided by the root, and perhaps scaled.
    fn dividing(self, x: Pattern, scale: Pattern) -> Pattern {
        either([
            x / self.root * scale,
            product(x, self.reciprocal, scale),
            x / self.root,
            x * self.reciprocal,
        ])
    }
}

/// How many axes, which must be the last and be kept, a mean runs over.
fn axes_averaged(found: &Match<'_, '_>, mean: Pattern) -> Option<usize> {
    let node = found.node(mean)?;
    let rank = found.rank(node.input(0))?;
    let Op::ReduceMean(reduce) = &node.op else { return rank.checked_sub(2).filter(|&count| count > 0) };
    let axes = node.input(1).map_or(Some(Vec::new()), |axes| found.integers(axes))?;
    let reduced = ops::reduced_axes(&axes, reduce.noop_with_empty_axes, rank).ok()?;
    found.require(reduce.keepdims, "a mean does not keep its axes")?;
    found.require(reduced.is_sorted() && reduced.contains(&true), "a mean is not over the last axes")?;
    Some(reduced.iter().filter(|&&is_reduced| is_reduced).count())
}

/// The lengths of the last `count` axes of `x`.
fn last_lengths(found: &Match<'_, '_>, x: ValueId, count: usize) -> Option<Vec<usize>> {
    let dims = found.dims(x)?;
    let lengths = dims[dims.len().checked_sub(count)?..].iter().map(Dim::as_usize).collect::<Option<_>>();
    lengths.or_else(|| found.decline("the normalized axes have no fixed length"))
}

/// Whether a value can be the scale or bias of a normalization over axes of these lengths.
fn is_parameter(found: &Match<'_, '_>, value: ValueId, lengths: &[usize]) -> bool {
    let shape = found.fact(value).and_then(Fact::fixed_shape).unwrap_or_default();
    let leading = shape.strip_suffix(lengths);
    leading.is_some_and(|ones| {
        ones.is_empty() || (ones.iter().all(|&n| n == 1) && found.tensor(value).is_some())
    })
}

/// A scale or bias in exactly the shape of the normalized axes, which is all that some engines take.
fn parameter(found: &mut Match<'_, '_>, value: ValueId, lengths: &[usize]) -> Option<ValueId> {
    if !is_parameter(found, value, lengths) {
        return None;
    }
    if found.rank(value)? == lengths.len() {
        return Some(value);
    }
    let tensor = found.tensor(value)?.reshaped(lengths).ok()?;
    Some(found.constant(tensor))
}

/// The axis, epsilon and scale of a normalization of `x` in which every one of `means` is over the same axes.
fn settings(
    found: &mut Match<'_, '_>,
    [x, epsilon, scale]: [Pattern; 3],
    means: &[Pattern],
) -> Option<(i64, f32, ValueId)> {
    let counts: Vec<_> = means.iter().map(|&mean| axes_averaged(found, mean)).collect::<Option<_>>()?;
    found.require(counts.iter().all(|&count| count == counts[0]), "the means are over different axes")?;
    let lengths = last_lengths(found, found[x], counts[0])?;
    let epsilon =
        scalar(found, found[epsilon]).or_else(|| found.decline("epsilon is not a single number"))?;
    let scale = match found.get(scale) {
        Some(scale) => parameter(found, scale, &lengths)?,
        None if is_scaled_next(found, &lengths) => return None,
        None => {
            require_fusable(found)?;
            let (dtype, count) =
                (found.dtype(x)?, lengths.iter().try_fold(1usize, |n, &k| n.checked_mul(k))?);
            found.require_room(count.checked_mul(dtype.size())?)?;
            let ones = found.check(Tensor::from_f64s(dtype, &lengths, &vec![1.0; count]))?;
            found.constant(ones)
        }
    };
    Some((-(counts[0] as i64), epsilon, scale))
}

/// Whether the rule will match again one node on, with a scale.
fn is_scaled_next(found: &Match<'_, '_>, lengths: &[usize]) -> bool {
    let is_scale = |&value: &ValueId| {
        value != found.output()
            && is_parameter(found, value, lengths)
            && found.rank(value) <= found.rank(found.output())
    };
    let next = found.graph().sole_consumer(found.output());
    next.is_some_and(|node| node.op.kind() == Mul && node.inputs.iter().flatten().any(is_scale))
}

fn layer_norm() -> Rule {
    let (x, scale) = (any(), any());
    let mean = mean_of(x);
    let deviation = x - mean;
    // Keras takes from the variance the square of the deviations' mean, which is only a rounding error.
    let drift = mean_of(deviation);
    let spread = Spread::adjusted(deviation, |variance| {
        either([variance, op(Max, [variance - square(drift), number(0.0)])])
    });
    Rule::new("layer-norm", spread.dividing(deviation, scale), move |found| {
        let means = [mean, spread.mean_square, if found.get(drift).is_some() { drift } else { mean }];
        let (axis, epsilon, scale) = settings(found, [x, spread.epsilon, scale], &means)?;
        fuse(found, ops::LayerNormalization { axis, epsilon, ..Default::default() }, [found[x], scale])
    })
}

/// TensorFlow applies the statistics as a batch normalization would.
fn tensorflow_layer_norm() -> Rule {
    let (x, scale, bias) = (any(), any(), any());
    let mean = mean_of(x);
    let spread = Spread::of(x - mean);
    let gain = spread.reciprocal * scale;
    Rule::new("layer-norm-by-gain", x * gain + (bias - mean * gain), move |found| {
        let (axis, epsilon, scale) =
            settings(found, [x, spread.epsilon, scale], &[mean, spread.mean_square])?;
        let lengths = last_lengths(found, found[x], -axis as usize)?;
        let bias = parameter(found, found[bias], &lengths)?;
        fuse(found, ops::LayerNormalization { axis, epsilon, ..Default::default() }, [found[x], scale, bias])
    })
}

fn layer_norm_bias() -> Rule {
    let (x, scale, bias) = (any(), any(), any());
    let normalized = op(LayerNormalization, [x, scale]);
    Rule::new("layer-norm-bias", normalized + bias, move |found| {
        let unbiased = found.node(normalized).filter(|node| node.input(2).is_none())?;
        let rank = found.rank(x)?;
        let axis = ops::resolve_axis(found.op::<ops::LayerNormalization>(normalized)?.axis, rank).ok()?;
        let (op, lengths) = (unbiased.op.clone(), last_lengths(found, found[x], rank - axis)?);
        let bias = parameter(found, found[bias], &lengths)?;
        fuse(found, op, [found[x], found[scale], bias])
    })
}

fn rms_norm() -> Rule {
    let (x, scale) = (any(), any());
    let spread = Spread::of(x);
    Rule::new("rms-norm", spread.dividing(x, scale), move |found| {
        let (axis, epsilon, scale) = settings(found, [x, spread.epsilon, scale], &[spread.mean_square])?;
        fuse(found, ops::RMSNormalization { axis, epsilon, ..Default::default() }, [found[x], scale])
    })
}
