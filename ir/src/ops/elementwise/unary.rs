//! Functions of one tensor.

use super::rules::Class;
use super::symbolic::{truth, zip};
use crate::ops::prelude::*;

/// Each entry gives the operand's class, the rule for the result's type and perhaps the function on symbolic elements.
macro_rules! unary {
    ($(
        $(#[$doc:meta])* $name:ident($since:literal) $({ $($fields:tt)+ })?: $class:ident.$types:ident
        $(, |$x:ident| $contents:expr)? $(, upgrade $upgrade:ident)?;
    )*) => {$(
        operator! { $(#[$doc])* $name(since $since, inputs 1..=1) $({ $($fields)+ })? }

        impl Operator for $name {
            $(fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
                $upgrade(draft)
            })?

            fn types(&self, operands: &Operands<'_>) -> Result<Types> {
                Class::$class.$types(operands)
            }

            fn shapes(&self, operands: &Operands<'_>) -> Inferred {
                Ok(operands.shape(0)?.into())
            }

            $(fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
                zip(operands, |elements| {
                    let $x = &elements[0];
                    $contents
                })
            })?
        }
    )*};
}

keywords! {
    /// How [`Gelu`] is computed.
    Approximate { None = "none", Tanh = "tanh" }
}

unary! {
    /// The magnitude.
    Abs(1): Numbers.same, |x| x.maximum(-x);
    /// `-x`.
    Neg(1): Numbers.same, |x| -x;
    /// -1, 0 or 1.
    Sign(9): Numbers.same, |x| x.maximum(-1).minimum(1);
    /// The integer at or above.
    Ceil(1): Floats.same;
    /// The integer at or below.
    Floor(1): Floats.same;
    /// The nearest integer, ties to even.
    Round(11): Floats.same;
    /// `1 / x`.
    Reciprocal(1): Floats.same;
    /// The square root.
    Sqrt(1): Floats.same;
    /// The exponential.
    Exp(1): Floats.same;
    /// `exp(x) - 1`, accurate near zero.
    Expm1(29): Floats.same;
    /// The natural logarithm.
    Log(1): Floats.same;
    /// `log(1 + x)`, accurate near zero.
    Log1p(29): Floats.same;
    /// The error function.
    Erf(9): Numbers.same;
    /// The sine.
    Sin(7): Floats.same;
    /// The cosine.
    Cos(7): Floats.same;
    /// The tangent.
    Tan(7): Floats.same;
    /// The inverse sine.
    Asin(7): Floats.same;
    /// The inverse cosine.
    Acos(7): Floats.same;
    /// The inverse tangent.
    Atan(7): Floats.same;
    /// The hyperbolic sine.
    Sinh(9): Floats.same;
    /// The hyperbolic cosine.
    Cosh(9): Floats.same;
    /// The hyperbolic tangent.
    Tanh(1): Floats.same;
    /// The inverse hyperbolic sine.
    Asinh(9): Floats.same;
    /// The inverse hyperbolic cosine.
    Acosh(9): Floats.same;
    /// The inverse hyperbolic tangent.
    Atanh(9): Floats.same;

    /// `max(x, 0)`.
    Relu(1): Numbers.same, |x| x.maximum(0);
    /// `x`, times `alpha` if it is negative.
    LeakyRelu(1) { alpha: f32 = 0.01 }: Floats.same;
    /// `x` if it exceeds `alpha`, else 0.
    ThresholdedRelu(1) { alpha: f32 = 1.0 }: Floats.same;
    /// `x`, or `alpha * (exp(x) - 1)` if it is negative.
    Elu(1) { alpha: f32 = 1.0 }: Floats.same;
    /// [`Elu`] times `gamma`.
    Selu(1) { alpha: f32 = 1.673_263_2, gamma: f32 = 1.050_701 }: Floats.same, upgrade upgrade_selu;
    /// `max(0, x) + min(0, alpha * (exp(x / alpha) - 1))`.
    Celu(12) { alpha: f32 = 1.0 }: Floats.same;
    /// `1 / (1 + exp(-x))`.
    Sigmoid(1): Floats.same;
    /// `alpha * x + beta`, clipped to `0..=1`.
    HardSigmoid(1) { alpha: f32 = 0.2, beta: f32 = 0.5 }: Floats.same;
    /// `x` times `x / 6 + 1 / 2` clipped to `0..=1`.
    HardSwish(14): Floats.same;
    /// `x * sigmoid(alpha * x)`.
    Swish(24) { alpha: f32 = 1.0 }: Floats.same;
    /// `x * (1 + erf(x / √2)) / 2`, or its approximation.
    Gelu(20) { approximate: Approximate = Approximate::None }: Floats.same;
    /// `x * tanh(softplus(x))`.
    Mish(18): Floats.same;
    /// `log(1 + exp(x))`.
    Softplus(1): Floats.same;
    /// `x / (1 + |x|)`.
    Softsign(1): Floats.same;
    /// 0 within `lambd` of zero, and elsewhere `x` moved towards zero by `bias`.
    Shrink(9) { bias: f32 = 0.0, lambd: f32 = 0.5 }: Numbers.same;

    /// Logical negation.
    Not(1): Booleans.same, |x| truth(*x == 0, *x == 1);
    /// Every bit flipped.
    BitwiseNot(18): Integers.same, |x| -x - 1;
    /// Whether an element is NaN.
    IsNaN(9): AllFloats.predicate;
    /// Whether an element is an infinity of a wanted sign.
    IsInf(10) { detect_negative: bool = true, detect_positive: bool = true }: AllFloats.predicate;
}

fn upgrade_selu(draft: &mut Draft<'_>) -> Result<()> {
    if draft.opset < 6 {
        draft.default_to("alpha", 1.6732f32);
        draft.default_to("gamma", 1.0507f32);
    }
    Ok(())
}
