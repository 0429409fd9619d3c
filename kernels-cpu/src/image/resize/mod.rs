//! `Resize`: each axis is planned on its own, and the plans are applied to whole lines.

mod nearest;
mod separable;

use ops::{CoordinateMode, Interpolation, Resize, ResizeAxis};

use super::elements::{through_reals, with_opaque};
use crate::prelude::*;

impl Compute for Resize {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, y) = (inputs.tensor(0)?, outputs.tensor(0)?);
        let axes = ResizeAxis::plan(self, &|index| inputs.optional(index), x.shape(), y.shape())?;
        if self.mode == Interpolation::Nearest || axes.iter().all(ResizeAxis::is_untouched) {
            with_opaque!(|x, y| nearest::resize(cpu, &axes, x, y));
        } else {
            let resize = |x: &Tensor, y: &mut Tensor| dispatch!(x.dtype(), T in floats => separable::resize::<T>(cpu, &axes, x, y));
            through_reals(cpu, x, y, &resize)?;
        }
        if self.coordinate_transformation_mode == CoordinateMode::TfCropAndResize {
            let value = &extrapolation(y.dtype(), self.extrapolation_value)?;
            with_opaque!(|value, y| fill_outside(&axes, &value[0], y));
        }
        Ok(())
    }
}

fn extrapolation(dtype: DType, value: f32) -> Result<Tensor> {
    let real = |dtype, value| Tensor::from_f64s(dtype, &[2], &[value, 0.0]);
    match (dtype, dtype.integer_range()) {
        (DType::String, _) => Tensor::zeros(dtype, &[]),
        (DType::Complex64, _) => {
            Tensor::from_raw_data(dtype, &[], real(DType::F32, value.into())?.to_raw_data()?)
        }
        (DType::Complex128, _) => {
            Tensor::from_raw_data(dtype, &[], real(DType::F64, value.into())?.to_raw_data()?)
        }
        (_, Some((least, most))) => {
            real(dtype, f64::from(value).round_ties_even().clamp(least as f64, most as f64))
        }
        _ => real(dtype, value.into()),
    }
}

/// Overwrites the positions that lie outside the input along some axis.
fn fill_outside<T: Clone>(axes: &[ResizeAxis<'_>], value: &T, y: &mut [T]) {
    let mut stride = y.len();
    for axis in axes {
        stride /= axis.output;
        for index in (0..axis.output).filter(|&index| axis.is_outside(index)) {
            y.chunks_mut(stride).skip(index).step_by(axis.output).for_each(|part| part.fill(value.clone()));
        }
    }
}
