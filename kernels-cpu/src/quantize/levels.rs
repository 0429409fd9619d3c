//! Rounding to the levels of a byte.

use sardonyx_simd::integer::Rounding;

use super::bytes::zero_point;
use crate::prelude::*;

/// Adding this rounds to an integer, ties to even, and leaves it in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;

/// The least and the greatest level, each plus [`ROUNDER`].
#[derive(Clone, Copy)]
pub(super) struct Levels([f32; 2]);

impl Levels {
    pub(super) fn of(dtype: DType) -> Self {
        let (low, high) = dtype.integer_range().unwrap_or_default();
        Self([low, high].map(|level| ROUNDER + level as f32))
    }

    /// `round(steps) + zero_point`, saturated, plus [`ROUNDER`]. A NaN gives the least level.
    #[inline(always)]
    fn nearest(self, steps: f32, zero_point: f32) -> f32 {
        let ([low, high], level) = (self.0, steps + ROUNDER + zero_point);
        let level = if level > low { level } else { low };
        if level < high { level } else { high }
    }

    #[inline(always)]
    pub(super) fn byte(self, steps: f32, zero_point: f32) -> u8 {
        self.nearest(steps, zero_point).to_bits() as u8
    }
}

/// How one tensor of bytes stands for real numbers.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub(super) scale: f32,
    pub(super) zero_point: f32,
    pub(super) levels: Levels,
    /// Makes a byte unsigned by exclusive or.
    pub(super) flip: u8,
}

impl Grid {
    pub(super) fn new(scale: &Tensor, zero: &Tensor) -> Result<Self> {
        let &[scale] = scale.as_slice::<f32>()? else {
            bail!("the scale is {scale}, but must be a single value")
        };
        let flip = if zero.dtype() == DType::I8 { 128 } else { 0 };
        Ok(Self { scale, zero_point: zero_point(Some(zero))? as f32, levels: Levels::of(zero.dtype()), flip })
    }

    /// From the scale at this position, and the zero point after it.
    pub(super) fn at(inputs: Inputs<'_>, scale: usize) -> Result<Self> {
        Self::new(inputs.tensor(scale)?, inputs.tensor(scale + 1)?)
    }

    /// The grid that clips numbers before it rounds them. The scale is positive.
    pub(super) fn clipped(self, bounds: [f32; 2]) -> Self {
        Self {
            levels: Levels(bounds.map(|bound| self.levels.nearest(bound / self.scale, self.zero_point))),
            ..self
        }
    }

    /// What the integer kernels round to.
    pub(super) fn rounding(self) -> Rounding {
        Rounding {
            zero_point: self.zero_point as i16,
            bounds: self.levels.0.map(|level| (level - ROUNDER) as i16),
        }
    }

    #[inline(always)]
    pub(super) fn quantize(self, x: f32) -> u8 {
        self.levels.byte(x / self.scale, self.zero_point)
    }

    /// A byte less the zero point.
    #[inline(always)]
    pub(super) fn steps(self, byte: u8) -> f32 {
        f32::from(byte ^ self.flip) - (self.zero_point + f32::from(self.flip))
    }
}
