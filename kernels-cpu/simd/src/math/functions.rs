//! Transcendental functions, each within a few units in the last place of the result.
//!
//! The polynomials are minimax fits of the relative error over the reduced range.

use std::f32::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LOG2_E, SQRT_2};

use super::Floats;
use crate::simd::{MAX_LANES, Simd};

/// `ln 2` in two parts. The first is short, so that its products with exponents are exact.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
/// `π` in four parts; the first three have 11 bits.
const PI: [f32; 4] = [3.140_625, 9.675_026e-4, 1.509_906_7e-7, 5.126_688e-12];
/// Adding this rounds to an integer and leaves it in the lowest bits.
const ROUNDER: f32 = (3 << 22) as f32;
/// The same, with the bias of an exponent added.
const EXPONENT_ROUNDER: f32 = ROUNDER + 127.0;
/// `exp(r)` for `|r| <= ln(2) / 2`.
const EXP: [f32; 6] = [1.0, 0.999_999_7, 0.499_991_45, 0.166_676_4, 0.041_898_39, 0.008_290_229];

impl<S: Simd, const N: usize> Floats<S, N> {
    /// `(r, n + EXPONENT_ROUNDER)` such that `self = r + n ln 2` and `r` is small.
    #[inline(always)]
    fn reduce_by_ln_2(self) -> (Self, Self) {
        let rounded = self.mul_add(LOG2_E, EXPONENT_ROUNDER);
        let n = rounded - EXPONENT_ROUNDER;
        (n.neg_mul_add(LN_2[1], n.neg_mul_add(LN_2[0], self)), rounded)
    }

    #[inline(always)]
    pub(crate) fn exp(self) -> Self {
        let (r, rounded) = self.at_least(-104.0).at_most(89.0).reduce_by_ln_2();
        // Two factors reach the subnormal numbers and the largest ones, which one power of two cannot.
        let half = (rounded - EXPONENT_ROUNDER).mul_add(0.5, EXPONENT_ROUNDER);
        let rest = rounded - (half - EXPONENT_ROUNDER);
        r.polynomial(EXP) * half.low_bits_to_exponent() * rest.low_bits_to_exponent()
    }

    /// `exp` of values up to 88. Below -87.7 it is exactly zero.
    #[inline(always)]
    pub(crate) fn exp_bounded(self) -> Self {
        let (r, rounded) = self.at_least(-88.0).reduce_by_ln_2();
        r.polynomial(EXP) * rounded.low_bits_to_exponent()
    }

    /// A cheaper [`exp_bounded`](Self::exp_bounded) for an argument that is itself a rounded difference, as in
    /// softmax: what one part of `ln 2` loses is no more than that rounding did.
    #[inline(always)]
    pub(crate) fn exp_of_difference(self) -> Self {
        let bounded = self.at_least(-88.0);
        let rounded = bounded.mul_add(LOG2_E, EXPONENT_ROUNDER);
        let r = (rounded - EXPONENT_ROUNDER).neg_mul_add(std::f32::consts::LN_2, bounded);
        r.polynomial(EXP) * rounded.low_bits_to_exponent()
    }

    /// `1 + exp(self)`; infinite above 88.4.
    #[inline(always)]
    pub(crate) fn one_plus_exp(self) -> Self {
        let (r, rounded) = self.at_least(-88.0).at_most(89.0).reduce_by_ln_2();
        r.polynomial(EXP).mul_add(rounded.low_bits_to_exponent(), 1.0)
    }

    /// `exp(self) - 1` of values up to 88.
    #[inline(always)]
    pub(crate) fn exp_m1(self) -> Self {
        let (r, rounded) = self.at_least(-20.0).reduce_by_ln_2();
        let series = r.polynomial([0.499_999_97, 0.166_665_43, 0.041_667_2, 0.008_366_58, 0.001_388_251]);
        let power = rounded.low_bits_to_exponent();
        (r * r).mul_add(series, r).mul_add(power, power - 1.0)
    }

