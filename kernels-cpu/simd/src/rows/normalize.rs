//! Layer normalization and its root-mean-square variant.

use super::reduce::{sum_of, sums};
use super::{check_rows, load_at};
use crate::Cpu;
use crate::math::in_steps;
use crate::pool::Disjoint;
use crate::simd::{Simd, kernel};

/// `(x - mean) / sqrt(variance + epsilon) * scale + bias` along each row.
#[derive(Clone, Copy, Debug)]
pub struct Normalization<'a> {
    /// The values in a row.
    pub row_len: usize,
    /// Whether the mean is subtracted (LayerNorm) or taken to be zero (RMSNorm).
    pub centered: bool,
    /// What is added to the variance.
    pub epsilon: f32,
    /// A factor for each column.
    pub scale: Option<&'a [f32]>,
    /// A term for each column.
    pub bias: Option<&'a [f32]>,
}

/// Where a [`Normalization`] reports on each row. The default asks for nothing.
#[derive(Debug, Default)]
pub struct Statistics<'a> {
    /// The mean.
    pub mean: Option<&'a mut [f32]>,
    /// `1 / sqrt(variance + epsilon)`.
    pub inverse_deviation: Option<&'a mut [f32]>,
}

impl Normalization<'_> {
    /// Normalizes each row of `input`. The statistics of rows with no values are NaN.
    ///
    /// # Panics
    /// If a length does not suit the rows.
    pub fn run(&self, cpu: &Cpu, input: &[f32], output: &mut [f32], statistics: Statistics) {
        let row_len = self.row_len;
        check_rows(input, output, row_len);
        for values in [self.scale, self.bias].into_iter().flatten() {
            assert_eq!(values.len(), row_len, "the scale or the bias is not as long as a row");
        }
        let reports = &[statistics.mean, statistics.inverse_deviation].map(|report| {
            let report = report?;
            assert_eq!(report.len() * row_len, input.len(), "the statistics are not one for each row");
            if row_len == 0 {
                report.fill(f32::NAN);
            }
            Some(Disjoint::new(report))
        });
        cpu.pool.for_each_rows(output, row_len, 3 * (row_len + 32), |first_row, output| {
            let this = self;
            cpu.isa.dispatch(kernel!(
                |s,
                 this: &'a Normalization<'a>,
                 first_row: usize,
                 input: &'a [f32],
                 output: &'a mut [f32],
                 reports: &'a [Option<Disjoint<'a, f32>>; 2]| {
                    for (row, output) in (first_row..).zip(output.chunks_exact_mut(this.row_len)) {
                        let found = this.normalize(s, &input[row * this.row_len..][..this.row_len], output);
                        for (report, value) in reports.iter().zip(found) {
                            if let Some(report) = report {
                                // SAFETY: each row belongs to one task.
                                unsafe { report.slice(row, 1)[0] = value };
                            }
                        }
                    }
                }
            ));
        });
    }

    /// Writes one row, and returns its mean and inverse deviation.
    #[inline(always)]
    fn normalize<S: Simd>(&self, s: S, input: &[f32], output: &mut [f32]) -> [f32; 2] {
        let len = output.len();
        let mean = if self.centered { sum_of(s, input) / len as f32 } else { 0.0 };
        // Squares about the mean do not cancel, and the sum about it recovers what rounding the mean lost.
        let [excess, squares] = sums(
            s,
            len,
            #[inline(always)]
            |[excess, squares], at, count| {
                // SAFETY: the steps stay within the row.
                let offset = unsafe { load_at(s, input, at, count) } - mean;
                [excess + offset, offset.mul_add(offset, squares)]
            },
        );
        let excess = if self.centered { excess / len as f32 } else { 0.0 };
        let variance = squares / len as f32 - excess * excess;
        let inverse_deviation = (if variance < 0.0 { 0.0 } else { variance } + self.epsilon).sqrt().recip();
        let (scale, bias) = (self.scale, self.bias);
        // SAFETY: `run` checked that all four slices have `len` values.
        unsafe {
            in_steps!(S, 4, len, |at, count, N| {
                let mut y = (load_at::<S, N>(s, input, at, count) - mean - excess) * inverse_deviation;
                if let Some(scale) = scale {
                    y = y * load_at(s, scale, at, count);
                }
                if let Some(bias) = bias {
                    y = y + load_at(s, bias, at, count);
                }
                y.store(output.as_mut_ptr().add(at), count)
            });
        }
        [mean + excess, inverse_deviation]
    }
}
