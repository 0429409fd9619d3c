//! Conversion between `f32` and the 16-bit floats, on one thread. Narrowing rounds to nearest, ties to even.
//!
//! Each function panics if its slices differ in length.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::Isa;
use crate::simd::{Simd, kernel};

macro_rules! widening {
    ($(#[$doc:meta])* $name:ident, $narrow:ty, $load:ident) => {
        $(#[$doc])*
        pub fn $name(isa: Isa, input: &[$narrow], output: &mut [f32]) {
            assert_eq!(input.len(), output.len(), "the input and the output differ in length");
            isa.dispatch(kernel!(|s, input: &'a [$narrow], output: &'a mut [f32]| {
                let whole = input.len() - input.len() % S::LANES;
                for at in (0..whole).step_by(S::LANES) {
                    // SAFETY: both slices have a whole vector here.
                    unsafe { s.store(output.as_mut_ptr().add(at), s.$load(input.as_ptr().add(at).cast())) };
                }
                input[whole..].convert_to_f32_slice(&mut output[whole..]);
            }));
        }
    };
}

widening!(
    /// Widens IEEE half-precision values.
    f16_to_f32, f16, load_f16
);
widening!(
    /// Widens bfloat16 values.
    bf16_to_f32, bf16, load_bf16
);

/// Narrows to IEEE half precision, with the processor's own instruction where there is one.
pub fn f32_to_f16(input: &[f32], output: &mut [f16]) {
    output.convert_from_f32_slice(input);
}

/// Narrows to bfloat16.
pub fn f32_to_bf16(isa: Isa, input: &[f32], output: &mut [bf16]) {
    assert_eq!(input.len(), output.len(), "the input and the output differ in length");
    isa.dispatch(kernel!(|_s, input: &'a [f32], output: &'a mut [bf16]| {
        // Free of branches, so that the compiler vectorizes it.
        for (narrow, wide) in output.iter_mut().zip(input) {
            const QUIET: u32 = 1 << 22;
            let bits = wide.to_bits();
            let rounded =
                if wide.is_nan() { bits | QUIET } else { bits.wrapping_add(0x7fff + ((bits >> 16) & 1)) };
            *narrow = bf16::from_bits((rounded >> 16) as u16);
        }
    }));
}

/// Narrows `len` values with the instructions of bfloat16, which may take subnormal ones for zero.
///
/// # Safety
/// As for [`Simd::dot_bf16`], and both pointers lead to that many values.
#[inline(always)]
pub(crate) unsafe fn store_bf16<S: Simd>(s: S, from: *const f32, to: *mut u16, len: usize) {
    let whole = len - len % S::LANES;
    // SAFETY: the caller vouches for the instructions and the values.
    unsafe {
        for at in (0..whole).step_by(S::LANES) {
            s.store_bf16(to.add(at), s.load(from.add(at)), S::LANES);
        }
        if whole < len {
            s.store_bf16(to.add(whole), s.load_partial(from.add(whole), len - whole), len - whole);
        }
    }
}
