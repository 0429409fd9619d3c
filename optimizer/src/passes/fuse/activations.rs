//! Activation functions that exporters spell out.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use OpKind::*;

use super::{fuse, require_fusable};
use crate::prelude::*;

pub(super) fn rules() -> Vec<Rule> {
    vec![gelu(), tanh_gelu(), swish(), mish(), hard_sigmoid(), unit_clip(), hard_gate(), hard_swish()]
}

/// `x / divisor`, which may be written as a product.
fn over(x: Pattern, divisor: f64) -> Pattern {
    either([x / divisor, x * divisor.recip()])
}

/// `a * b / divisor`, wherever the division stands.
fn product_over(a: Pattern, b: Pattern, divisor: f64) -> Pattern {
    either([over(a * b, divisor), over(a, divisor) * b, a * over(b, divisor)])
}

fn gelu() -> Rule {
    let x = any();
    let erf = op(Erf, [over(x, SQRT_2)]);
    // TensorFlow writes `erfc(-x / √2)`.
    let twice_cdf =
        either([erf + 1.0, number(1.0) - op(Erf, [either([over(-x, SQRT_2), over(x, -SQRT_2)])])]);
    let formula = either([product_over(x, twice_cdf, 2.0), x * (over(erf, 2.0) + 0.5)]);
    Rule::new("gelu", formula, move |found| fuse(found, ops::Gelu::default(), [found[x]]))
}

fn tanh_gelu() -> Rule {
    let (x, slope, bend) = (any(), number(FRAC_2_PI.sqrt()), number(0.044715));
    let cubic = either([bend * op(Pow, [x, number(3.0)]), product(bend, x * x, x), bend * x * x * x]);
    let argument = either([slope * (x + cubic), product(slope, x, product(bend, x, x) + 1.0)]);
    Rule::new("tanh-gelu", product_over(x, op(Tanh, [argument]) + 1.0, 2.0), move |found| {
        fuse(found, ops::Gelu { approximate: ops::Approximate::Tanh }, [found[x]])
    })
}

fn swish() -> Rule {
    let (x, alpha) = (any(), constant());
    let formula = either([x * op(Sigmoid, [either([x, x * alpha])]), x / (op(Exp, [-x]) + 1.0)]);
    Rule::new("swish", formula, move |found| {
        let alpha = found.get(alpha).map_or(Some(1.0), |alpha| scalar(found, alpha))?;
        fuse(found, ops::Swish { alpha }, [found[x]])
    })
}

fn mish() -> Rule {
    let x = any();
    Rule::new("mish", x * op(Tanh, [op(Softplus, [x])]), move |found| fuse(found, ops::Mish, [found[x]]))
}

/// A constant that an attribute can stand for.
pub(super) fn scalar(found: &Match<'_, '_>, value: ValueId) -> Option<f32> {
    let cannot_add_axes = found.rank(value) == Some(0) || found.rank(found.output()).is_some();
    Some(found.number(value).filter(|_| cannot_add_axes)? as f32)
}

fn clip(x: Pattern, high: f64) -> Pattern {
    let (low, high) = (number(0.0), number(high));
    either([
        op(Clip, [x, low, high]),
        op(Min, [either([op(Relu, [x]), op(Max, [x, low])]), high]),
        op(Max, [op(Min, [x, high]), low]),
    ])
}

/// The `HardSigmoid` within `HardSwish`.
const SIXTHS: ops::HardSigmoid = ops::HardSigmoid { alpha: 1.0 / 6.0, beta: 0.5 };

fn hard_sigmoid() -> Rule {
    let x = any();
    Rule::new("hard-sigmoid", over(clip(x + 3.0, 6.0), 6.0), move |found| fuse(found, SIXTHS, [found[x]]))
}

fn unit_clip() -> Rule {
    let (x, factor, divisor, beta) = (any(), constant(), constant(), constant());
    Rule::new("unit-clip", clip(either([x * factor, x / divisor]) + beta, 1.0), move |found| {
        let alpha = match found.get(factor) {
            Some(factor) => scalar(found, factor)?,
            None => scalar(found, found[divisor])?.recip(),
        };
        let beta = scalar(found, found[beta])?;
        fuse(found, ops::HardSigmoid { alpha, beta }, [found[x]])
    })
}

/// A step towards `HardSwish` that pays off even in an opset without it.
fn hard_gate() -> Rule {
    let (x, gated) = (any(), any());
    Rule::new("hard-gate", product_over(gated, clip(x + 3.0, 6.0), 6.0), move |found| {
        require_fusable(found)?;
        let gate = found.apply(SIXTHS, [x])?;
        found.replace(ops::Mul, [found[gated], gate])
    })
}

fn hard_swish() -> Rule {
    let x = any();
    let gate = op(HardSigmoid, [x]);
    Rule::new("hard-swish", x * gate, move |found| {
        let &ops::HardSigmoid { alpha, beta } = found.op(gate)?;
        let is_sixths = (alpha - SIXTHS.alpha).abs() < 1e-7 && beta == SIXTHS.beta;
        found.require(is_sixths, format_args!("alpha and beta are {alpha} and {beta}, not 1/6 and 1/2"))?;
        fuse(found, ops::HardSwish, [found[x]])
    })
}