    /// `ln(1 + self)` for values from -0.5 to 1.
    #[inline(always)]
    fn ln_1p(self) -> Self {
        // With `t = f / (2 + f)` this is `2 atanh(t)`, and `2t = f - ft` keeps the leading term exact.
        let t = self / (self + 2.0);
        let square = t * t;
        let series = square.polynomial([0.333_332_06, 0.200_108_5, 0.139_995_71, 0.140_122_3]);
        t.neg_mul_add((square + square).neg_mul_add(series, self), self)
    }

    #[inline(always)]
    pub(crate) fn ln(self) -> Self {
        const UNIT_OF_EXPONENT: f32 = (1 << 23) as f32;
        let subnormal = self.lt(f32::MIN_POSITIVE);
        let normal = (self * UNIT_OF_EXPONENT).when(subnormal, self);
        // The exponent that leaves a mantissa between √½ and √2.
        let exponent_bits = normal.sub_bits(FRAC_1_SQRT_2).and_bits(f32::NEG_INFINITY);
        let correction = self.constant(-23.0).when(subnormal, 0.0);
        let exponent = exponent_bits.bits_to_float().mul_add(1.0 / UNIT_OF_EXPONENT, correction);
        let fraction = (normal.sub_bits(exponent_bits) - 1.0).ln_1p();
        let finite = exponent.mul_add(LN_2[0], exponent.mul_add(LN_2[1], fraction));
        let not_positive = self.constant(f32::NEG_INFINITY).when(self.eq(0.0), f32::NAN);
        not_positive.when(self.le(0.0), finite.when(self.lt(f32::INFINITY), self))
    }

    #[inline(always)]
    pub(crate) fn leaky_relu(self, alpha: f32) -> Self {
        (self * alpha).when(self.lt(0.0), self)
    }

    #[inline(always)]
    pub(crate) fn hard_swish(self) -> Self {
        self * ((self + 3.0).at_least(0.0).at_most(6.0) * (1.0 / 6.0))
    }

    #[inline(always)]
    pub(crate) fn sigmoid(self) -> Self {
        self.constant(1.0) / (-self).one_plus_exp()
    }

    #[inline(always)]
    pub(crate) fn tanh(self) -> Self {
        let magnitude = self.abs().at_most(10.0);
        let grown = (magnitude + magnitude).exp_m1();
        (grown / (grown + 2.0)).xor_bits(self.and_bits(-0.0))
    }

    /// The chance that a standard normal variable exceeds `self`, which is from 0 to [`TAIL_END`].
    #[inline(always)]
    fn normal_tail(self) -> Self {
        // `exp(-self² / 2)` times a ratio. The square is never rounded, since `exp` would magnify that.
        let rounded = (self * (-0.5 * LOG2_E)).mul_add(self, EXPONENT_ROUNDER);
        let n = rounded - EXPONENT_ROUNDER;
        let r = n.mul_add(2.0 * LN_2[1], self.mul_add(self, n * (2.0 * LN_2[0])));
        let bell =
            r.polynomial([1.0, EXP[1] / -2.0, EXP[2] / 4.0, EXP[3] / -8.0, EXP[4] / 16.0, EXP[5] / -32.0]);
        let above = self.polynomial([0.5, 0.359_606_24, 0.118_136_2, 0.016_701_752]);
        let below = self.polynomial([1.0, 1.517_085_1, 0.946_847_2, 0.295_903_33, 0.041_870_683]);
        bell * rounded.low_bits_to_exponent() * (above / below)
    }

    #[inline(always)]
    pub(crate) fn erf(self) -> Self {
        const NEAR_ZERO: [f32; 7] = [
            std::f32::consts::FRAC_2_SQRT_PI,
            -0.376_126_26,
            0.112_835_854,
            -0.026_853_811,
            0.005_188_327_7,
            -8.010_193_7e-4,
            7.853_861e-5,
        ];
        let magnitude = self.abs();
        let far = (magnitude * SQRT_2).at_most(6.0).normal_tail().mul_add(-2.0, 1.0);
        (self * (self * self).polynomial(NEAR_ZERO))
            .when(magnitude.lt(1.0), far.xor_bits(self.and_bits(-0.0)))
    }

