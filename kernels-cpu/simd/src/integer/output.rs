//! What becomes of integer sums.

use std::ops::Range;

use crate::Isa;
use crate::epilogue::Epilogue;
use crate::gemm::Output;
use crate::gemm::sink::Sink;
use crate::pool::Disjoint;
use crate::simd::{MAX_LANES, Simd, kernel};
use crate::words::{STRIP, Strip};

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
    /// `rounding(sum * scale + bias)`.
    Requantized {
        /// Receives the result.
        values: &'a mut [u8],
        /// The products of both sides' scales, divided by that of the output.
        scales: &'a [f32],
        /// Added after scaling.
        bias: Option<&'a [f32]>,
        /// Applied last.
        rounding: Rounding,
    },
}

/// The low byte, which suits both `u8` and `i8`, of `clamp(round(x) + zero_point)`, with ties to even.
#[derive(Clone, Copy, Debug)]
pub struct Rounding {
    /// The zero point of the result.
    pub zero_point: i16,
    /// The least and the greatest result.
    pub bounds: [i16; 2],
}

impl Rounding {
    /// Rounds `x` and writes `min(count, LANES)` bytes, which must be writable at `to`.
    #[inline(always)]
    pub(super) unsafe fn store<S: Simd>(self, s: S, to: *mut u8, x: S::F32, count: usize) {
        let [low, high] = self.bounds.map(|bound| f32::from(bound) - f32::from(self.zero_point));
        let clamped = s.min(s.splat(high), s.max(s.splat(low), x));
        let levels = s.add_i32(s.to_i32(clamped), s.splat_i32(self.zero_point.into()));
        let mut lanes = [0; MAX_LANES];
        // SAFETY: `lanes` holds a whole vector, and the caller vouches for `to`.
        unsafe {
            if count >= S::LANES {
                return s.store_low_bytes(to, levels);
            }
            s.store_low_bytes(lanes.as_mut_ptr(), levels);
            to.copy_from_nonoverlapping(lanes.as_ptr(), count);
        }
    }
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
    shape: [usize; 2],
    scales: Option<&'a [f32]>,
    bias: Option<&'a [f32]>,
}

