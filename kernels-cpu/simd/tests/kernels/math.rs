use std::f64::consts::{FRAC_2_PI, PI, SQRT_2};

use half::{bf16, f16};
use sardonyx_simd::math::{Binary, Unary};
use sardonyx_simd::{Isa, convert};

use crate::harness::same;

const SPECIAL: [f32; 12] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    1e-45,
    -1e-40,
    88.72,
    f32::MAX,
    f32::MIN,
    f32::INFINITY,
    f32::NEG_INFINITY,
    f32::NAN,
];

/// By its series near zero, and by a continued fraction of the complement elsewhere. Returns `(erf, erfc)`.
fn erf(x: f64) -> (f64, f64) {
    if x.abs() < 2.0 {
        let terms = (0..60)
            .scan(x, |term, n| Some(std::mem::replace(term, *term * 2.0 * x * x / f64::from(2 * n + 3))));
        let erf = 2.0 / PI.sqrt() * (-x * x).exp() * terms.sum::<f64>();
        return (erf, 1.0 - erf);
    }
    let fraction = (1..60).rev().fold(x.abs(), |below, n| x.abs() + f64::from(n) / 2.0 / below);
    let tail = (-x * x).exp() / PI.sqrt() / fraction;
    if x > 0.0 { (1.0 - tail, tail) } else { (tail - 1.0, 2.0 - tail) }
}

pub(crate) fn unary(function: Unary, x: f64) -> f64 {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let softplus = x.max(0.0) + (-x.abs()).exp().ln_1p();
    match function {
        Unary::Relu => x.clamp(0.0, f64::INFINITY),
        Unary::LeakyRelu { alpha } => binary(Binary::PRelu, x, alpha.into()),
        Unary::Clip { min, max } => x.clamp(min.into(), max.into()),
        Unary::Sigmoid => sigmoid(x),
        Unary::Tanh => x.tanh(),
        Unary::HardSigmoid { alpha, beta } => (f64::from(alpha) * x + f64::from(beta)).clamp(0.0, 1.0),
        Unary::HardSwish => x * (x / 6.0 + 0.5).clamp(0.0, 1.0),
        Unary::Swish { alpha } => x * sigmoid(f64::from(alpha) * x),
        Unary::Gelu if x < -11.0 => x * 0.0,
        Unary::Gelu => x * (erf(-x / SQRT_2).1 / 2.0),
        Unary::GeluTanh => x * sigmoid(2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))),
        Unary::Erf => erf(x).0,
        Unary::Exp => x.exp(),
        Unary::Log => x.ln(),
        Unary::Sqrt => x.sqrt(),
        Unary::Reciprocal => x.recip(),
        Unary::Neg => -x,
        Unary::Abs => x.abs(),
        Unary::Square => x * x,
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Round => x.round_ties_even(),
        Unary::Softplus => softplus,
        Unary::Mish => x * softplus.tanh(),
        Unary::Elu { alpha } if x < 0.0 => f64::from(alpha) * x.exp_m1(),
        Unary::Elu { .. } => x,
        Unary::Sin => x.sin(),
        Unary::Cos => x.cos(),
    }
}

pub(crate) const BINARIES: [Binary; 7] =
    [Binary::Add, Binary::Sub, Binary::Mul, Binary::Div, Binary::Max, Binary::Min, Binary::PRelu];

pub(crate) fn binary(function: Binary, a: f64, b: f64) -> f64 {
    match function {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Max | Binary::Min if a.is_nan() || b.is_nan() => f64::NAN,
        Binary::Max => a.max(b),
        Binary::Min => a.min(b),
        Binary::PRelu if a < 0.0 => a * b,
        Binary::PRelu => a,
    }
}

/// The error allowed at `x`, in multiples of `f32::EPSILON` of the result, and the size below which a result
/// may be zero.
fn allowance(function: Unary, x: f64, isa: Isa) -> (f64, f64) {
    let fused = !["portable", "emulated"].contains(&isa.name());
    match function {
        Unary::Sigmoid | Unary::Swish { .. } | Unary::Mish if x < -80.0 => (4.0, 1e-36),
        // In the lower tail the exponential magnifies the rounding of its argument.
        Unary::GeluTanh if x < 0.0 => (4.0 - x.max(-11.0).powi(3) / 4.0, 1e-36),
        Unary::Gelu if x < 0.0 => (if fused { 8.0 } else { 8.0 + x.max(-11.0).powi(2) / 2.0 }, 0.0),
        Unary::Gelu => (8.0, 0.0),
        _ => (4.0, 0.0),
    }
}

