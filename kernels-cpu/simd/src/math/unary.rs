//! Functions of one value.

use super::{Floats, Source, Target, in_steps};
use crate::Isa;
use crate::simd::{Kernel, Simd};

/// A function of one value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    /// `max(x, 0)`.
    Relu,
    /// `x`, times `alpha` if it is negative.
    LeakyRelu {
        /// The slope below zero.
        alpha: f32,
    },
    /// `min(max(x, min), max)`.
    Clip {
        /// The lower bound.
        min: f32,
        /// The upper bound, which wins if the two cross.
        max: f32,
    },
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
    /// `alpha * x + beta`, clipped to `0..=1`.
    HardSigmoid {
        /// The slope.
        alpha: f32,
        /// The value at zero.
        beta: f32,
    },
    /// `x` times `x / 6 + 1 / 2` clipped to `0..=1`.
    HardSwish,
    /// `x * sigmoid(alpha * x)`.
    Swish {
        /// The steepness of the gate.
        alpha: f32,
    },
    /// `x * (1 + erf(x / √2)) / 2`.
    ///
    /// Below -11, where it is under 3e-27, it is zero.
    Gelu,
    /// The approximation of [`Gelu`](Self::Gelu) by `tanh`.
    GeluTanh,
    /// The error function.
    Erf,
    /// The exponential.
    Exp,
    /// The natural logarithm.
    Log,
    /// The square root.
    Sqrt,
    /// `1 / x`.
    Reciprocal,
    /// `-x`.
    Neg,
    /// The magnitude.
    Abs,
    /// `x * x`.
    Square,
    /// The integer at or below.
    Floor,
    /// The integer at or above.
    Ceil,
    /// The nearest integer, ties to even.
    Round,
    /// `log(1 + exp(x))`.
    Softplus,
    /// `x * tanh(softplus(x))`.
    Mish,
    /// `x`, or `alpha * (exp(x) - 1)` if it is negative.
    Elu {
        /// The magnitude of the lower limit.
        alpha: f32,
    },
    /// The sine.
    Sin,
    /// The cosine.
    Cos,
}

impl Unary {
    /// Writes the function of each value of `input` to `output`.
    ///
    /// # Panics
    /// If the lengths differ.
    pub fn apply(self, isa: Isa, input: &[f32], output: &mut [f32]) {
        assert_eq!(input.len(), output.len(), "the input and the output of {self:?} differ in length");
        let source = Source::rows(input.as_ptr(), input.len());
        // SAFETY: both are whole slices of one length.
        isa.dispatch(unsafe { UnaryBlock::new(self, source, Target::slice(output)) });
    }

    /// Replaces each value by its function.
    pub fn apply_in_place(self, isa: Isa, values: &mut [f32]) {
        let target = Target::slice(values);
        // SAFETY: the source is the target, which is a whole slice.
        isa.dispatch(unsafe { UnaryBlock::new(self, target.as_source(), target) });
    }

    /// The rough cost of one value, in the units of [`ThreadPool::for_each_range`](crate::ThreadPool::for_each_range).
    pub fn cost(self) -> usize {
        use Unary::*;
        match self {
            Relu | LeakyRelu { .. } | Clip { .. } | Neg | Abs | Square | Floor | Ceil | Round => 1,
            HardSigmoid { .. } | HardSwish | Sqrt | Reciprocal => 2,
            Sigmoid | Tanh | Swish { .. } | Exp | Elu { .. } | Sin | Cos => 4,
            Gelu | GeluTanh | Erf | Log | Softplus | Mish => 6,
        }
    }

    /// The bounds, if all that the function does is clamp.
    pub(crate) fn bounds(self) -> Option<(f32, f32)> {
        match self {
            Self::Relu => Some((0.0, f32::INFINITY)),
            Self::Clip { min, max } if !min.is_nan() && !max.is_nan() => Some((min, max)),
            _ => None,
        }
    }
}

/// Applies a function to a block of rows.
pub(crate) struct UnaryBlock {
    function: Unary,
    source: Source,
    target: Target,
}

impl UnaryBlock {
    /// # Safety
    /// When the kernel runs, `source` has whole rows in the shape of `target`, both are valid, and they are the
    /// same block or do not overlap.
    #[inline(always)]
    pub(crate) unsafe fn new(function: Unary, source: Source, target: Target) -> Self {
        Self { function, source, target }
    }
}

impl Kernel for UnaryBlock {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let (source, target) = (self.source, self.target.flattened(&[self.source]));
        macro_rules! map {
            (|$x:ident| $formula:expr) => {
                for row in 0..target.rows {
                    // SAFETY: `new` was promised these rows, and the steps stay within one.
                    unsafe {
                        let from = source.start.add(row * source.row_stride);
                        let to = target.start.add(row * target.row_stride);
                        in_steps!(S, 2, target.columns, |at, count, N| {
                            let $x = Floats::<S, N>::load(s, from.add(at), count);
                            $formula.store(to.add(at), count)
                        });
                    }
                }
            };
        }
        match self.function {
            Unary::Relu => map!(|x| x.at_least(0.0)),
            Unary::LeakyRelu { alpha } => map!(|x| x.leaky_relu(alpha)),
            Unary::Clip { min, max } => map!(|x| x.at_least(min).at_most(max)),
            Unary::Sigmoid => map!(|x| x.sigmoid()),
            Unary::Tanh => map!(|x| x.tanh()),
            Unary::HardSigmoid { alpha, beta } => map!(|x| x.mul_add(alpha, beta).at_least(0.0).at_most(1.0)),
            Unary::HardSwish => map!(|x| x.hard_swish()),
            Unary::Swish { alpha } => map!(|x| x / (x * -alpha).one_plus_exp()),
            Unary::Gelu => map!(|x| x.gelu()),
            Unary::GeluTanh => map!(|x| x.gelu_tanh()),
            Unary::Erf => map!(|x| x.erf()),
            Unary::Exp => map!(|x| x.exp()),
            Unary::Log => map!(|x| x.ln()),
            Unary::Sqrt => map!(|x| x.sqrt()),
            Unary::Reciprocal => map!(|x| x.constant(1.0) / x),
            Unary::Neg => map!(|x| -x),
            Unary::Abs => map!(|x| x.abs()),
            Unary::Square => map!(|x| x * x),
            Unary::Floor => map!(|x| x.floor()),
            Unary::Ceil => map!(|x| x.ceil()),
            Unary::Round => map!(|x| x.round()),
            Unary::Softplus => map!(|x| x.softplus()),
            Unary::Mish => map!(|x| x.mish()),
            Unary::Elu { alpha } => map!(|x| (x.at_most(0.0).exp_m1() * alpha).when(x.lt(0.0), x)),
            Unary::Sin => map!(|x| x.sin()),
            Unary::Cos => map!(|x| x.cos()),
        }
    }
}