enum Kind<'a> {
    Sums(Disjoint<'a, i32>),
    Floats(Sink<'a>),
    Requantized(Disjoint<'a, u8>, Rounding),
}

/// What turns sums of products into those of the values less their zero points.
#[derive(Clone, Copy)]
pub(super) struct Offsets<'a> {
    pub(super) a_zero_point: i32,
    /// For all columns, unless A has no zero point.
    pub(super) column_sums: &'a [i32],
    /// For all columns, with the sums of the strip's rows of A less its zero point.
    pub(super) b_zero_points: Option<(&'a [i32], &'a [i32])>,
}

/// What the columns of a strip need, padded to its width.
struct Columns {
    offsets: [i32; STRIP],
    zero_points: [i32; STRIP],
    scales: [f32; STRIP],
    bias: [f32; STRIP],
}

fn padded<T: Copy + Default>(all: Option<&[T]>, columns: &Range<usize>) -> [T; STRIP] {
    let mut part = [T::default(); STRIP];
    if let Some(all) = all {
        part[..columns.len()].copy_from_slice(&all[columns.clone()]);
    }
    part
}

impl<'a> Target<'a> {
    /// For an output of whole rows of `columns`; panics if its other operands do not suit that.
    pub(super) fn new(output: IntegerOutput<'a>, columns: usize) -> Self {
        let rows = output.len() / columns;
        let (kind, scales, bias) = match output {
            IntegerOutput::Sums(values) => (Kind::Sums(Disjoint::new(values)), None, None),
            IntegerOutput::Floats { values, scales, bias, epilogue } => {
                let sink = Sink::new(Output { values, row_stride: columns, bias, epilogue }, rows, columns);
                (Kind::Floats(sink), Some(scales), None)
            }
            IntegerOutput::Requantized { values, scales, bias, rounding } => {
                (Kind::Requantized(Disjoint::new(values), rounding), Some(scales), bias)
            }
        };
        assert_eq!(
            [scales, bias].map(|given| given.map_or(columns, <[f32]>::len)),
            [columns; 2],
            "scales and biases need one value for each column"
        );
        Self { kind, shape: [rows, columns], scales, bias }
    }

    pub(super) fn rows(&self) -> usize {
        self.shape[0]
    }

    /// # Safety
    /// The strip lies within the output, where no other thread uses it.
    pub(super) unsafe fn store(&self, isa: Isa, strip: &Strip, offsets: Offsets) {
        let Offsets { a_zero_point, column_sums, b_zero_points } = offsets;
        let (target, row_sums) = (self, b_zero_points.map(|(_, row_sums)| row_sums));
        let columns = &Columns {
            offsets: padded((a_zero_point != 0).then_some(column_sums), &strip.columns)
                .map(|sum| sum.wrapping_mul(-a_zero_point)),
            zero_points: padded(b_zero_points.map(|(zero_points, _)| zero_points), &strip.columns),
            scales: padded(self.scales, &strip.columns),
            bias: padded(self.bias, &strip.columns),
        };
        isa.dispatch(kernel!(|s,
                              target: &'a Target<'a>,
                              strip: &'a Strip<'a>,
                              columns: &'a Columns,
                              row_sums: Option<&'a [i32]>| {
            let (first, stride) = (strip.columns.start, target.shape[1]);
            // Runs `$store` for each vector, which is `$within` a strip whose row starts at `$offset` of the output.
            macro_rules! each_vector {
                ($len:expr, $row_sums:expr, |$offset:ident, $within:ident, $sum:ident| $store:expr) => {
                    for (row, sums) in strip.sums.iter().enumerate() {
                        let $offset = (strip.first_row + row) * stride;
                        for vector in 0..$len.min(STRIP).div_ceil(S::LANES) {
                            let $within = vector * S::LANES;
                            // SAFETY: the arrays are whole vectors, and the caller vouches for the output.
                            unsafe {
                                let mut $sum = s.add_i32(
                                    s.load_i32(sums.as_ptr().add($within)),
                                    s.load_i32(columns.offsets.as_ptr().add($within)),
                                );
                                if let Some::<&[i32]>(row_sums) = $row_sums {
                                    let zero_points = s.load_i32(columns.zero_points.as_ptr().add($within));
                                    $sum =
                                        s.sub_i32($sum, s.mul_i32(zero_points, s.splat_i32(row_sums[row])));
                                }
                                $store
                            }
                        }
                    }
                };
            }
            let len = strip.columns.len();
            match target.kind {
                Kind::Sums(ref values) => each_vector!(len, row_sums, |offset, within, sum| {
                    let to = values.as_ptr().add(offset + first + within);
                    s.store_up_to(to.cast(), s.with_bits(sum), len - within);
                }),
                Kind::Floats(sink) => each_vector!(len, row_sums, |offset, within, sum| {
                    let scaled = s.mul(s.to_f32(sum), s.load(columns.scales.as_ptr().add(within)));
                    sink.store(s, scaled, offset, first + within, len - within);
                }),
                Kind::Requantized(ref values, rounding) => {
                    let values = values.as_ptr();
                    macro_rules! requantize {
                        ($len:expr, $row_sums:expr) => {
                            each_vector!($len, $row_sums, |offset, within, sum| {
                                let scale = s.load(columns.scales.as_ptr().add(within));
                                let x = s.mul_add(
                                    s.to_f32(sum),
                                    scale,
                                    s.load(columns.bias.as_ptr().add(within)),
                                );
                                rounding.store(s, values.add(offset + first + within), x, $len - within);
                            })
                        };
                    }
                    // The usual case is unrolled, and has no branches.
                    if len == STRIP && row_sums.is_none() {
                        requantize!(STRIP, None)
                    } else {
                        requantize!(len, row_sums)
                    }
                }
            }
        }));
        if let Kind::Floats(sink) = &self.kind {
            // SAFETY: these were just written.
            unsafe {
                sink.finish(isa, strip.first_row * self.shape[1], strip.sums.len(), strip.columns.clone())
            };
        }
    }
}
