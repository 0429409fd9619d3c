//! What becomes of integer sums.

use std::ops::Range;

use crate::Isa;
use crate::epilogue::Epilogue;
use crate::gemm::Output;
use crate::gemm::sink::Sink;
use crate::pool::Disjoint;
use crate::simd::{MAX_LANES, Simd, kernel};
use crate::words::{ROWS_AHEAD, STRIP, Strip};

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

/// The low byte, which suits both `u8` and `i8`, of `clamp(round(x) + zero_point)`, with ties to even. A NaN gives
/// the least result.
#[derive(Clone, Copy, Debug)]
pub struct Rounding {
    /// The zero point of the result.
    pub zero_point: i16,
    /// The least and the greatest result. Like the zero point, they are values of one of those types.
    pub bounds: [i16; 2],
}

impl Rounding {
    /// Writes the bytes of four vectors to `to`, which must have room.
    #[inline(always)]
    pub(super) unsafe fn store<S: Simd>(self, s: S, to: *mut u8, mut quartet: [S::F32; 4]) {
        let (least, greatest) = (self.bounds[0].min(self.bounds[1]), self.bounds[1]);
        for x in &mut quartet {
            *x = s.min(s.splat(f32::from(greatest) - f32::from(self.zero_point)), *x);
        }
        // SAFETY: the caller vouches for the room.
        unsafe { s.store_rounded_bytes(to, quartet, self.zero_point.saturating_sub(least), least) };
    }

    #[inline(always)]
    fn levels<S: Simd>(self, s: S, x: S::F32) -> S::I32 {
        let [low, high] = self.bounds.map(|bound| f32::from(bound) - f32::from(self.zero_point));
        let raised = s.select(s.lt(s.splat(low), x), x, s.splat(low));
        s.add_i32(s.to_i32(s.min(s.splat(high), raised)), s.splat_i32(self.zero_point.into()))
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
    /// With the sums of all columns of B, unless it was subtracted from the values.
    pub(super) a_zero_point: Option<(i32, &'a [i32])>,
    /// For all columns, with the sums of the strip's rows of A less its zero point.
    pub(super) b_zero_points: Option<(&'a [i32], &'a [i32])>,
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
    pub(super) unsafe fn store(&self, isa: Isa, mut strip: Strip, offsets: Offsets) {
        offsets.subtract(isa, &mut strip);
        let (target, strip) = (self, &strip);
        let factors = &[self.scales, self.bias].map(|all| padded(all, &strip.columns));
        isa.dispatch(kernel!(|s, target: &'a Target<'a>, strip: &'a Strip<'a>, factors: &'a Factors| {
            let (first, len, stride) = (strip.columns.start, strip.columns.len(), target.shape[1]);
            let rows = (strip.first_row * stride..).step_by(stride).zip(&*strip.sums);
            // SAFETY: a strip is whole quartets of vectors, and the caller of `store` vouches for its place.
            unsafe {
                match target.kind {
                    Kind::Sums(ref values) => {
                        rows.for_each(|(offset, sums)| {
                            values.slice(offset + first, len).copy_from_slice(&sums[..len])
                        });
                    }
                    Kind::Floats(sink) => {
                        for (row, (offset, sums)) in (strip.first_row..).zip(rows) {
                            for at in (0..len).step_by(4 * S::LANES) {
                                sink.request::<S, 4>(s, row + ROWS_AHEAD, first + at);
                                let mut scaled = [s.zero(); 4];
                                for (v, scaled) in scaled.iter_mut().enumerate() {
                                    let sum = s.to_f32(s.load_i32(sums.as_ptr().add(at + v * S::LANES)));
                                    *scaled = s.mul(sum, s.load(factors[0].as_ptr().add(at + v * S::LANES)));
                                }
                                sink.store_row(s, scaled, offset, first + at, len - at);
                            }
                        }
                    }
                    Kind::Requantized(ref values, rounding) => {
                        let to = values.as_ptr().add(strip.first_row * stride + first);
                        requantize(s, strip, factors, rounding, (to, stride));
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

impl Offsets<'_> {
    fn subtract(self, isa: Isa, strip: &mut Strip) {
        let (columns, of_a) = (&strip.columns, self.a_zero_point.filter(|&(zero_point, _)| zero_point != 0));
        if of_a.is_none() && self.b_zero_points.is_none() {
            return;
        }
        let of_a = of_a.map(|(zero, sums)| padded(Some(sums), columns).map(|sum| sum.wrapping_mul(zero)));
        let of_b = self.b_zero_points.map(|(all, row_sums)| (padded(Some(all), columns), row_sums));
        let sums = &mut *strip.sums;
        isa.dispatch(kernel!(|_s,
                              sums: &'a mut [[i32; STRIP]],
                              of_a: Option<[i32; STRIP]>,
                              of_b: Option<([i32; STRIP], &'a [i32])>| {
            if let Some(offsets) = of_a {
                for sums in &mut *sums {
                    for column in 0..STRIP {
                        sums[column] = sums[column].wrapping_sub(offsets[column]);
                    }
                }
            }
            if let Some((zero_points, row_sums)) = of_b {
                for (sums, &row_sum) in sums.iter_mut().zip(row_sums) {
                    for column in 0..STRIP {
                        sums[column] = sums[column].wrapping_sub(zero_points[column].wrapping_mul(row_sum));
                    }
                }
            }
        }));
    }
}

/// The scales and the biases of the columns of a strip.
type Factors = [[f32; STRIP]; 2];

/// Writes the strip's bytes to rows that are `stride` apart, which must have room.
#[inline(always)]
unsafe fn requantize<S: Simd>(
    s: S,
    strip: &Strip,
    factors: &Factors,
    rounding: Rounding,
    (to, stride): (*mut u8, usize),
) {
    let len = strip.columns.len();
    let quartets = len - len % (4 * S::LANES);
    // SAFETY: a strip is whole quartets of vectors, and the caller vouches for the rows.
    unsafe {
        for at in (0..quartets).step_by(4 * S::LANES) {
            let [mut scales, mut bias] = [[s.zero(); 4]; 2];
            for v in 0..4 {
                scales[v] = s.load(factors[0].as_ptr().add(at + v * S::LANES));
                bias[v] = s.load(factors[1].as_ptr().add(at + v * S::LANES));
            }
            for (row, sums) in strip.sums.iter().enumerate() {
                let (to, mut scaled) = (to.add(row * stride + at), [s.zero(); 4]);
                for v in 0..4 {
                    let sum = s.to_f32(s.load_i32(sums.as_ptr().add(at + v * S::LANES)));
                    scaled[v] = s.mul_add(sum, scales[v], bias[v]);
                }
                rounding.store(s, to, scaled);
                // The rows of the next strip lie too far apart for the processor to foresee them.
                s.prefetch_far(to.wrapping_add(STRIP));
            }
        }
        for at in (quartets..len).step_by(S::LANES) {
            let [scale, bias] = [s.load(factors[0].as_ptr().add(at)), s.load(factors[1].as_ptr().add(at))];
            for (row, sums) in strip.sums.iter().enumerate() {
                let x = s.mul_add(s.to_f32(s.load_i32(sums.as_ptr().add(at))), scale, bias);
                store_bytes(s, to.add(row * stride + at), rounding.levels(s, x), len - at);
            }
        }
    }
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