    #[inline(always)]
    pub(crate) fn gelu(self) -> Self {
        // Further out, the tail or its products with weights are subnormal, which Intel's processors take long over.
        const LAST: f32 = 11.0;
        let magnitude = self.constant(TAIL_END).when(self.constant(LAST).lt(self.abs()), self.abs());
        let tail = magnitude.normal_tail();
        self * tail.when(self.lt(0.0), self.constant(1.0) - tail)
    }

    #[inline(always)]
    pub(crate) fn gelu_tanh(self) -> Self {
        // `(1 + tanh(u)) / 2` is `sigmoid(2u)`, which does not cancel in the tail.
        const SLOPE: f32 = -2.0 * 0.797_884_6;
        self / (self * (self * self).mul_add(SLOPE * 0.044_715, SLOPE)).one_plus_exp()
    }

    #[inline(always)]
    pub(crate) fn softplus(self) -> Self {
        self.at_least(0.0) + (-self.abs()).exp().ln_1p()
    }

    #[inline(always)]
    pub(crate) fn mish(self) -> Self {
        let grown = self.at_most(20.0).exp_bounded();
        let above = grown * (grown + 2.0);
        self * (above / (above + 2.0))
    }

    #[inline(always)]
    pub(crate) fn sin(self) -> Self {
        let magnitude = self.abs();
        let rounded = magnitude.mul_add(FRAC_1_PI, ROUNDER);
        let sign = rounded.low_bit_to_sign().xor_bits(self.and_bits(-0.0));
        magnitude.sin_less_half_turns(rounded - ROUNDER).xor_bits(sign).mend_large_angles(self, f32::sin)
    }

    #[inline(always)]
    pub(crate) fn cos(self) -> Self {
        let magnitude = self.abs();
        let rounded = magnitude.mul_add(FRAC_1_PI, 0.5) + ROUNDER;
        let sine = magnitude.sin_less_half_turns(rounded - ROUNDER - 0.5);
        sine.xor_bits(rounded.low_bit_to_sign()).mend_large_angles(self, f32::cos)
    }

    /// `sin(self - half_turns * π)`, where that angle is within a quarter turn of zero.
    #[inline(always)]
    fn sin_less_half_turns(mut self, half_turns: Self) -> Self {
        for part in PI {
            self = half_turns.neg_mul_add(part, self);
        }
        let square = self * self;
        let series = square.polynomial([-0.166_666_6, 0.008_333_063, -1.980_934_6e-4, 2.605_182e-6]);
        (self * square).mul_add(series, self)
    }

    /// Replaces the results for `angles` that the parts of [`PI`] cannot reduce exactly.
    #[inline(always)]
    fn mend_large_angles(mut self, angles: Self, exact: fn(f32) -> f32) -> Self {
        const LIMIT: f32 = 8192.0;
        #[cold]
        fn mend(results: &mut [f32; MAX_LANES], angles: &[f32; MAX_LANES], exact: fn(f32) -> f32) {
            for (result, &angle) in results.iter_mut().zip(angles).filter(|(_, angle)| angle.abs() > LIMIT) {
                *result = exact(angle);
            }
        }
        // Squaring quiets a signalling NaN, which on AArch64 would hide the lane that it is compared along with.
        if (angles * angles).any_above(LIMIT * LIMIT) {
            for i in 0..N {
                let (mut results, mut lanes) = ([0.0; MAX_LANES], [0.0; MAX_LANES]);
                self.s.write(&mut results, self.vectors[i]);
                self.s.write(&mut lanes, angles.vectors[i]);
                mend(&mut results, &lanes, exact);
                self.vectors[i] = self.s.read(&results);
            }
        }
        self
    }
}

/// Where the power of two in [`Floats::normal_tail`] reaches zero.
const TAIL_END: f32 = 13.27;
