//! AVX2 with FMA and F16C: 16 registers of 8 lanes.

use std::arch::asm;
use std::arch::x86_64::*;

use super::{ByteDot, Kernel, Simd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(crate) fn detect() -> Option<Self> {
        let found = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c");
        found.then_some(Self(()))
    }

    intrinsics! {
        fn lane_mask(count: usize) -> __m256i =
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    }
}

#[target_feature(enable = "avx2,fma,f16c")]
#[inline(never)]
fn with_features<K: Kernel>(s: Avx2, kernel: K) -> K::Output {
    kernel.run(s)
}

macro_rules! reduce {
    ($op:ident, $v:expr) => {{
        let four = $op(_mm256_castps256_ps128($v), _mm256_extractf128_ps::<1>($v));
        let two = $op(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32($op(two, _mm_movehdup_ps(two)))
    }};
}

/// In assembly, because the intrinsic cannot be inlined where its feature is optional.
#[target_feature(enable = "avx2")]
#[inline]
unsafe fn vpdpbusd(mut sum: __m256i, a: __m256i, b: __m256i) -> __m256i {
    // SAFETY: the caller vouches for the instruction, which touches only its registers.
    unsafe {
        asm!("{{vex}} vpdpbusd {}, {}, {}", inout(ymm_reg) sum, in(ymm_reg) a, in(ymm_reg) b, options(pure, nomem, nostack))
    };
    sum
}

/// Hides a sum from the compiler, which would regroup an unrolled chain of them until they no longer fit the registers.
#[target_feature(enable = "avx2")]
#[inline]
fn in_order(mut sum: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(ymm_reg) sum, options(nomem, nostack, preserves_flags)) };
    sum
}

impl Simd for Avx2 {
    const LANES: usize = 8;
    const REGISTERS: usize = 16;
    const HAS_NIBBLE_DOT: bool = true;
    type F32 = __m256;
    type I32 = __m256i;
    type Mask = __m256;

    #[inline(always)]
    fn call<K: Kernel>(self, kernel: K) -> K::Output {
        // SAFETY: `self` exists only where the features were detected.
        unsafe { with_features(self, kernel) }
    }

    fn byte_dot(self) -> Option<ByteDot> {
        is_x86_feature_detected!("avxvnni").then_some(ByteDot::UnsignedBySigned)
    }

