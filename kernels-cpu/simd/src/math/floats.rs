//! Several vectors that act as one number, so that formulas read as formulas.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::simd::Simd;

/// `N` vectors. Each operation goes through all of them, which interleaves their dependency chains.
#[derive(Clone, Copy)]
pub(crate) struct Floats<S: Simd, const N: usize> {
    pub(crate) s: S,
    pub(crate) vectors: [S::F32; N],
}

/// The outcome of comparing two [`Floats`].
#[derive(Clone, Copy)]
pub(crate) struct Truths<S: Simd, const N: usize>([S::Mask; N]);

/// Either [`Floats`], or an `f32` that stands for itself in every lane.
pub(crate) trait Term<S: Simd, const N: usize>: Copy {
    fn vector(self, s: S, index: usize) -> S::F32;
}

impl<S: Simd, const N: usize> Term<S, N> for f32 {
    #[inline(always)]
    fn vector(self, s: S, _: usize) -> S::F32 {
        s.splat(self)
    }
}

impl<S: Simd, const N: usize> Term<S, N> for Floats<S, N> {
    #[inline(always)]
    fn vector(self, _: S, index: usize) -> S::F32 {
        self.vectors[index]
    }
}

/// Defines methods by an expression on one vector of `self` and of each argument.
macro_rules! vectorwise {
    ($($(#[$doc:meta])* fn $name:ident($s:ident, $x:ident $(, $arg:ident)*) = $body:expr;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub(crate) fn $name(mut self $(, $arg: impl Term<S, N>)*) -> Self {
            for i in 0..N {
                let ($s, $x) = (self.s, self.vectors[i]);
                $(let $arg = $arg.vector($s, i);)*
                self.vectors[i] = $body;
            }
            self
        }
    )*};
}

macro_rules! comparisons {
    ($($name:ident),*) => {$(
        #[inline(always)]
        pub(crate) fn $name(self, other: impl Term<S, N>) -> Truths<S, N> {
            let mut masks = [self.s.first_lanes(0); N];
            for (i, mask) in masks.iter_mut().enumerate() {
                *mask = self.s.$name(self.vectors[i], other.vector(self.s, i));
            }
            Truths(masks)
        }
    )*};
}

macro_rules! operators {
    ($($Trait:ident::$name:ident),*) => {$(
        impl<S: Simd, const N: usize, T: Term<S, N>> $Trait<T> for Floats<S, N> {
            type Output = Self;
            #[inline(always)]
            fn $name(mut self, other: T) -> Self {
                for i in 0..N {
                    self.vectors[i] = self.s.$name(self.vectors[i], other.vector(self.s, i));
                }
                self
            }
        }
    )*};
}

operators!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<S: Simd, const N: usize> Neg for Floats<S, N> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        self.xor_bits(-0.0)
    }
}

impl<S: Simd, const N: usize> Floats<S, N> {
    #[inline(always)]
    pub(crate) fn splat(s: S, value: f32) -> Self {
        Self { s, vectors: [s.splat(value); N] }
    }

    /// `value` in the shape of `self`.
    #[inline(always)]
    pub(crate) fn constant(self, value: f32) -> Self {
        Self::splat(self.s, value)
    }

    /// Reads `count` values, followed by zeros.
    ///
    /// # Safety
    /// `count` values are readable at `from`, and they need `N` vectors.
    #[inline(always)]
    pub(crate) unsafe fn load(s: S, from: *const f32, count: usize) -> Self {
        let mut floats = Self::splat(s, 0.0);
        for i in 0..N {
            // SAFETY: the caller vouches for `count` values, and only the last vector can be short.
            floats.vectors[i] = unsafe { s.load_up_to(from.add(i * S::LANES), count - i * S::LANES) };
        }
        floats
    }

    /// Writes `count` values.
    ///
    /// # Safety
    /// `count` values are writable at `to`, and they need `N` vectors.
    #[inline(always)]
    pub(crate) unsafe fn store(self, to: *mut f32, count: usize) {
        for i in 0..N {
            // SAFETY: the caller vouches for `count` values, and only the last vector can be short.
            unsafe { self.s.store_up_to(to.add(i * S::LANES), self.vectors[i], count - i * S::LANES) };
        }
    }

