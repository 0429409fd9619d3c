//! Vectors as plain arrays, for any processor.

use std::array::from_fn;

use half::{bf16, f16};

use super::{ByteDot, Kernel, Simd};

/// `N` lanes. With 16 it takes the tile shapes of AVX-512, so that tests reach them on any machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Portable<const N: usize>;

/// Implements trait methods by an expression on one lane of each argument.
macro_rules! lanewise {
    ($(fn $name:ident($($arg:ident: $ty:ty),*) -> $ret:ty = $body:expr;)*) => {$(
        #[inline]
        fn $name(self, $($arg: [$ty; N]),*) -> [$ret; N] {
            from_fn(|lane| {
                $(let $arg = $arg[lane];)*
                $body
            })
        }
    )*};
}

/// Not inlined, because a copy in each unrolled step would swell the kernels.
#[inline(never)]
fn widen<const N: usize>(values: [f16; N]) -> [f32; N] {
    values.map(f16::to_f32)
}

impl<const N: usize> Simd for Portable<N> {
    const LANES: usize = N;
    const REGISTERS: usize = if N == 16 { 32 } else { 16 };
    type F32 = [f32; N];
    type I32 = [i32; N];
    type Mask = [bool; N];

    #[inline(never)]
    fn call<K: Kernel>(self, kernel: K) -> K::Output {
        kernel.run(self)
    }

    fn byte_dot(self) -> Option<ByteDot> {
        (N == 16).then_some(ByteDot::UnsignedBySigned)
    }

    #[inline]
    unsafe fn dot_bytes(self, sum: [i32; N], a: [i32; N], b: [i32; N]) -> [i32; N] {
        let product =
            |a: i32, b: i32, byte: i32| ((a >> (8 * byte)) & 0xff) * i32::from((b >> (8 * byte)) as i8);
        from_fn(|lane| sum[lane].wrapping_add((0..4).map(|byte| product(a[lane], b[lane], byte)).sum()))
    }

    #[inline]
    unsafe fn dot_bf16(self, sum: [f32; N], a: [i32; N], b: [i32; N]) -> [f32; N] {
        let half = |word: i32, shift: u32| f32::from_bits(word.cast_unsigned() >> shift << 16);
        from_fn(|lane| {
            [16, 0].iter().fold(sum[lane], |sum, &shift| sum + half(a[lane], shift) * half(b[lane], shift))
        })
    }

    intrinsics! {
        unsafe fn load_bytes(from: *const u8) -> [i32; N] = from.cast::<[u8; N]>().read().map(i32::from);
        unsafe fn load(from: *const f32) -> [f32; N] = from.cast::<[f32; N]>().read_unaligned();
        unsafe fn store(to: *mut f32, v: [f32; N]) -> () = to.cast::<[f32; N]>().write_unaligned(v);
        unsafe fn load_bf16(from: *const u16) -> [f32; N] =
            from.cast::<[bf16; N]>().read_unaligned().map(|x| f32::from_bits(u32::from(x.to_bits()) << 16));
        unsafe fn store_low_bytes(to: *mut u8, v: [i32; N]) -> () = to.cast::<[u8; N]>().write(v.map(|x| x as u8));
        unsafe fn store_low_halves(to: *mut u16, v: [i32; N]) -> () =
            to.cast::<[u16; N]>().write_unaligned(v.map(|x| x as u16));
        unsafe fn load_f16(from: *const u16) -> [f32; N] = widen(from.cast::<[f16; N]>().read_unaligned());
    }

    lanewise! {
        fn add(a: f32, b: f32) -> f32 = a + b;
        fn sub(a: f32, b: f32) -> f32 = a - b;
        fn mul(a: f32, b: f32) -> f32 = a * b;
        fn div(a: f32, b: f32) -> f32 = a / b;
        fn mul_add(a: f32, b: f32, c: f32) -> f32 = a * b + c;
        fn neg_mul_add(a: f32, b: f32, c: f32) -> f32 = c - a * b;
        fn min(a: f32, b: f32) -> f32 = if a < b { a } else { b };
        fn max(a: f32, b: f32) -> f32 = if a > b { a } else { b };
        fn sqrt(a: f32) -> f32 = a.sqrt();
        fn round(a: f32) -> f32 = a.round_ties_even();
        fn floor(a: f32) -> f32 = a.floor();
        fn ceil(a: f32) -> f32 = a.ceil();
        fn eq(a: f32, b: f32) -> bool = a == b;
        fn lt(a: f32, b: f32) -> bool = a < b;
        fn le(a: f32, b: f32) -> bool = a <= b;
        fn select(mask: bool, yes: f32, no: f32) -> f32 = if mask { yes } else { no };
        fn bits(a: f32) -> i32 = a.to_bits().cast_signed();
        fn with_bits(a: i32) -> f32 = f32::from_bits(a.cast_unsigned());
        fn to_i32(a: f32) -> i32 = a.round_ties_even() as i32;
        fn to_f32(a: i32) -> f32 = a as f32;
        fn add_i32(a: i32, b: i32) -> i32 = a.wrapping_add(b);
        fn sub_i32(a: i32, b: i32) -> i32 = a.wrapping_sub(b);
        fn mul_i32(a: i32, b: i32) -> i32 = a.wrapping_mul(b);
        fn dot_pairs(sum: i32, a: i32, b: i32) -> i32 =
            sum.wrapping_add(i32::from(a as i16) * i32::from(b as i16)).wrapping_add((a >> 16) * (b >> 16));
        fn and(a: i32, b: i32) -> i32 = a & b;
        fn or(a: i32, b: i32) -> i32 = a | b;
        fn xor(a: i32, b: i32) -> i32 = a ^ b;
    }

    #[inline]
    fn splat(self, x: f32) -> [f32; N] {
        [x; N]
    }

    #[inline]
    fn splat_i32(self, x: i32) -> [i32; N] {
        [x; N]
    }

    #[inline]
    fn reduce_sum(self, a: [f32; N]) -> f32 {
        a.into_iter().sum()
    }

    #[inline]
    fn reduce_max(self, a: [f32; N]) -> f32 {
        a.into_iter().fold(a[0], f32::max)
    }

    #[inline]
    fn zip(self, a: [f32; N], b: [f32; N]) -> ([f32; N], [f32; N]) {
        (from_fn(|i| [a, b][i % 2][i / 2]), from_fn(|i| [a, b][i % 2][(N + i) / 2]))
    }

    #[inline]
    fn any(self, mask: [bool; N]) -> bool {
        mask.contains(&true)
    }

    #[inline]
    fn shift_left(self, a: [i32; N], count: i32) -> [i32; N] {
        a.map(|a| a << count)
    }

    #[inline]
    fn shift_right(self, a: [i32; N], count: i32) -> [i32; N] {
        a.map(|a| a >> count)
    }
}