    intrinsics! {
        unsafe fn dot_bytes(sum: __m256i, a: __m256i, b: __m256i) -> __m256i = vpdpbusd(sum, a, b);
        unsafe fn load_bytes(from: *const u8) -> __m256i = _mm256_cvtepu8_epi32(_mm_loadu_si64(from));
        unsafe fn load(from: *const f32) -> __m256 = _mm256_loadu_ps(from);
        unsafe fn store(to: *mut f32, v: __m256) -> () = _mm256_storeu_ps(to, v);
        unsafe fn load_partial(from: *const f32, count: usize) -> __m256 =
            _mm256_maskload_ps(from, Self(()).lane_mask(count));
        unsafe fn load_bf16(from: *const u16) -> __m256 =
            _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()))));
        unsafe fn load_f16(from: *const u16) -> __m256 = _mm256_cvtph_ps(_mm_loadu_si128(from.cast()));
        unsafe fn store_low_bytes(to: *mut u8, v: __m256i) -> () = {
            let low = _mm256_shuffle_epi8(v, _mm256_set1_epi32(0x0c08_0400));
            _mm_storeu_si64(to, _mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256::<1>(low)));
        };
        // Packing saturates, and interleaves the vectors in each 128 bits, which a permutation then undoes.
        unsafe fn store_rounded_bytes(to: *mut u8, v: [__m256; 4], offset: i16, least: i16) -> () = {
            let front = _mm256_packs_epi32(_mm256_cvtps_epi32(v[0]), _mm256_cvtps_epi32(v[1]));
            let back = _mm256_packs_epi32(_mm256_cvtps_epi32(v[2]), _mm256_cvtps_epi32(v[3]));
            let offset = _mm256_set1_epi16(offset);
            let bytes = _mm256_packus_epi16(_mm256_adds_epi16(front, offset), _mm256_adds_epi16(back, offset));
            let bytes = _mm256_add_epi8(bytes, _mm256_set1_epi8(least as i8));
            _mm256_storeu_si256(to.cast(), _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
        };
        unsafe fn store_low_halves(to: *mut u16, v: __m256i) -> () = {
            let low = _mm256_and_si256(v, _mm256_set1_epi32(0xffff));
            let packed = _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256::<1>(low));
            _mm_storeu_si128(to.cast(), packed);
        };
        // In pieces, because a masked store takes some forty micro-operations on AMD processors.
        unsafe fn store_partial(to: *mut f32, v: __m256, count: usize) -> () = {
            if count == 8 {
                return _mm256_storeu_ps(to, v);
            }
            let (mut to, mut rest) = (to, _mm256_castps256_ps128(v));
            if count & 4 != 0 {
                _mm_storeu_ps(to, rest);
                (to, rest) = (to.add(4), _mm256_extractf128_ps::<1>(v));
            }
            if count & 2 != 0 {
                _mm_storeu_si64(to.cast(), _mm_castps_si128(rest));
                (to, rest) = (to.add(2), _mm_movehl_ps(rest, rest));
            }
            if count & 1 != 0 {
                to.write_unaligned(_mm_cvtss_f32(rest));
            }
        };
    }

    intrinsics! {
        fn prefetch(address: *const u8) -> () = _mm_prefetch::<_MM_HINT_T0>(address.cast());
        fn prefetch_far(address: *const u8) -> () = _mm_prefetch::<_MM_HINT_T1>(address.cast());
        fn prefetch_to_write(address: *const u8) -> () =
            std::arch::asm!("prefetchw [{}]", in(reg) address.addr(), options(nomem, nostack, preserves_flags));
        fn splat(x: f32) -> __m256 = _mm256_set1_ps(x);
        fn add(a: __m256, b: __m256) -> __m256 = _mm256_add_ps(a, b);
        fn sub(a: __m256, b: __m256) -> __m256 = _mm256_sub_ps(a, b);
        fn mul(a: __m256, b: __m256) -> __m256 = _mm256_mul_ps(a, b);
        fn div(a: __m256, b: __m256) -> __m256 = _mm256_div_ps(a, b);
        fn mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
        fn neg_mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fnmadd_ps(a, b, c);
        fn min(a: __m256, b: __m256) -> __m256 = _mm256_min_ps(a, b);
        fn max(a: __m256, b: __m256) -> __m256 = _mm256_max_ps(a, b);
        fn sqrt(a: __m256) -> __m256 = _mm256_sqrt_ps(a);
        fn round(a: __m256) -> __m256 = _mm256_round_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(a);
        fn floor(a: __m256) -> __m256 = _mm256_floor_ps(a);
        fn ceil(a: __m256) -> __m256 = _mm256_ceil_ps(a);
        fn reduce_sum(a: __m256) -> f32 = reduce!(_mm_add_ps, a);
        fn reduce_max(a: __m256) -> f32 = reduce!(_mm_max_ps, a);
        fn zip(a: __m256, b: __m256) -> (__m256, __m256) = {
            let (low, high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            (_mm256_permute2f128_ps::<0x20>(low, high), _mm256_permute2f128_ps::<0x31>(low, high))
        };
        fn eq(a: __m256, b: __m256) -> __m256 = _mm256_cmp_ps::<_CMP_EQ_OQ>(a, b);
        fn lt(a: __m256, b: __m256) -> __m256 = _mm256_cmp_ps::<_CMP_LT_OQ>(a, b);
        fn le(a: __m256, b: __m256) -> __m256 = _mm256_cmp_ps::<_CMP_LE_OQ>(a, b);
        fn select(mask: __m256, yes: __m256, no: __m256) -> __m256 = _mm256_blendv_ps(no, yes, mask);
        fn any(mask: __m256) -> bool = _mm256_movemask_ps(mask) != 0;
        fn splat_i32(x: i32) -> __m256i = _mm256_set1_epi32(x);
        fn bits(a: __m256) -> __m256i = _mm256_castps_si256(a);
        fn with_bits(a: __m256i) -> __m256 = _mm256_castsi256_ps(a);
        fn to_i32(a: __m256) -> __m256i = _mm256_cvtps_epi32(a);
        fn to_f32(a: __m256i) -> __m256 = _mm256_cvtepi32_ps(a);
        fn add_i32(a: __m256i, b: __m256i) -> __m256i = _mm256_add_epi32(a, b);
        fn sub_i32(a: __m256i, b: __m256i) -> __m256i = _mm256_sub_epi32(a, b);
        fn mul_i32(a: __m256i, b: __m256i) -> __m256i = _mm256_mullo_epi32(a, b);
        fn dot_pairs(sum: __m256i, a: __m256i, b: __m256i) -> __m256i =
            _mm256_add_epi32(sum, _mm256_madd_epi16(a, b));
        fn dot_nibbles(partial: __m256i, nibbles: __m256i, bytes: __m256i) -> __m256i =
            in_order(_mm256_add_epi16(partial, _mm256_maddubs_epi16(nibbles, bytes)));
        fn finish_nibbles(partial: __m256i) -> __m256i = _mm256_madd_epi16(partial, _mm256_set1_epi16(1));
        fn and(a: __m256i, b: __m256i) -> __m256i = _mm256_and_si256(a, b);
        fn or(a: __m256i, b: __m256i) -> __m256i = _mm256_or_si256(a, b);
        fn xor(a: __m256i, b: __m256i) -> __m256i = _mm256_xor_si256(a, b);
        fn shift_left(a: __m256i, count: i32) -> __m256i = _mm256_sll_epi32(a, _mm_cvtsi32_si128(count));
        fn shift_right(a: __m256i, count: i32) -> __m256i = _mm256_sra_epi32(a, _mm_cvtsi32_si128(count));
    }
}
