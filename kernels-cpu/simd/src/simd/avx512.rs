//! AVX-512 (F, BW, DQ and VL): 32 registers of 16 lanes.

use std::arch::asm;
use std::arch::x86_64::*;

use super::{Avx2, ByteDot, Kernel, Simd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub(crate) fn detect() -> Option<Self> {
        let found = Avx2::detect().is_some()
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl");
        found.then_some(Self(()))
    }
}

#[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")]
#[inline(never)]
fn with_features<K: Kernel>(s: Avx512, kernel: K) -> K::Output {
    kernel.run(s)
}

/// In assembly, because the intrinsic cannot be inlined where its feature is optional.
#[target_feature(enable = "avx512f")]
#[inline]
unsafe fn vpdpbusd(mut sum: __m512i, a: __m512i, b: __m512i) -> __m512i {
    // SAFETY: the caller vouches for the instruction, which touches only its registers.
    unsafe {
        asm!("vpdpbusd {}, {}, {}", inout(zmm_reg) sum, in(zmm_reg) a, in(zmm_reg) b, options(pure, nomem, nostack))
    };
    sum
}

/// In assembly for the same reason.
#[target_feature(enable = "avx512f")]
#[inline]
unsafe fn vdpbf16ps(mut sum: __m512, a: __m512i, b: __m512i) -> __m512 {
    // SAFETY: the caller vouches for the instruction, which touches only its registers.
    unsafe {
        asm!("vdpbf16ps {}, {}, {}", inout(zmm_reg) sum, in(zmm_reg) a, in(zmm_reg) b, options(pure, nomem, nostack))
    };
    sum
}

/// In assembly for the same reason.
#[target_feature(enable = "avx512f")]
#[inline]
unsafe fn vcvtne2ps2bf16(high: __m512, low: __m512) -> __m512i {
    let both;
    // SAFETY: the caller vouches for the instruction, which touches only its registers.
    unsafe {
        asm!("vcvtne2ps2bf16 {}, {}, {}", lateout(zmm_reg) both, in(zmm_reg) high, in(zmm_reg) low, options(pure, nomem, nostack))
    };
    both
}

/// In assembly for the same reason.
#[target_feature(enable = "avx512f")]
#[inline]
unsafe fn vcvtneps2bf16(wide: __m512) -> __m256i {
    let narrow;
    // SAFETY: the caller vouches for the instruction, which touches only its registers.
    unsafe {
        asm!("vcvtneps2bf16 {}, {}", lateout(ymm_reg) narrow, in(zmm_reg) wide, options(pure, nomem, nostack))
    };
    narrow
}

/// Hides a sum from the compiler, which would regroup an unrolled chain of them until they no longer fit the registers.
#[target_feature(enable = "avx512f")]
#[inline]
fn in_order(mut sum: __m512i) -> __m512i {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(zmm_reg) sum, options(nomem, nostack, preserves_flags)) };
    sum
}

impl Simd for Avx512 {
    const LANES: usize = 16;
    const REGISTERS: usize = 32;
    const HAS_NIBBLE_DOT: bool = true;
    type F32 = __m512;
    type I32 = __m512i;
    type Mask = __mmask16;

    #[inline(always)]
    fn call<K: Kernel>(self, kernel: K) -> K::Output {
        // SAFETY: `self` exists only where the features were detected.
        unsafe { with_features(self, kernel) }
    }

    #[inline(always)]
    fn first_lanes(self, count: usize) -> __mmask16 {
        ((1u32 << count.min(16)) - 1) as u16
    }

    fn byte_dot(self) -> Option<ByteDot> {
        is_x86_feature_detected!("avx512vnni").then_some(ByteDot::UnsignedBySigned)
    }

    fn has_bf16_dot(self) -> bool {
        is_x86_feature_detected!("avx512bf16")
    }