#[test]
fn unary_functions_are_accurate_in_relative_terms() {
    use Unary::*;
    let every_magnitude = (0..=u32::MAX).step_by(104_729).map(f32::from_bits);
    let moderate = (-12_000..12_000).map(|i| i as f32 / 113.0);
    let near_zeros_of_sine = (0..6000).map(|i| (f64::from(i) * PI / 2.0) as f32);
    let inputs: Vec<f32> = every_magnitude.chain(moderate).chain(near_zeros_of_sine).chain(SPECIAL).collect();
    let plain = [Relu, Sigmoid, Tanh, HardSwish, Gelu, GeluTanh, Erf, Exp, Log, Sqrt, Reciprocal, Neg, Abs];
    let more =
        [Square, Floor, Ceil, Round, Softplus, Mish, Sin, Cos, Swish { alpha: 1.0 }, Elu { alpha: 1.5 }];
    let linear =
        [LeakyRelu { alpha: 0.1 }, Clip { min: -1.0, max: 6.0 }, HardSigmoid { alpha: 0.25, beta: 0.5 }];
    for function in plain.into_iter().chain(more).chain(linear) {
        let expected: Vec<f64> = inputs.iter().map(|&x| unary(function, x.into())).collect();
        for isa in Isa::available() {
            let mut outputs = vec![0.0; inputs.len()];
            function.apply(isa, &inputs, &mut outputs);
            for ((&x, &found), &expected) in inputs.iter().zip(&outputs).zip(&expected) {
                let (epsilons, floor) = allowance(function, x.into(), isa);
                let allowed = (epsilons * f64::from(f32::EPSILON) * expected.abs()).max(floor).max(3e-45);
                let close = expected.is_finite() && (f64::from(found) - expected).abs() <= allowed;
                assert!(
                    close || same(found, expected as f32),
                    "{isa}: {function:?}({x:e}) is {found:e}, not {expected:e}"
                );
            }
            let mut shifted = inputs[3..].to_vec();
            shifted.chunks_mut(23).for_each(|part| function.apply_in_place(isa, part));
            assert!(
                shifted.iter().zip(&outputs[3..]).all(|(&a, &b)| same(a, b)),
                "{isa}: {function:?} depends on position"
            );
        }
    }
}

#[test]
fn binary_functions_are_exact_with_scalars_on_either_side() {
    let values = SPECIAL.repeat(3);
    for (isa, function) in
        Isa::available().into_iter().flat_map(|isa| BINARIES.map(|function| (isa, function)))
    {
        for scalar in SPECIAL {
            let (mut right, mut left, mut both) = (vec![0.0; 36], vec![0.0; 36], values.clone());
            function.apply(isa, &values, &[scalar], &mut right);
            function.apply(isa, &[scalar], &values, &mut left);
            function.apply_in_place(isa, &mut both, &[scalar; 36]);
            for (i, &x) in values.iter().enumerate() {
                for (found, a, b) in [(right[i], x, scalar), (left[i], scalar, x), (both[i], x, scalar)] {
                    let expected = binary(function, a.into(), b.into()) as f32;
                    assert!(
                        found == expected || same(found, expected),
                        "{isa}: {function:?}({a}, {b}) is {found}"
                    );
                }
            }
        }
    }
}

#[test]
fn sixteen_bit_conversions_agree_with_scalar_ones() {
    let halves: Vec<f16> = (1..=u16::MAX).map(f16::from_bits).collect();
    let brains: Vec<bf16> = (1..=u16::MAX).map(bf16::from_bits).collect();
    let ties = (1..=u32::from(u16::MAX)).map(|high| f32::from_bits((high << 16) | (0x7fff + high % 3)));
    let singles: Vec<f32> = ties.collect();
    for isa in Isa::available() {
        let mut wide = vec![0.0; halves.len()];
        convert::f16_to_f32(isa, &halves, &mut wide);
        assert!(wide.iter().zip(&halves).all(|(&wide, narrow)| same(wide, narrow.to_f32())), "{isa}");
        convert::bf16_to_f32(isa, &brains, &mut wide);
        assert!(wide.iter().zip(&brains).all(|(&wide, narrow)| same(wide, narrow.to_f32())), "{isa}");
        let mut narrow = brains.clone();
        convert::f32_to_bf16(isa, &singles, &mut narrow);
        assert!(
            narrow.iter().zip(&singles).all(|(narrow, &x)| narrow.to_bits() == bf16::from_f32(x).to_bits()),
            "{isa}"
        );
    }
    let mut narrow = halves;
    convert::f32_to_f16(&singles, &mut narrow);
    assert!(narrow.iter().zip(&singles).all(|(narrow, &x)| narrow.to_bits() == f16::from_f32(x).to_bits()));
}
