//! Functions of two values.

use super::{Floats, Source, Target, in_steps};
use crate::Isa;
use crate::simd::{Kernel, Simd};

/// A function of two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `a / b`.
    Div,
    /// The larger value, or NaN if either is.
    Max,
    /// The smaller value, or NaN if either is.
    Min,
    /// `a`, times `b` if `a` is negative.
    PRelu,
}

impl Binary {
    /// Writes the function of each pair of values to `output`. An operand of one value is a scalar.
    ///
    /// # Panics
    /// If an operand is neither one value nor as long as `output`.
    pub fn apply(self, isa: Isa, left: &[f32], right: &[f32], output: &mut [f32]) {
        let (left, right) = (operand(left, output.len()), operand(right, output.len()));
        // SAFETY: `operand` checked the lengths, and `output` is borrowed exclusively.
        isa.dispatch(unsafe { BinaryBlock::new(self, left, right, Target::slice(output)) });
    }

    /// Like [`apply`](Self::apply), with the result replacing `left`.
    pub fn apply_in_place(self, isa: Isa, left: &mut [f32], right: &[f32]) {
        let (right, target) = (operand(right, left.len()), Target::slice(left));
        // SAFETY: `operand` checked the length, and the left source is the target.
        isa.dispatch(unsafe { BinaryBlock::new(self, target.as_source(), right, target) });
    }
}

fn operand(values: &[f32], len: usize) -> Source {
    if let [scalar] = values {
        return Source::scalar(scalar);
    }
    assert_eq!(values.len(), len, "an operand is neither one value nor as long as the output");
    Source::rows(values.as_ptr(), len)
}

/// Applies a function to two blocks of rows.
pub(crate) struct BinaryBlock {
    function: Binary,
    left: Source,
    right: Source,
    target: Target,
}

impl BinaryBlock {
    /// # Safety
    /// When the kernel runs, the sources have the shape of `target`, all are valid, and each source is the
    /// target or does not overlap it.
    #[inline(always)]
    pub(crate) unsafe fn new(function: Binary, left: Source, right: Source, target: Target) -> Self {
        Self { function, left, right, target }
    }
}

impl Kernel for BinaryBlock {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { function, left, right, target } = self;
        let target = target.flattened(&[left, right]);
        // A uniform row is read from a vector's worth of copies with a step of zero, so one loop serves all.
        let mut copies = [[s.zero(); 2]; 2];
        let copies = copies.as_mut_ptr();
        let step = |source: Source| if source.uniform_rows { 0 } else { usize::MAX };
        let (left_step, right_step) = (step(left), step(right));
        macro_rules! map {
            (|$a:ident, $b:ident| $formula:expr) => {
                for row in 0..target.rows {
                    // SAFETY: `new` was promised these rows, and the steps stay within one.
                    unsafe {
                        let left = row_start(s, left, row, copies);
                        let right = row_start(s, right, row, copies.add(1));
                        let to = target.start.add(row * target.row_stride);
                        in_steps!(S, 2, target.columns, |at, count, N| {
                            let $a = Floats::<S, N>::load(s, left.add(at & left_step), count);
                            let $b = Floats::<S, N>::load(s, right.add(at & right_step), count);
                            $formula.store(to.add(at), count)
                        });
                    }
                }
            };
        }
        match function {
            Binary::Add => map!(|a, b| a + b),
            Binary::Sub => map!(|a, b| a - b),
            Binary::Mul => map!(|a, b| a * b),
            Binary::Div => map!(|a, b| a / b),
            Binary::Max => map!(|a, b| a.maximum(b)),
            Binary::Min => map!(|a, b| a.minimum(b)),
            Binary::PRelu => map!(|a, b| (a * b).when(a.lt(0.0), a)),
        }
    }
}

/// Where to read a row: in place, or for a uniform one in `copies`, which this fills.
///
/// # Safety
/// `source` has this row, and `copies` is writable.
#[inline(always)]
unsafe fn row_start<S: Simd>(s: S, source: Source, row: usize, copies: *mut [S::F32; 2]) -> *const f32 {
    // SAFETY: the caller vouches for both.
    unsafe {
        let start = source.start.add(row * source.row_stride);
        if !source.uniform_rows {
            return start;
        }
        *copies = [s.splat(*start); 2];
        copies.cast()
    }
}
