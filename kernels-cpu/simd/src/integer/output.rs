//! What becomes of integer sums.

use std::ops::Range;

use crate::Isa;
use crate::epilogue::Epilogue;
use crate::gemm::Output;
use crate::gemm::microkernel::panel_width;
use crate::gemm::sink::Sink;
use crate::pool::Disjoint;
use crate::simd::{MAX_LANES, Simd, kernel};

/// Where an integer product goes, in rows that follow one another. Scales and biases have a value for each column.
#[derive(Debug)]
pub enum IntegerOutput<'a> {
    /// The sums, which wrap on overflow.
    Sums(&'a mut [i32]),
    /// `epilogue(sum * scale + bias)`.
    Floats {
        /// Receives the result.
        values: &'a mut [f32],
        /// The products of both sides' scales.
        scales: &'a [f32],
        /// Added after scaling.
        bias: Option<&'a [f32]>,
        /// Applied last.
        epilogue: Epilogue<'a>,
    },
    /// `clamp(round(sum * scale + bias) + zero_point)`, with ties to even.
    Requantized {
        /// Receives the low byte of each result, which suits both `u8` and `i8`.
        values: &'a mut [u8],
        /// The products of both sides' scales, divided by that of the output.
        scales: &'a [f32],
        /// Added after scaling.
        bias: Option<&'a [f32]>,
        /// The zero point of the output.
        zero_point: i16,
        /// The least and the greatest result.
        bounds: [i16; 2],
    },
}

impl IntegerOutput<'_> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Sums(values) => values.len(),
            Self::Floats { values, .. } => values.len(),
            Self::Requantized { values, .. } => values.len(),
        }
    }
}

/// An [`IntegerOutput`] that several threads write.
pub(super) struct Target<'a> {
    kind: Kind<'a>,
    columns: usize,
    scales: &'a [f32],
    bias: Option<&'a [f32]>,
}

