//! Preparing numeric features.

use num_traits::AsPrimitive;
use sardonyx_ir::ops::SampleNorm;

use super::Samples;
use crate::prelude::*;

fn width(x: &Tensor) -> usize {
    x.shape().last().copied().unwrap_or(1)
}

/// An attribute's value for each feature, whether it has that many, one or none.
fn per_feature<T: Copy>(values: &[T], absent: T, width: usize) -> Vec<T> {
    if values.len() == width {
        values.to_vec()
    } else {
        filled(values.first().copied().unwrap_or(absent), width)
    }
}

/// Sets each element of `y` to `map` of the element of `x` and its feature's parameter.
fn map_features<T: Element + Copy, P: Copy + Sync, U: Send>(
    cpu: &Cpu,
    x: &[T],
    parameters: &[P],
    y: &mut [U],
    map: impl Fn(T, P) -> U + Sync,
) -> Result<()> {
    let width = parameters.len();
    cpu.pool.for_each_rows(y, width, width, |first, rows| {
        for (y, x) in rows.chunks_exact_mut(width).zip(x[first * width..].chunks_exact(width)) {
            y.iter_mut().zip(x).zip(parameters).for_each(|((y, &x), &parameter)| *y = map(x, parameter));
        }
    });
    Ok(())
}

impl Compute for ops::Binarizer {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = inputs.tensor(0)?;
        let thresholds = filled(f64::from(self.threshold), width(x));
        dispatch!(x.dtype(), T in [f32, f64, i32, i64] => {
            let exceeds = |x: T, threshold: f64| T::from(u8::from(AsPrimitive::<f64>::as_(x) > threshold));
            map_features(cpu, x.as_slice()?, &thresholds, outputs.slice(0)?, exceeds)
        })
    }
}

impl Compute for ops::Imputer {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = inputs.tensor(0)?;
        if x.dtype().is_float() {
            let values = per_feature(&self.imputed_value_floats, 0.0, width(x));
            return dispatch!(x.dtype(), T in floats => {
                let missing: T = self.replaced_value_float.as_();
                let impute = |x: T, value: f32| if x == missing || x.is_nan() && missing.is_nan() { value.as_() } else { x };
                map_features(cpu, x.as_slice()?, &values, outputs.slice::<T>(0)?, impute)
            });
        }
        let values = per_feature(&self.imputed_value_int64s, 0, width(x));
        dispatch!(x.dtype(), T in [i32, i64] => {
            let is_missing = |x: T| AsPrimitive::<i64>::as_(x) == self.replaced_value_int64;
            let impute = |x: T, value: i64| if is_missing(x) { value.as_() } else { x };
            map_features(cpu, x.as_slice()?, &values, outputs.slice::<T>(0)?, impute)
        })
    }
}

impl Compute for ops::Scaler {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, y) = (inputs.tensor(0)?, outputs.slice::<f32>(0)?);
        let (offsets, scales) =
            (per_feature(&self.offset, 0.0, width(x)), per_feature(&self.scale, 1.0, width(x)));
        let parameters: Vec<_> = offsets.into_iter().zip(scales).into_vec();
        if let Ok(x) = x.as_slice::<f64>() {
            let scaled =
                |x: f64, (offset, scale): (f32, f32)| ((x - f64::from(offset)) * f64::from(scale)) as f32;
            return map_features(cpu, x, &parameters, y, scaled);
        }
        map_features(cpu, &Samples::<f32>::of(x)?.values, &parameters, y, |x, (offset, scale)| {
            (x - offset) * scale
        })
    }
}

impl Compute for ops::Normalizer {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = Samples::<f32>::of(inputs.tensor(0)?)?;
        cpu.pool.for_each_rows(outputs.slice::<f32>(0)?, x.width, 4 * x.width, |first, rows| {
            for (index, y) in (first..).zip(rows.chunks_exact_mut(x.width)) {
                let wide = x.row(index).iter().map(|&x| f64::from(x));
                let norm = match self.norm {
                    SampleNorm::Max => wide.fold(f64::NEG_INFINITY, f64::max),
                    SampleNorm::L1 => wide.map(f64::abs).sum(),
                    SampleNorm::L2 => wide.map(|x| x * x).sum::<f64>().sqrt(),
                };
                let divisor = if norm == 0.0 { 1.0 } else { norm as f32 };
                y.iter_mut().zip(x.row(index)).for_each(|(y, x)| *y = x / divisor);
            }
        });
        Ok(())
    }
}

impl Compute for ops::FeatureVectorizer {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let part = |index| Samples::<f32>::of(inputs.tensor(index)?);
        let parts: Vec<_> = (0..inputs.count()).map(part).collect::<Result<_>>()?;
        let width = self.inputdimensions.iter().sum();
        cpu.pool.for_each_rows(outputs.slice::<f32>(0)?, width, width, |first, rows| {
            rows.fill(0.0);
            for (index, row) in (first..).zip(rows.chunks_exact_mut(width)) {
                let mut start = 0;
                for (part, &length) in parts.iter().zip(&self.inputdimensions) {
                    let kept = length.min(part.width);
                    row[start..][..kept].copy_from_slice(&part.row(index)[..kept]);
                    start += length;
                }
            }
        });
        Ok(())
    }
}