    vectorwise! {
        /// `self * b + c`.
        fn mul_add(s, x, b, c) = s.mul_add(x, b, c);
        /// `c - self * b`.
        fn neg_mul_add(s, x, b, c) = s.neg_mul_add(x, b, c);
        /// Keeps a NaN in `self`.
        fn at_least(s, x, bound) = s.max(bound, x);
        /// Keeps a NaN in `self`.
        fn at_most(s, x, bound) = s.min(bound, x);
        fn abs(s, x) = s.abs(x);
        fn sqrt(s, x) = s.sqrt(x);
        fn round(s, x) = s.round(x);
        fn floor(s, x) = s.floor(x);
        fn ceil(s, x) = s.ceil(x);
        fn and_bits(s, x, other) = s.with_bits(s.and(s.bits(x), s.bits(other)));
        fn xor_bits(s, x, other) = s.with_bits(s.xor(s.bits(x), s.bits(other)));
        /// Subtracts the bit patterns as integers.
        fn sub_bits(s, x, other) = s.with_bits(s.sub_i32(s.bits(x), s.bits(other)));
        /// The bit pattern as an integer.
        fn bits_to_float(s, x) = s.to_f32(s.bits(x));
        /// Moves the lowest nine bits to the exponent and sign.
        fn low_bits_to_exponent(s, x) = s.with_bits(s.shift_left(s.bits(x), 23));
        /// Moves the lowest bit to the sign.
        fn low_bit_to_sign(s, x) = s.with_bits(s.shift_left(s.bits(x), 31));
    }

    comparisons!(eq, lt, le);

    /// `self` where `condition` holds, `otherwise` elsewhere.
    #[inline(always)]
    pub(crate) fn when(mut self, condition: Truths<S, N>, otherwise: impl Term<S, N>) -> Self {
        for i in 0..N {
            self.vectors[i] = self.s.select(condition.0[i], self.vectors[i], otherwise.vector(self.s, i));
        }
        self
    }

    /// Whether some lane is greater than `bound`.
    #[inline(always)]
    pub(crate) fn any_above(self, bound: f32) -> bool {
        let mut found = false;
        for vector in self.vectors {
            found |= self.s.any(self.s.lt(self.s.splat(bound), vector));
        }
        found
    }

    /// The larger value, or NaN if either is.
    #[inline(always)]
    pub(crate) fn maximum(self, other: Self) -> Self {
        self.at_least(other).when(other.eq(other), other)
    }

    /// The smaller value, or NaN if either is.
    #[inline(always)]
    pub(crate) fn minimum(self, other: Self) -> Self {
        self.at_most(other).when(other.eq(other), other)
    }

    /// `c[0] + c[1] * self + c[2] * self² + ...`
    #[inline(always)]
    pub(crate) fn polynomial<const TERMS: usize>(self, c: [f32; TERMS]) -> Self {
        let mut sum = self.constant(c[TERMS - 1]);
        for i in 2..=TERMS {
            sum = sum.mul_add(self, c[TERMS - i]);
        }
        sum
    }
}

/// Runs `$body` over `0..$len`: in steps of `$WIDE` vectors, then of one vector, whose last step may be short.
///
/// The body sees its position, how many values it has, and as a constant how many vectors hold them.
macro_rules! in_steps {
    ($S:ident, $WIDE:expr, $len:expr, |$at:ident, $count:ident, $N:ident| $body:expr) => {{
        let (len, mut $at): (usize, usize) = ($len, 0);
        while len - $at >= $WIDE * $S::LANES {
            const $N: usize = $WIDE;
            let $count = $N * $S::LANES;
            $body;
            $at += $count;
        }
        while $at < len {
            const $N: usize = 1;
            let $count = $S::LANES.min(len - $at);
            $body;
            $at += $S::LANES;
        }
    }};
}
pub(crate) use in_steps;
