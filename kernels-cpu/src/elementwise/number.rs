//! Arithmetic that means the same for every numeric type and never panics.

use crate::prelude::*;

/// A number whose integer arithmetic wraps, and whose extremes keep a NaN.
pub(crate) trait Number: Element + bytemuck::Pod + PartialOrd {
    const ZERO: Self;
    const ONE: Self;
    /// Negative infinity, for floats.
    const LOWEST: Self;
    const HIGHEST: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// The quotient; an integer one is rounded towards zero, and the caller has ruled out a divisor of zero.
    fn over(self, other: Self) -> Self;
    /// The remainder of [`over`](Self::over) rounded towards zero.
    fn remainder(self, other: Self) -> Self;
    fn magnitude(self) -> Self;
    /// This zero with the sign of `other`.
    fn signed_like(self, other: Self) -> Self;
    fn to_f64(self) -> f64;
    /// The nearest float, or the integer towards zero.
    fn from_f64(value: f64) -> Self;
    /// A key that sorts as the number does, with both zeros equal and NaN last.
    fn sort_key(self) -> u64;

    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    fn greater(self, other: Self) -> Self {
        if self < other || other.is_nan() { other } else { self }
    }

    fn lesser(self, other: Self) -> Self {
        if other < self || other.is_nan() { other } else { self }
    }

    /// The remainder that has the sign of `other`.
    fn modulo(self, other: Self) -> Self {
        match self.remainder(other) {
            rest if rest == Self::ZERO => rest.signed_like(other),
            rest if (rest < Self::ZERO) != (other < Self::ZERO) => rest.plus(other),
            rest => rest,
        }
    }
}

macro_rules! numbers {
    ($($rust:ty),*: $methods:tt) => { $(numbers!(@one $rust $methods);)* };
    (@one $rust:ty { $($methods:tt)* }) => {
        impl Number for $rust {
            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;
            const LOWEST: Self = f64::NEG_INFINITY as Self;
            const HIGHEST: Self = f64::INFINITY as Self;
            fn to_f64(self) -> f64 { self as f64 }
            fn from_f64(value: f64) -> Self { value as Self }
            $($methods)*
        }
    };
}

numbers!(f32, f64: {
    fn plus(self, other: Self) -> Self { self + other }
    fn minus(self, other: Self) -> Self { self - other }
    fn times(self, other: Self) -> Self { self * other }
    fn over(self, other: Self) -> Self { self / other }
    fn remainder(self, other: Self) -> Self { self % other }
    fn magnitude(self) -> Self { self.abs() }
    fn signed_like(self, other: Self) -> Self { self.copysign(other) }
    fn sort_key(self) -> u64 {
        // Adding zero turns -0 into 0.
        let bits = (self.to_f64() + 0.0).to_bits();
        if self.is_nan() { u64::MAX } else { bits ^ ((bits as i64 >> 63) as u64 | 1 << 63) }
    }
});

numbers!(i8, i16, i32, i64, u8, u16, u32, u64: {
    fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
    fn minus(self, other: Self) -> Self { self.wrapping_sub(other) }
    fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
    fn over(self, other: Self) -> Self { self.wrapping_div(other) }
    fn remainder(self, other: Self) -> Self { self.wrapping_rem(other) }
    fn magnitude(self) -> Self { self.abs_diff(0) as Self }
    fn signed_like(self, _: Self) -> Self { self }
    fn sort_key(self) -> u64 { (i128::from(self) - i128::from(Self::MIN)) as u64 }
});
