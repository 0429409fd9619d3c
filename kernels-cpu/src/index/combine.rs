//! The arithmetic by which elements that land on one place are combined.

use num_complex::{Complex32, Complex64};

/// Elements with a sum and a product. Integers wrap, and Booleans take `or` and `and`.
pub(crate) trait Ring: sardonyx_ir::Element + Copy {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! rings {
    ($($rust:ty),+: $plus:path, $times:path) => {$(
        impl Ring for $rust {
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )+};
}

rings!(f32, f64, Complex32, Complex64: std::ops::Add::add, std::ops::Mul::mul);
rings!(i8, i16, i32, i64, u8, u16, u32, u64: Self::wrapping_add, Self::wrapping_mul);
rings!(bool: std::ops::BitOr::bitor, std::ops::BitAnd::bitand);

/// Evaluates `$body` with `$T` as the [`Ring`] of `$dtype`.
macro_rules! by_ring {
    ($dtype:expr, $T:ident => $body:expr) => {
        dispatch!($dtype, $T in [
            f32, f64, i8, i16, i32, i64, u8, u16, u32, u64, bool, num_complex::Complex32, num_complex::Complex64
        ] => $body)
    };
}

pub(crate) use by_ring;

/// `new` if it is a NaN or lies in the direction `wanted` from `old`.
pub(super) fn extreme<T: PartialOrd>(old: T, new: T, wanted: std::cmp::Ordering) -> T {
    if new.partial_cmp(&old) == Some(wanted) || new.partial_cmp(&new).is_none() { new } else { old }
}

/// Numbers with a mean that does not overflow on the way. That of integers is rounded down.
pub(super) trait Mean: Copy {
    fn mean(values: impl Iterator<Item = Self> + Clone) -> Self;
}

macro_rules! means {
    ($($rust:ty),+: |$values:ident, $count:ident| $mean:expr) => {$(
        impl Mean for $rust {
            fn mean($values: impl Iterator<Item = Self> + Clone) -> Self {
                let $count = $values.clone().count();
                $mean as Self
            }
        }
    )+};
}

means!(i8, i16, i32, i64, u8, u16, u32, u64: |values, count| values.map(i128::from).sum::<i128>().div_euclid(count as i128));
means!(f32: |values, count| float_mean(values.map(f64::from), count as f64));
means!(f64: |values, count| float_mean(values, count as f64));

fn float_mean(values: impl Iterator<Item = f64> + Clone, count: f64) -> f64 {
    let sum: f64 = values.clone().sum();
    if sum.is_finite() { sum / count } else { values.map(|value| value / count).sum() }
}
