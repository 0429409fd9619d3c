//! The sum of two quantized tensors.

use super::{Activations, Rounding};
use crate::Cpu;
use crate::simd::{MAX_LANES, Simd, kernel};

/// An operand of [`add`].
#[derive(Clone, Copy, Debug)]
pub struct Term<'a> {
    /// Its values.
    pub values: Activations<'a>,
    /// Its scale, divided by that of the result.
    pub factor: f32,
}

/// `output = rounding(a * a.factor + b * b.factor)`, for the values less their zero points.
///
/// # Panics
/// If the lengths differ, or a zero point is out of range.
pub fn add(cpu: &Cpu, terms: [Term; 2], rounding: Rounding, output: &mut [u8]) {
    let lens = terms.map(|term| term.values.bytes.values.len());
    assert_eq!(lens, [output.len(); 2], "the terms and their sum differ in length");
    let readers = terms.map(|Term { values, factor }| {
        let unsigned = values.unsigned();
        Reader {
            flip: MAGIC | i32::from(unsigned.flip),
            zero: MAGIC | i32::from(unsigned.zero_point),
            factor,
        }
    });
    cpu.pool.for_each_rows(output, 1, 1, |first, output| {
        let [a, b] = terms.map(|term| &term.values.bytes.values[first..][..output.len()]);
        cpu.isa.dispatch(kernel!(|s,
                                  a: &'a [u8],
                                  b: &'a [u8],
                                  readers: [Reader; 2],
                                  rounding: Rounding,
                                  output: &'a mut [u8]| {
            let len = 4 * S::LANES;
            let whole = output.len() - output.len() % len;
            let mut rest = [[0; 4 * MAX_LANES]; 3];
            rest[0][..a.len() - whole].copy_from_slice(&a[whole..]);
            rest[1][..b.len() - whole].copy_from_slice(&b[whole..]);
            // SAFETY: each pointer leads to four vectors.
            unsafe {
                for at in (0..whole).step_by(len) {
                    let from = [a.as_ptr().add(at), b.as_ptr().add(at)];
                    quartet(s, readers, from, rounding, output.as_mut_ptr().add(at));
                }
                quartet(s, readers, [rest[0].as_ptr(), rest[1].as_ptr()], rounding, rest[2].as_mut_ptr());
            }
            output[whole..].copy_from_slice(&rest[2][..a.len() - whole]);
        }));
    });
}

/// Adds four vectors of each term, which must be readable, and writes them to `to`, which must have room.
#[inline(always)]
unsafe fn quartet<S: Simd>(
    s: S,
    [of_a, of_b]: [Reader; 2],
    [a, b]: [*const u8; 2],
    rounding: Rounding,
    to: *mut u8,
) {
    let mut sums = [s.zero(); 4];
    // SAFETY: the caller vouches for the bytes.
    unsafe {
        for (at, sum) in (0..).step_by(S::LANES).zip(&mut sums) {
            let second = s.mul(of_b.read(s, b.add(at)), s.splat(of_b.factor));
            *sum = s.mul_add(of_a.read(s, a.add(at)), s.splat(of_a.factor), second);
        }
        rounding.store(s, to, sums);
    }
}

/// The bits of 2^23, to which a byte in the low bits adds its value.
const MAGIC: i32 = 0x4b00_0000;

#[derive(Clone, Copy)]
struct Reader {
    flip: i32,
    zero: i32,
    factor: f32,
}

impl Reader {
    /// A vector of the term's values less their zero point. Its bytes must be readable at `from`.
    #[inline(always)]
    unsafe fn read<S: Simd>(self, s: S, from: *const u8) -> S::F32 {
        // SAFETY: the caller vouches for the bytes.
        let raised = s.with_bits(s.xor(unsafe { s.load_bytes(from) }, s.splat_i32(self.flip)));
        s.sub(raised, s.with_bits(s.splat_i32(self.zero)))
    }
}
