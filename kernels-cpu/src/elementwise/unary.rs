//! Numeric functions of one operand.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use sardonyx_ir::{Op, OpKind};
use sardonyx_simd::elementwise::{Program, Step, Value::*};
use sardonyx_simd::math::{Binary, Unary};

use super::loops::{Vectorized, is_single};
use super::{Number, map};
use crate::prelude::*;

/// The steps of a vector program for an operator on `f32`, if there is one.
fn vector_steps(op: &Op) -> Option<Vec<Step>> {
    let x = Input(0);
    let function = match op {
        Op::Abs(_) => Unary::Abs,
        Op::Neg(_) => Unary::Neg,
        Op::Ceil(_) => Unary::Ceil,
        Op::Floor(_) => Unary::Floor,
        Op::Round(_) => Unary::Round,
        Op::Reciprocal(_) => Unary::Reciprocal,
        Op::Sqrt(_) => Unary::Sqrt,
        Op::Exp(_) => Unary::Exp,
        Op::Log(_) => Unary::Log,
        Op::Erf(_) => Unary::Erf,
        Op::Sin(_) => Unary::Sin,
        Op::Cos(_) => Unary::Cos,
        Op::Tanh(_) => Unary::Tanh,
        Op::Relu(_) => Unary::Relu,
        Op::LeakyRelu(op) => Unary::LeakyRelu { alpha: op.alpha },
        Op::Elu(op) => Unary::Elu { alpha: op.alpha },
        Op::Sigmoid(_) => Unary::Sigmoid,
        Op::HardSigmoid(op) => Unary::HardSigmoid { alpha: op.alpha, beta: op.beta },
        Op::HardSwish(_) => Unary::HardSwish,
        Op::Swish(op) => Unary::Swish { alpha: op.alpha },
        Op::Gelu(op) if op.approximate == ops::Approximate::Tanh => Unary::GeluTanh,
        Op::Gelu(_) => Unary::Gelu,
        Op::Mish(_) => Unary::Mish,
        Op::Softplus(_) => Unary::Softplus,
        Op::Selu(op) => {
            let elu = Step::Unary(Unary::Elu { alpha: op.alpha }, x);
            return Some(vec![elu, Step::Binary(Binary::Mul, Step(0), Constant(op.gamma))]);
        }
        Op::Celu(op) if op.alpha == 1.0 => Unary::Elu { alpha: 1.0 },
        _ => return None,
    };
    Some(vec![Step::Unary(function, x)])
}

/// Declares each operator's formula in `f64`, which serves the types that have no better kernel.
macro_rules! formulas {
    (|$x:ident| $($name:ident $({ $($field:ident),+ })? => $formula:expr,)*) => {
        const KINDS: &[OpKind] = &[$(OpKind::$name),*];

        fn apply_formula(op: &Op, values: &mut [f64]) -> Result<()> {
            match op {
                $(Op::$name(_op) => {
                    $(let ops::$name { $($field),+ } = **_op;)?
                    for value in values {
                        let $x = *value;
                        *value = $formula;
                    }
                })*
                _ => bail!(Internal, "{} is not a function of one number", op.kind()),
            }
            Ok(())
        }
    };
}

