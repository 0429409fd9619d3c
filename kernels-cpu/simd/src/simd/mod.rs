//! The vector operations that every kernel is written in, once for all instruction sets.
//!
//! A kernel implements [`Kernel`] and is started by [`Isa::dispatch`](crate::Isa::dispatch), which compiles
//! its body with the instruction set's target features. Only code *inlined* into that body gets them, so
//! every function that touches vectors is `#[inline(always)]`, and so is every closure
//! (`#[inline(always)] |x| ...`). Do not hand such a closure to `map`, `from_fn` or `fold`.

/// Implements trait methods as one intrinsic expression each.
macro_rules! intrinsics {
    ($(fn $name:ident($($arg:ident: $ty:ty),*) -> $ret:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($arg: $ty),*) -> $ret {
            // SAFETY: `self` exists only where its instruction set was detected.
            unsafe { $body }
        }
    )*};
    ($(unsafe fn $name:ident($($arg:ident: $ty:ty),*) -> $ret:ty = $body:expr;)*) => {$(
        #[inline(always)]
        unsafe fn $name(self, $($arg: $ty),*) -> $ret {
            // SAFETY: `self` proves the instruction set, and the caller vouches for the pointer.
            unsafe { $body }
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
pub(crate) mod amx;
#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod kernel_macro;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

#[cfg(target_arch = "aarch64")]
pub(crate) use neon::Neon;
pub(crate) use portable::Portable;

pub(crate) use kernel_macro::kernel;
#[cfg(target_arch = "x86_64")]
pub(crate) use {avx2::Avx2, avx512::Avx512};

/// The most `f32` lanes of any instruction set.
pub const MAX_LANES: usize = 16;

/// The product of bytes that a processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteDot {
    /// `u8` times `i8`.
    UnsignedBySigned,
    /// `i8` times `i8`.
    SignedBySigned,
}

/// A computation that is generic over the instruction set.
pub trait Kernel {
    /// What the computation returns.
    type Output;

    /// The body. Implementations must be `#[inline(always)]`.
    fn run<S: Simd>(self, s: S) -> Self::Output;
}

/// Proof that an instruction set is available, and its operations on vectors of 32-bit lanes.
///
/// No pointer needs any alignment beyond that of a byte.
pub trait Simd: Copy + Send + Sync + 'static {
    /// Lanes in a vector.
    const LANES: usize;
    /// Vector registers that the instruction set has.
    const REGISTERS: usize;
    /// Whether [`dot_nibbles`](Self::dot_nibbles) is faster than the same products of floats. Its partial sum is then
    /// a wrapping `i16` for each half of a lane, and it takes any `u8` and `i8` whose pairs of products fit that.
    const HAS_NIBBLE_DOT: bool = false;
    /// A vector of `f32`.
    type F32: Copy;
    /// A vector of `i32`.
    type I32: Copy;
    /// One truth value per lane.
    type Mask: Copy;

    /// Runs `kernel` as a function of its own that has this instruction set's target features.
    fn call<K: Kernel>(self, kernel: K) -> K::Output;

    /// Reads a vector.
    ///
    /// # Safety
    /// `LANES` values are readable at `from`.
    unsafe fn load(self, from: *const f32) -> Self::F32;
    /// Writes a vector.
    ///
    /// # Safety
    /// `LANES` values are writable at `to`.
    unsafe fn store(self, to: *mut f32, v: Self::F32);
    /// Reads the first `count` lanes; the others are zero.
    ///
    /// # Safety
    /// `count <= LANES`, and `count` values are readable at `from`.
    #[inline(always)]
    unsafe fn load_partial(self, from: *const f32, count: usize) -> Self::F32 {
        let mut lanes = [0.0; MAX_LANES];
        for (i, lane) in lanes[..Self::LANES].iter_mut().enumerate() {
            if i < count {
                // SAFETY: the caller vouches for `count` values.
                *lane = unsafe { from.add(i).read_unaligned() };
            }
        }
        // SAFETY: the array holds a whole vector.
        unsafe { self.load(lanes.as_ptr()) }
    }
    /// Writes the first `count` lanes.
    ///
    /// # Safety
    /// `count <= LANES`, and `count` values are writable at `to`.
    #[inline(always)]
    unsafe fn store_partial(self, to: *mut f32, v: Self::F32, count: usize) {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the array holds a whole vector.
        unsafe { self.store(lanes.as_mut_ptr(), v) };
        for (i, &lane) in lanes[..Self::LANES].iter().enumerate() {
            if i < count {
                // SAFETY: the caller vouches for `count` values.
                unsafe { to.add(i).write_unaligned(lane) };
            }
        }
    }
    /// Reads bfloat16 values and widens them.
    ///
    /// # Safety
    /// `LANES` values are readable at `from`.
    unsafe fn load_bf16(self, from: *const u16) -> Self::F32;
    /// Reads IEEE half-precision values and widens them.
    ///
    /// # Safety
    /// `LANES` values are readable at `from`.
    unsafe fn load_f16(self, from: *const u16) -> Self::F32;
    /// Reads a vector of integers.
    ///
    /// # Safety
    /// `LANES` values are readable at `from`.
    #[inline(always)]
    unsafe fn load_i32(self, from: *const i32) -> Self::I32 {
        // SAFETY: the caller vouches for the values.
        self.bits(unsafe { self.load(from.cast()) })
    }
    /// Writes a vector of integers.
    ///
    /// # Safety
    /// `LANES` values are writable at `to`.
    #[inline(always)]
    unsafe fn store_i32(self, to: *mut i32, v: Self::I32) {
        // SAFETY: the caller vouches for the room.
        unsafe { self.store(to.cast(), self.with_bits(v)) }
    }
    /// Reads unsigned bytes and widens them.
    ///
    /// # Safety
    /// `LANES` bytes are readable at `from`.
    unsafe fn load_bytes(self, from: *const u8) -> Self::I32;
    /// Writes the low 16 bits of each lane.
    ///
    /// # Safety
    /// `LANES` values are writable at `to`.
    unsafe fn store_low_halves(self, to: *mut u16, v: Self::I32);
    /// Writes the low 8 bits of each lane.
    ///
    /// # Safety
    /// `LANES` bytes are writable at `to`.
    unsafe fn store_low_bytes(self, to: *mut u8, v: Self::I32);
    /// Writes the low 8 bits of `least + max(round(x) + offset, 0)` for each lane of four vectors. Ties go to even, a
    /// NaN gives `least`, and no `x + offset` is above 255.
    ///
    /// # Safety
    /// `4 * LANES` bytes are writable at `to`.
    #[inline(always)]
    unsafe fn store_rounded_bytes(self, to: *mut u8, vectors: [Self::F32; 4], offset: i16, least: i16) {
        let (floor, shift) =
            (self.splat(-f32::from(offset)), self.splat_i32(i32::from(least) + i32::from(offset)));
        for (index, x) in vectors.into_iter().enumerate() {
            let levels = self.add_i32(self.to_i32(self.select(self.lt(floor, x), x, floor)), shift);
            // SAFETY: the caller vouches for the room.
            unsafe { self.store_low_bytes(to.add(index * Self::LANES), levels) };
        }
    }
    /// Asks for the cache line at `address`, which may be any address, to be brought to the first level.
    #[inline(always)]
    fn prefetch(self, _address: *const u8) {}
    /// Like [`prefetch`](Self::prefetch), but to the second level.
    #[inline(always)]
    fn prefetch_far(self, _address: *const u8) {}
    /// Like [`prefetch`](Self::prefetch), and takes the line from the caches of other cores.
    #[inline(always)]
    fn prefetch_to_write(self, address: *const u8) {
        self.prefetch(address);
    }

    /// The first `LANES` values of `from`, or all of a shorter slice followed by zeros.
    #[inline(always)]
    fn read(self, from: &[f32]) -> Self::F32 {
        // SAFETY: no more than the slice holds is read.
        unsafe { self.load_up_to(from.as_ptr(), from.len()) }
    }
    /// Fills the first `LANES` values of `to`, or all of a shorter slice.
    #[inline(always)]
    fn write(self, to: &mut [f32], v: Self::F32) {
        // SAFETY: no more than the slice holds is written.
        unsafe { self.store_up_to(to.as_mut_ptr(), v, to.len()) }
    }
    /// Reads `min(count, LANES)` lanes; the others are zero.
    ///
    /// # Safety
    /// That many values are readable at `from`.
    #[inline(always)]
    unsafe fn load_up_to(self, from: *const f32, count: usize) -> Self::F32 {
        // SAFETY: the caller vouches for the values.
        unsafe { if count >= Self::LANES { self.load(from) } else { self.load_partial(from, count) } }
    }
    /// Writes `min(count, LANES)` lanes.
    ///
    /// # Safety
    /// That many values are writable at `to`.
    #[inline(always)]
    unsafe fn store_up_to(self, to: *mut f32, v: Self::F32, count: usize) {
        // SAFETY: the caller vouches for the values.
        unsafe { if count >= Self::LANES { self.store(to, v) } else { self.store_partial(to, v, count) } }
    }

    /// `x` in every lane.
    fn splat(self, x: f32) -> Self::F32;
    /// Zero in every lane.
    #[inline(always)]
    fn zero(self) -> Self::F32 {
        self.splat(0.0)
    }
    /// `a + b`.
    fn add(self, a: Self::F32, b: Self::F32) -> Self::F32;
    /// `a - b`.
    fn sub(self, a: Self::F32, b: Self::F32) -> Self::F32;
    /// `a * b`.
    fn mul(self, a: Self::F32, b: Self::F32) -> Self::F32;
    /// `a / b`.
    fn div(self, a: Self::F32, b: Self::F32) -> Self::F32;
    /// `a * b + c`, rounded once except on the portable instruction set.
    fn mul_add(self, a: Self::F32, b: Self::F32, c: Self::F32) -> Self::F32;
    /// `c - a * b`, rounded like [`mul_add`](Self::mul_add).
    fn neg_mul_add(self, a: Self::F32, b: Self::F32, c: Self::F32) -> Self::F32;
    /// The smaller value. A NaN in `b` is kept; a NaN in `a` alone gives either operand.
    fn min(self, a: Self::F32, b: Self::F32) -> Self::F32;
    /// The larger value. A NaN in `b` is kept; a NaN in `a` alone gives either operand.
    fn max(self, a: Self::F32, b: Self::F32) -> Self::F32;
    /// The square root.
    fn sqrt(self, a: Self::F32) -> Self::F32;
    /// The nearest integer, ties to even.
    fn round(self, a: Self::F32) -> Self::F32;
    /// The integer at or below.
    fn floor(self, a: Self::F32) -> Self::F32;
    /// The integer at or above.
    fn ceil(self, a: Self::F32) -> Self::F32;
    /// The magnitude.
    #[inline(always)]
    fn abs(self, a: Self::F32) -> Self::F32 {
        self.with_bits(self.and(self.bits(a), self.splat_i32(i32::MAX)))
    }
    /// `-a`.
    #[inline(always)]
    fn neg(self, a: Self::F32) -> Self::F32 {
        self.with_bits(self.xor(self.bits(a), self.splat_i32(i32::MIN)))
    }
    /// The sum of the lanes, in a fixed order.
    fn reduce_sum(self, a: Self::F32) -> f32;
    /// The largest lane; any lane if one is NaN.
    fn reduce_max(self, a: Self::F32) -> f32;
    /// Interleaves two vectors: `a0 b0 a1 b1 ...`, the first `LANES` values and then the rest.
    fn zip(self, a: Self::F32, b: Self::F32) -> (Self::F32, Self::F32);
    /// Transposes the square matrix that the first `LANES` vectors form.
    #[inline(always)]
    fn transpose(self, rows: &mut [Self::F32; MAX_LANES]) {
        for _ in 0..Self::LANES.ilog2() {
            let before = *rows;
            for i in 0..Self::LANES / 2 {
                (rows[2 * i], rows[2 * i + 1]) = self.zip(before[i], before[i + Self::LANES / 2]);
            }
        }
    }

    /// `a == b`; false for NaN.
    fn eq(self, a: Self::F32, b: Self::F32) -> Self::Mask;
    /// `a < b`; false for NaN.
    fn lt(self, a: Self::F32, b: Self::F32) -> Self::Mask;
    /// `a <= b`; false for NaN.
    fn le(self, a: Self::F32, b: Self::F32) -> Self::Mask;
    /// `yes` where `mask` holds, `no` elsewhere.
    fn select(self, mask: Self::Mask, yes: Self::F32, no: Self::F32) -> Self::F32;
    /// Whether `mask` holds in some lane.
    fn any(self, mask: Self::Mask) -> bool;
    /// A mask that holds in the first `count` lanes.
    #[inline(always)]
    fn first_lanes(self, count: usize) -> Self::Mask {
        const INDICES: [f32; MAX_LANES] =
            [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
        self.lt(self.read(&INDICES), self.splat(count as f32))
    }

    /// `x` in every lane.
    fn splat_i32(self, x: i32) -> Self::I32;
    /// The bits of each float.
    fn bits(self, a: Self::F32) -> Self::I32;
    /// The floats that have these bits.
    fn with_bits(self, a: Self::I32) -> Self::F32;
    /// The nearest integer, ties to even; unspecified for NaN and beyond the range of `i32`.
    fn to_i32(self, a: Self::F32) -> Self::I32;
    /// The nearest float.
    fn to_f32(self, a: Self::I32) -> Self::F32;
    /// `a + b`, wrapping.
    fn add_i32(self, a: Self::I32, b: Self::I32) -> Self::I32;
    /// `a - b`, wrapping.
    fn sub_i32(self, a: Self::I32, b: Self::I32) -> Self::I32;
    /// `a * b`, wrapping.
    fn mul_i32(self, a: Self::I32, b: Self::I32) -> Self::I32;
    /// `a * b + c`, wrapping, for an `a` from 0 to 32,767 and a `b` that fits `i16`.
    #[inline(always)]
    fn mul_add_short(self, a: Self::I32, b: Self::I32, c: Self::I32) -> Self::I32 {
        if Self::HAS_NIBBLE_DOT { self.dot_pairs(c, a, b) } else { self.add_i32(self.mul_i32(a, b), c) }
    }
    /// Whether the processor has an instruction for [`dot_bf16`](Self::dot_bf16).
    fn has_bf16_dot(self) -> bool {
        false
    }
    /// `sum` plus the products of the two bfloat16 values in each lane of `a` and `b`.
    ///
    /// # Safety
    /// [`has_bf16_dot`](Self::has_bf16_dot) holds, or the instruction set is a portable one.
    #[inline(always)]
    unsafe fn dot_bf16(self, _sum: Self::F32, _a: Self::I32, _b: Self::I32) -> Self::F32 {
        unreachable!("this instruction set has no products of bfloat16")
    }
    /// The nearest bfloat16 values, with those of `low` in the low half of each lane. Subnormal ones may become zero.
    ///
    /// # Safety
    /// As for [`dot_bf16`](Self::dot_bf16).
    #[inline(always)]
    unsafe fn pair_bf16(self, low: Self::F32, high: Self::F32) -> Self::I32 {
        let low = self.and(nearest_bf16(self, low), self.splat_i32(0xffff));
        self.or(low, self.shift_left(nearest_bf16(self, high), 16))
    }
    /// Writes the first `count` lanes, rounded as by [`pair_bf16`](Self::pair_bf16).
    ///
    /// # Safety
    /// As for [`dot_bf16`](Self::dot_bf16). Also `count <= LANES`, and `count` values are writable at `to`.
    #[inline(always)]
    unsafe fn store_bf16(self, to: *mut u16, v: Self::F32, count: usize) {
        let mut lanes = [0; MAX_LANES];
        // SAFETY: the array holds a whole vector, and the caller vouches for `to`.
        unsafe {
            self.store_low_halves(lanes.as_mut_ptr(), nearest_bf16(self, v));
            to.cast::<u8>().copy_from_nonoverlapping(lanes.as_ptr().cast(), 2 * count);
        }
    }
    /// `sum` plus the products of the two `i16` in each lane of `a` and `b`, wrapping.
    fn dot_pairs(self, sum: Self::I32, a: Self::I32, b: Self::I32) -> Self::I32;
    /// What [`dot_bytes`](Self::dot_bytes) does, if this processor has it.
    fn byte_dot(self) -> Option<ByteDot>;
    /// `sum` plus the products of the four bytes in each lane of `a` and `b`, wrapping.
    ///
    /// # Safety
    /// [`byte_dot`](Self::byte_dot) is not `None`.
    unsafe fn dot_bytes(self, sum: Self::I32, a: Self::I32, b: Self::I32) -> Self::I32;
    /// `partial` plus the products of the four bytes in each lane of `nibbles`, from 0 to 15, and of `bytes`, from
    /// -127 to 127. A partial sum starts as zero, takes at most eight calls, and has a form of its own.
    #[inline(always)]
    fn dot_nibbles(self, mut partial: Self::I32, nibbles: Self::I32, bytes: Self::I32) -> Self::I32 {
        for shift in [0, 8, 16, 24] {
            let a = self.shift_right(self.shift_left(nibbles, shift), 24);
            partial =
                self.add_i32(partial, self.mul_i32(a, self.shift_right(self.shift_left(bytes, shift), 24)));
        }
        partial
    }
    /// The value of a partial sum of [`dot_nibbles`](Self::dot_nibbles).
    #[inline(always)]
    fn finish_nibbles(self, partial: Self::I32) -> Self::I32 {
        partial
    }
    /// `a & b`.
    fn and(self, a: Self::I32, b: Self::I32) -> Self::I32;
    /// `a | b`.
    fn or(self, a: Self::I32, b: Self::I32) -> Self::I32;
    /// `a ^ b`.
    fn xor(self, a: Self::I32, b: Self::I32) -> Self::I32;
    /// `a << count`, for `count` in `0..32`.
    fn shift_left(self, a: Self::I32, count: i32) -> Self::I32;
    /// `a >> count`, keeping the sign, for `count` in `0..32`.
    fn shift_right(self, a: Self::I32, count: i32) -> Self::I32;
}

/// The bits of the nearest bfloat16, ties to even, in the low half of each lane.
#[inline(always)]
fn nearest_bf16<S: Simd>(s: S, v: S::F32) -> S::I32 {
    let odd = s.and(s.shift_right(s.bits(v), 16), s.splat_i32(1));
    let rounded = s.with_bits(s.add_i32(s.add_i32(s.bits(v), odd), s.splat_i32(0x7fff)));
    s.shift_right(s.bits(s.select(s.eq(v, v), rounded, s.splat(f32::NAN))), 16)
}
