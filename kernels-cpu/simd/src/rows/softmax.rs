//! Softmax and its logarithm.

use super::reduce::{fold, sum_of, sums};
use super::{check_rows, load_at};
use crate::Cpu;
use crate::math::{Floats, in_steps};
use crate::simd::{Simd, kernel};

const COST: usize = 6;

/// Writes the softmax of each row of `row_len` values. A row that is wholly negative infinity gives NaN.
///
/// # Panics
/// If the slices differ in length or are not whole rows.
pub fn softmax(cpu: &Cpu, input: &[f32], output: &mut [f32], row_len: usize) {
    run(cpu, input, output, row_len, false);
}

/// Like [`softmax`], but writes its logarithm.
pub fn log_softmax(cpu: &Cpu, input: &[f32], output: &mut [f32], row_len: usize) {
    run(cpu, input, output, row_len, true);
}

fn run(cpu: &Cpu, input: &[f32], output: &mut [f32], row_len: usize, logarithm: bool) {
    check_rows(input, output, row_len);
    cpu.pool.for_each_rows(output, row_len, COST * (row_len + 16), |first_row, output| {
        let input = &input[first_row * row_len..];
        cpu.isa.dispatch(kernel!(|s,
                                  input: &'a [f32],
                                  output: &'a mut [f32],
                                  row_len: usize,
                                  logarithm: bool| {
            for (input, output) in input.chunks_exact(row_len).zip(output.chunks_exact_mut(row_len)) {
                let to = output.as_mut_ptr();
                // SAFETY: both rows have `row_len` values, and the steps stay within that.
                unsafe {
                    let (largest, total) = exponentiate(s, input.as_ptr(), to, row_len);
                    if logarithm {
                        let shift = log_of_sum(s, std::slice::from_raw_parts_mut(to, row_len), total);
                        in_steps!(S, 2, row_len, |at, count, N| {
                            (load_at::<S, N>(s, input, at, count) - largest - shift).store(to.add(at), count)
                        });
                    } else {
                        let factor = total.recip();
                        in_steps!(S, 2, row_len, |at, count, N| {
                            (Floats::<S, N>::load(s, to.add(at), count) * factor).store(to.add(at), count)
                        });
                    }
                }
            }
        }));
    });
}

/// The logarithm of `total`, the sum of `terms`, of which the largest is one. It may overwrite that term.
#[inline(always)]
fn log_of_sum<S: Simd>(s: S, terms: &mut [f32], total: f32) -> f32 {
    // Close to one, the sum has rounded away most digits of the other terms.
    if total < 1.0625
        && let Some(largest) = terms.iter_mut().find(|term| **term > 0.5)
    {
        *largest = 0.0;
        return sum_of(s, terms).ln_1p();
    }
    total.ln()
}

/// Writes `exp(x - largest)` for each value, and returns the largest value and the sum of what was written.
///
/// The largest value is at least `f32::MIN`, so a row of negative infinities sums to zero.
///
/// # Safety
/// `len` values are readable at `from` and writable at `to`; the two are the same or do not overlap.
#[inline(always)]
pub(crate) unsafe fn exponentiate<S: Simd>(s: S, from: *const f32, to: *mut f32, len: usize) -> (f32, f32) {
    // A NaN may be lost here, but it reaches the sum.
    let [largest] = fold(
        len,
        Floats::splat(s, f32::MIN),
        #[inline(always)]
        |a, b| a.at_least(b),
        // SAFETY: the steps stay within `len`.
        #[inline(always)]
        |[largest], at, count| [largest.at_least(unsafe { Floats::load(s, from.add(at), count) })],
    );
    let largest = s.reduce_max(largest);
    // SAFETY: the steps stay within `len`.
    unsafe {
        in_steps!(S, 3, len, |at, count, N| {
            (Floats::<S, N>::load(s, from.add(at), count) - largest)
                .exp_of_difference()
                .store(to.add(at), count)
        });
    }
    let [total] = sums(
        s,
        len,
        // SAFETY: the steps stay within `len`.
        #[inline(always)]
        |[total], at, count| [total + unsafe { Floats::load(s, to.add(at), count) }],
    );
    (largest, total)
}