formulas! { |x|
    Abs => x.abs(),
    Neg => -x,
    Sign => if x == 0.0 { 0.0 } else { x.signum() },
    Ceil => x.ceil(),
    Floor => x.floor(),
    Round => x.round_ties_even(),
    Reciprocal => 1.0 / x,
    Sqrt => x.sqrt(),
    Exp => x.exp(),
    Expm1 => x.exp_m1(),
    Log => x.ln(),
    Log1p => x.ln_1p(),
    Erf => libm::erf(x),
    Sin => x.sin(),
    Cos => x.cos(),
    Tan => x.tan(),
    Asin => x.asin(),
    Acos => x.acos(),
    Atan => x.atan(),
    Sinh => x.sinh(),
    Cosh => x.cosh(),
    Tanh => x.tanh(),
    Asinh => libm::asinh(x),
    Acosh => if x < 1.0 { f64::NAN } else { libm::acosh(x) },
    Atanh => libm::atanh(x),
    Relu => x.greater(0.0),
    LeakyRelu { alpha } => if x < 0.0 { x * f64::from(alpha) } else { x },
    ThresholdedRelu { alpha } => if x > f64::from(alpha) { x } else { 0.0 },
    Elu { alpha } => elu(x, alpha),
    Selu { alpha, gamma } => elu(x, alpha) * f64::from(gamma),
    Celu { alpha } => if x < 0.0 { f64::from(alpha) * (x / f64::from(alpha)).exp_m1() } else { x },
    Sigmoid => sigmoid(x),
    HardSigmoid { alpha, beta } => (f64::from(alpha) * x + f64::from(beta)).clamp(0.0, 1.0),
    HardSwish => x * (x / 6.0 + 0.5).clamp(0.0, 1.0),
    Swish { alpha } => x * sigmoid(f64::from(alpha) * x),
    Gelu { approximate } => match approximate {
        ops::Approximate::None => 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2),
        ops::Approximate::Tanh => x * sigmoid(2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x)),
    },
    Mish => x * softplus(x).tanh(),
    Softplus => softplus(x),
    Softsign => x / (1.0 + x.abs()),
    Shrink { bias, lambd } => match x {
        _ if x < -f64::from(lambd) => x + f64::from(bias),
        _ if x > f64::from(lambd) => x - f64::from(bias),
        _ => 0.0,
    },
}

fn elu(x: f64, alpha: f32) -> f64 {
    if x < 0.0 { f64::from(alpha) * x.exp_m1() } else { x }
}

fn sigmoid(x: f64) -> f64 {
    let small = (-x.abs()).exp();
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

pub(super) fn register(table: &mut Table) {
    for &kind in KINDS {
        table.enter(
            kind,
            Box::new(|node, _| {
                Ok(match vector_steps(&node.op).filter(|_| is_single(node)) {
                    Some(steps) => Box::new(Vectorized(Program::new(steps))),
                    None => Box::new(Scalar(node.op.clone())),
                })
            }),
        );
    }
}

/// An operator computed one element at a time.
struct Scalar(Op);

impl Scalar {
    fn apply<T: Number>(&self, cpu: &Cpu, input: &[T], output: &mut [T]) -> Result<()> {
        // These are exact in the operand's own type, which `f64` is not for 64-bit integers.
        match self.0 {
            Op::Abs(_) => map(cpu, input, output, T::magnitude),
            Op::Neg(_) if T::DTYPE.is_integer() => map(cpu, input, output, |x| T::ZERO.minus(x)),
            Op::Relu(_) => map(cpu, input, output, |x| x.greater(T::ZERO)),
            _ => return self.apply_in_double_precision(cpu, input, output),
        }
        Ok(())
    }

    fn apply_in_double_precision<T: Number>(&self, cpu: &Cpu, input: &[T], output: &mut [T]) -> Result<()> {
        const BLOCK: usize = 256;
        cpu.pool.try_for_each_rows(output, 1, 16, |first, output| {
            let mut buffer = [0.0; BLOCK];
            for (input, output) in input[first..].chunks(BLOCK).zip(output.chunks_mut(BLOCK)) {
                let wide = &mut buffer[..output.len()];
                wide.iter_mut().zip(input).for_each(|(wide, x)| *wide = x.to_f64());
                apply_formula(&self.0, wide)?;
                output.iter_mut().zip(wide).for_each(|(y, wide)| *y = T::from_f64(*wide));
            }
            Ok(())
        })
    }
}

impl Compute for Scalar {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = inputs.tensor(0)?;
        dispatch!(x.dtype(), T in numbers => self.apply::<T>(cpu, x.as_slice()?, outputs.slice(0)?))
    }
}
