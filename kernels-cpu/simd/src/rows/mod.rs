//! Kernels that work along the last axis: reductions, softmax and normalization.

mod columns;
mod normalize;
mod reduce;
mod softmax;

pub use columns::column_sums;
pub use normalize::{Normalization, Statistics};
pub use reduce::{axpy, dot, max, min, sum};
pub(crate) use softmax::exponentiate;
pub use softmax::{log_softmax, softmax};

use crate::math::Floats;
use crate::simd::Simd;

/// One vector, for formulas.
type Vector<S> = Floats<S, 1>;

/// The `count` values of `values` from `at`.
///
/// # Safety
/// They exist, and need `N` vectors.
#[inline(always)]
unsafe fn load_at<S: Simd, const N: usize>(s: S, values: &[f32], at: usize, count: usize) -> Floats<S, N> {
    // SAFETY: the caller's promise.
    unsafe { Floats::load(s, values.as_ptr().add(at), count) }
}

fn check_rows(input: &[f32], output: &[f32], row_len: usize) {
    assert_eq!(input.len(), output.len(), "the input and the output differ in length");
    assert!(input.len().is_multiple_of(row_len), "{} values are not whole rows of {row_len}", input.len());
}
