//! NEON on AArch64: 32 registers of 4 lanes.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use super::{ByteDot, Kernel, Simd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Neon(());

impl Neon {
    pub(crate) fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("neon").then_some(Self(()))
    }
}

impl Simd for Neon {
    const LANES: usize = 4;
    const REGISTERS: usize = 32;
    type F32 = float32x4_t;
    type I32 = int32x4_t;
    type Mask = uint32x4_t;

    #[inline(never)]
    fn call<K: Kernel>(self, kernel: K) -> K::Output {
        kernel.run(self)
    }

    fn byte_dot(self) -> Option<ByteDot> {
        is_aarch64_feature_detected!("dotprod").then_some(ByteDot::SignedBySigned)
    }

    fn has_bf16_dot(self) -> bool {
        is_aarch64_feature_detected!("bf16")
    }

    intrinsics! {
        unsafe fn dot_bf16(sum: float32x4_t, a: int32x4_t, b: int32x4_t) -> float32x4_t = {
            let mut sum = sum;
            asm!(
                ".arch_extension bf16",
                "bfdot {0:v}.4s, {1:v}.8h, {2:v}.8h",
                inout(vreg) sum,
                in(vreg) a,
                in(vreg) b,
                options(pure, nomem, nostack),
            );
            sum
        };
        unsafe fn load_bytes(from: *const u8) -> int32x4_t = {
            let bytes = vreinterpret_u8_u32(vdup_n_u32(from.cast::<u32>().read_unaligned()));
            vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(bytes))))
        };
        unsafe fn dot_bytes(sum: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t = {
            let mut sum = sum;
            asm!(
                ".arch_extension dotprod",
                "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                inout(vreg) sum,
                in(vreg) a,
                in(vreg) b,
                options(pure, nomem, nostack),
            );
            sum
        };
        unsafe fn load(from: *const f32) -> float32x4_t = from.cast::<float32x4_t>().read_unaligned();
        unsafe fn store(to: *mut f32, v: float32x4_t) -> () = to.cast::<float32x4_t>().write_unaligned(v);
        unsafe fn load_bf16(from: *const u16) -> float32x4_t =
            vreinterpretq_f32_u32(vshll_n_u16::<16>(from.cast::<uint16x4_t>().read_unaligned()));
        unsafe fn store_low_bytes(to: *mut u8, v: int32x4_t) -> () = {
            let bytes = vmovn_s16(vcombine_s16(vmovn_s32(v), vdup_n_s16(0)));
            to.cast::<u32>().write_unaligned(vget_lane_u32::<0>(vreinterpret_u32_s8(bytes)));
        };
        unsafe fn store_low_halves(to: *mut u16, v: int32x4_t) -> () =
            to.cast::<int16x4_t>().write_unaligned(vmovn_s32(v));
        unsafe fn load_f16(from: *const u16) -> float32x4_t = {
            let narrow = from.cast::<uint16x4_t>().read_unaligned();
            let wide: float32x4_t;
            asm!(
                "fcvtl {0:v}.4s, {1:v}.4h",
                lateout(vreg) wide,
                in(vreg) narrow,
                options(pure, nomem, nostack),
            );
            wide
        };
    }

    intrinsics! {
        fn prefetch(address: *const u8) -> () =
            asm!("prfm pldl1keep, [{0}]", in(reg) address, options(readonly, nostack, preserves_flags));
        fn prefetch_far(address: *const u8) -> () =
            asm!("prfm pldl2keep, [{0}]", in(reg) address, options(readonly, nostack, preserves_flags));
        fn splat(x: f32) -> float32x4_t = vdupq_n_f32(x);
        fn add(a: float32x4_t, b: float32x4_t) -> float32x4_t = vaddq_f32(a, b);
        fn sub(a: float32x4_t, b: float32x4_t) -> float32x4_t = vsubq_f32(a, b);
        fn mul(a: float32x4_t, b: float32x4_t) -> float32x4_t = vmulq_f32(a, b);
        fn div(a: float32x4_t, b: float32x4_t) -> float32x4_t = vdivq_f32(a, b);
        fn mul_add(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t = vfmaq_f32(c, a, b);
        fn neg_mul_add(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t = vfmsq_f32(c, a, b);
        fn min(a: float32x4_t, b: float32x4_t) -> float32x4_t = vminq_f32(a, b);
        fn max(a: float32x4_t, b: float32x4_t) -> float32x4_t = vmaxq_f32(a, b);
        fn sqrt(a: float32x4_t) -> float32x4_t = vsqrtq_f32(a);
        fn round(a: float32x4_t) -> float32x4_t = vrndnq_f32(a);
        fn floor(a: float32x4_t) -> float32x4_t = vrndmq_f32(a);
        fn ceil(a: float32x4_t) -> float32x4_t = vrndpq_f32(a);
        fn reduce_sum(a: float32x4_t) -> f32 = vaddvq_f32(a);
        fn reduce_max(a: float32x4_t) -> f32 = vmaxvq_f32(a);
        fn zip(a: float32x4_t, b: float32x4_t) -> (float32x4_t, float32x4_t) = (vzip1q_f32(a, b), vzip2q_f32(a, b));
        fn eq(a: float32x4_t, b: float32x4_t) -> uint32x4_t = vceqq_f32(a, b);
        fn lt(a: float32x4_t, b: float32x4_t) -> uint32x4_t = vcltq_f32(a, b);
        fn le(a: float32x4_t, b: float32x4_t) -> uint32x4_t = vcleq_f32(a, b);
        fn select(mask: uint32x4_t, yes: float32x4_t, no: float32x4_t) -> float32x4_t = vbslq_f32(mask, yes, no);
        fn any(mask: uint32x4_t) -> bool = vmaxvq_u32(mask) != 0;
        fn splat_i32(x: i32) -> int32x4_t = vdupq_n_s32(x);
        fn bits(a: float32x4_t) -> int32x4_t = vreinterpretq_s32_f32(a);
        fn with_bits(a: int32x4_t) -> float32x4_t = vreinterpretq_f32_s32(a);
        fn to_i32(a: float32x4_t) -> int32x4_t = vcvtnq_s32_f32(a);
        fn to_f32(a: int32x4_t) -> float32x4_t = vcvtq_f32_s32(a);
        fn add_i32(a: int32x4_t, b: int32x4_t) -> int32x4_t = vaddq_s32(a, b);
        fn sub_i32(a: int32x4_t, b: int32x4_t) -> int32x4_t = vsubq_s32(a, b);
        fn mul_i32(a: int32x4_t, b: int32x4_t) -> int32x4_t = vmulq_s32(a, b);
        fn dot_pairs(sum: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t = {
            let (a, b) = (vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b));
            vaddq_s32(sum, vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)))
        };
        fn and(a: int32x4_t, b: int32x4_t) -> int32x4_t = vandq_s32(a, b);
        fn or(a: int32x4_t, b: int32x4_t) -> int32x4_t = vorrq_s32(a, b);
        fn xor(a: int32x4_t, b: int32x4_t) -> int32x4_t = veorq_s32(a, b);
        fn shift_left(a: int32x4_t, count: i32) -> int32x4_t = vshlq_s32(a, vdupq_n_s32(count));
        fn shift_right(a: int32x4_t, count: i32) -> int32x4_t = vshlq_s32(a, vdupq_n_s32(-count));
    }
}