    intrinsics! {
        unsafe fn dot_bf16(sum: __m512, a: __m512i, b: __m512i) -> __m512 = vdpbf16ps(sum, a, b);
        unsafe fn pair_bf16(low: __m512, high: __m512) -> __m512i = {
            let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
            let order = _mm512_add_epi32(_mm512_mullo_epi32(lanes, _mm512_set1_epi32(0x1_0001)), _mm512_set1_epi32(16 << 16));
            _mm512_permutexvar_epi16(order, vcvtne2ps2bf16(high, low))
        };
        unsafe fn store_bf16(to: *mut u16, v: __m512, count: usize) -> () =
            _mm256_mask_storeu_epi16(to.cast(), Self(()).first_lanes(count), vcvtneps2bf16(v));
        unsafe fn load_bytes(from: *const u8) -> __m512i = _mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast()));
        unsafe fn dot_bytes(sum: __m512i, a: __m512i, b: __m512i) -> __m512i = vpdpbusd(sum, a, b);
        unsafe fn load(from: *const f32) -> __m512 = _mm512_loadu_ps(from);
        unsafe fn store(to: *mut f32, v: __m512) -> () = _mm512_storeu_ps(to, v);
        unsafe fn load_partial(from: *const f32, count: usize) -> __m512 =
            _mm512_maskz_loadu_ps(Self(()).first_lanes(count), from);
        unsafe fn store_partial(to: *mut f32, v: __m512, count: usize) -> () =
            _mm512_mask_storeu_ps(to, Self(()).first_lanes(count), v);
        unsafe fn load_bf16(from: *const u16) -> __m512 =
            _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()))));
        unsafe fn store_low_bytes(to: *mut u8, v: __m512i) -> () = _mm_storeu_si128(to.cast(), _mm512_cvtepi32_epi8(v));
        // Packing saturates, and interleaves the vectors in each 128 bits, which a permutation then undoes.
        unsafe fn store_rounded_bytes(to: *mut u8, v: [__m512; 4], offset: i16, least: i16) -> () = {
            let front = _mm512_packs_epi32(_mm512_cvtps_epi32(v[0]), _mm512_cvtps_epi32(v[1]));
            let back = _mm512_packs_epi32(_mm512_cvtps_epi32(v[2]), _mm512_cvtps_epi32(v[3]));
            let offset = _mm512_set1_epi16(offset);
            let bytes = _mm512_packus_epi16(_mm512_adds_epi16(front, offset), _mm512_adds_epi16(back, offset));
            let bytes = _mm512_add_epi8(bytes, _mm512_set1_epi8(least as i8));
            let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
            _mm512_storeu_si512(to.cast(), _mm512_permutexvar_epi32(order, bytes));
        };
        unsafe fn store_low_halves(to: *mut u16, v: __m512i) -> () =
            _mm256_storeu_si256(to.cast(), _mm512_cvtepi32_epi16(v));
        unsafe fn load_f16(from: *const u16) -> __m512 = _mm512_cvtph_ps(_mm256_loadu_si256(from.cast()));
    }

    intrinsics! {
        fn prefetch(address: *const u8) -> () = _mm_prefetch::<_MM_HINT_T0>(address.cast());
        fn prefetch_far(address: *const u8) -> () = _mm_prefetch::<_MM_HINT_T1>(address.cast());
        fn prefetch_to_write(address: *const u8) -> () =
            std::arch::asm!("prefetchw [{}]", in(reg) address.addr(), options(nomem, nostack, preserves_flags));
        fn splat(x: f32) -> __m512 = _mm512_set1_ps(x);
        fn add(a: __m512, b: __m512) -> __m512 = _mm512_add_ps(a, b);
        fn sub(a: __m512, b: __m512) -> __m512 = _mm512_sub_ps(a, b);
        fn mul(a: __m512, b: __m512) -> __m512 = _mm512_mul_ps(a, b);
        fn div(a: __m512, b: __m512) -> __m512 = _mm512_div_ps(a, b);
        fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);
        fn neg_mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fnmadd_ps(a, b, c);
        fn min(a: __m512, b: __m512) -> __m512 = _mm512_min_ps(a, b);
        fn max(a: __m512, b: __m512) -> __m512 = _mm512_max_ps(a, b);
        fn sqrt(a: __m512) -> __m512 = _mm512_sqrt_ps(a);
        fn round(a: __m512) -> __m512 =
            _mm512_roundscale_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(a);
        fn floor(a: __m512) -> __m512 = _mm512_roundscale_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(a);
        fn ceil(a: __m512) -> __m512 = _mm512_roundscale_ps::<{ _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC }>(a);
        fn reduce_sum(a: __m512) -> f32 = _mm512_reduce_add_ps(a);
        fn reduce_max(a: __m512) -> f32 = _mm512_reduce_max_ps(a);
        fn zip(a: __m512, b: __m512) -> (__m512, __m512) = {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            (_mm512_permutex2var_ps(a, low, b), _mm512_permutex2var_ps(a, high, b))
        };
        fn eq(a: __m512, b: __m512) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(a, b);
        fn lt(a: __m512, b: __m512) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b);
        fn le(a: __m512, b: __m512) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LE_OQ>(a, b);
        fn select(mask: __mmask16, yes: __m512, no: __m512) -> __m512 = _mm512_mask_blend_ps(mask, no, yes);
        fn any(mask: __mmask16) -> bool = _mm512_mask2int(mask) != 0;
        fn splat_i32(x: i32) -> __m512i = _mm512_set1_epi32(x);
        fn bits(a: __m512) -> __m512i = _mm512_castps_si512(a);
        fn with_bits(a: __m512i) -> __m512 = _mm512_castsi512_ps(a);
        fn to_i32(a: __m512) -> __m512i = _mm512_cvtps_epi32(a);
        fn to_f32(a: __m512i) -> __m512 = _mm512_cvtepi32_ps(a);
        fn add_i32(a: __m512i, b: __m512i) -> __m512i = _mm512_add_epi32(a, b);
        fn sub_i32(a: __m512i, b: __m512i) -> __m512i = _mm512_sub_epi32(a, b);
        fn mul_i32(a: __m512i, b: __m512i) -> __m512i = _mm512_mullo_epi32(a, b);
        fn dot_pairs(sum: __m512i, a: __m512i, b: __m512i) -> __m512i =
            _mm512_add_epi32(sum, _mm512_madd_epi16(a, b));
        fn dot_nibbles(partial: __m512i, nibbles: __m512i, bytes: __m512i) -> __m512i =
            in_order(_mm512_add_epi16(partial, _mm512_maddubs_epi16(nibbles, bytes)));
        fn finish_nibbles(partial: __m512i) -> __m512i = _mm512_madd_epi16(partial, _mm512_set1_epi16(1));
        fn and(a: __m512i, b: __m512i) -> __m512i = _mm512_and_si512(a, b);
        fn or(a: __m512i, b: __m512i) -> __m512i = _mm512_or_si512(a, b);
        fn xor(a: __m512i, b: __m512i) -> __m512i = _mm512_xor_si512(a, b);
        fn shift_left(a: __m512i, count: i32) -> __m512i = _mm512_sll_epi32(a, _mm_cvtsi32_si128(count));
        fn shift_right(a: __m512i, count: i32) -> __m512i = _mm512_sra_epi32(a, _mm_cvtsi32_si128(count));
    }
}