enum Kind<'a> {
    Sums(Disjoint<'a, i32>),
    Floats(Sink<'a>),
    Requantized { values: Disjoint<'a, u8>, zero_point: i32, bounds: [f32; 2] },
}

/// What turns sums of products into those of the values less their zero points.
#[derive(Clone, Copy)]
pub(super) struct Offsets<'a> {
    /// Of A less its zero point.
    pub(super) row_sums: &'a [i32],
    pub(super) column_sums: &'a [i32],
    pub(super) a_zero_point: i32,
    pub(super) b_zero_points: Option<&'a [i32]>,
}

impl<'a> Target<'a> {
    /// For an output of `rows` by `columns`; panics if its other operands do not suit that.
    pub(super) fn new(output: IntegerOutput<'a>, rows: usize, columns: usize) -> Self {
        let (kind, scales, bias) = match output {
            IntegerOutput::Sums(values) => {
                return Self { kind: Kind::Sums(Disjoint::new(values)), columns, scales: &[], bias: None };
            }
            IntegerOutput::Floats { values, scales, bias, epilogue } => {
                let sink = Sink::new(Output { values, row_stride: columns, bias, epilogue }, rows, columns);
                (Kind::Floats(sink), scales, None)
            }
            IntegerOutput::Requantized { values, scales, bias, zero_point, bounds } => {
                let bounds = bounds.map(|bound| f32::from(bound) - f32::from(zero_point));
                (
                    Kind::Requantized {
                        values: Disjoint::new(values),
                        zero_point: zero_point.into(),
                        bounds,
                    },
                    scales,
                    bias,
                )
            }
        };
        assert_eq!(
            [scales.len(), bias.map_or(columns, <[f32]>::len)],
            [columns; 2],
            "scales and biases need one value for each column"
        );
        Self { kind, columns, scales, bias }
    }

    /// Stores `sums`, whose rows are as wide as a panel, from `first_row` on.
    ///
    /// # Safety
    /// These rows and `columns` lie within the output, where no other thread uses them.
    pub(super) unsafe fn store(
        &self,
        isa: Isa,
        sums: &[i32],
        offsets: Offsets,
        first_row: usize,
        columns: Range<usize>,
    ) {
        let (target, width, all) = (self, panel_width(isa), columns.clone());
        assert!(sums.len() == offsets.row_sums.len() * width && columns.len() <= width);
        isa.dispatch(kernel!(|s,
                              target: &'a Target<'a>,
                              sums: &'a [i32],
                              width: usize,
                              offsets: Offsets<'a>,
                              first_row: usize,
                              columns: Range<usize>| {
            for column in columns.clone().step_by(S::LANES) {
                let (within, count) = (column - columns.start, columns.end - column);
                let bias = s.read(target.bias.map_or(&[], |bias| &bias[column..]));
                let base = s.sub_i32(
                    s.splat_i32(0),
                    s.mul_i32(s.splat_i32(offsets.a_zero_point), read(s, &offsets.column_sums[within..])),
                );
                let zero_points =
                    read(s, offsets.b_zero_points.map_or(&[], |zero_points| &zero_points[within..]));
                let scale = s.read(target.scales.get(column..).unwrap_or(&[]));
                let (columns, is_asymmetric) = (target.columns, offsets.b_zero_points.is_some());
                macro_rules! each_row {
                    (|$offset:ident, $sum:ident| $store:expr) => {
                        for (row, &row_sum) in offsets.row_sums.iter().enumerate() {
                            let $offset = (first_row + row) * columns;
                            // SAFETY: the size of `sums` was checked, and the caller vouches for the output.
                            unsafe {
                                let mut $sum = s.add_i32(
                                    s.bits(s.load(sums.as_ptr().add(row * width + within).cast())),
                                    base,
                                );
                                if is_asymmetric {
                                    $sum = s.sub_i32($sum, s.mul_i32(zero_points, s.splat_i32(row_sum)));
                                }
                                $store
                            }
                        }
                    };
                }
                match &target.kind {
                    Kind::Sums(values) => each_row!(|offset, sum| s.store_up_to(
                        values.as_ptr().add(offset + column).cast(),
                        s.with_bits(sum),
                        count
                    )),
                    &Kind::Floats(sink) => each_row!(|offset, sum| sink.store(
                        s,
                        s.mul(s.to_f32(sum), scale),
                        offset,
                        column,
                        count
                    )),
                    &Kind::Requantized { ref values, zero_point, bounds: [low, high] } => {
                        let values = values.as_ptr();
                        each_row!(|offset, sum| {
                            let scaled = s.min(
                                s.splat(high),
                                s.max(s.splat(low), s.mul_add(s.to_f32(sum), scale, bias)),
                            );
                            store_bytes(
                                s,
                                values.add(offset + column),
                                s.add_i32(s.to_i32(scaled), s.splat_i32(zero_point)),
                                count,
                            );
                        });
                    }
                }
            }
        }));
        if let Kind::Floats(sink) = &self.kind {
            // SAFETY: these were just written.
            unsafe { sink.finish(isa, first_row * self.columns, offsets.row_sums.len(), all) };
        }
    }
}

#[inline(always)]
fn read<S: Simd>(s: S, from: &[i32]) -> S::I32 {
    if from.is_empty() { s.splat_i32(0) } else { s.bits(s.read(bytemuck::cast_slice(from))) }
}

/// Writes the low bytes of `min(count, LANES)` lanes, which must be writable at `to`.
#[inline(always)]
unsafe fn store_bytes<S: Simd>(s: S, to: *mut u8, v: S::I32, count: usize) {
    let mut lanes = [0; MAX_LANES];
    // SAFETY: `lanes` holds a whole vector, and the caller vouches for `to`.
    unsafe {
        if count >= S::LANES {
            return s.store_low_bytes(to, v);
        }
        s.store_low_bytes(lanes.as_mut_ptr(), v);
        to.copy_from_nonoverlapping(lanes.as_ptr(), count);
    }
}
