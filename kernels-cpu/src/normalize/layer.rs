//! Normalizations over the last axes.

use sardonyx_simd::rows::{Normalization, Statistics};

use super::{moments, report, standardize};
use crate::arrange::combine_into;
use crate::elementwise::cast;
use crate::prelude::*;

/// Writes the first output, and returns the length of a row.
fn normalize(
    cpu: &Cpu,
    axis: i64,
    centered: bool,
    epsilon: f32,
    inputs: Inputs<'_>,
    y: &mut Tensor,
) -> Result<usize> {
    let (x, scale, bias) = (inputs.tensor(0)?, inputs.tensor(1)?, inputs.optional(2));
    let row = &x.shape()[ops::resolve_axis(axis, x.rank())?..];
    let row_len = row.iter().product();
    let is_row = |parameter: &Tensor| parameter.len() == row_len && parameter.shape().ends_with(row);
    if [x.dtype(), y.dtype()] == [DType::F32; 2] && is_row(scale) && bias.is_none_or(is_row) {
        let (scale, bias) = (inputs.optional_slice(1)?, inputs.optional_slice(2)?);
        let normalization = Normalization { row_len, centered, epsilon, scale, bias };
        normalization.run(cpu, x.as_slice()?, y.as_mut_slice()?, Statistics::default());
        return Ok(row_len);
    }
    standardize(cpu, &cast(cpu, x, y.dtype())?, y, row_len, centered, epsilon)?;
    dispatch!(y.dtype(), T in floats => {
        combine_into(cpu, y, scale, |y: T, scale| y * scale)?;
        bias.map_or(Ok(()), |bias| combine_into(cpu, y, bias, |y: T, bias| y + bias))
    })?;
    Ok(row_len)
}

impl Compute for ops::LayerNormalization {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let row_len = normalize(cpu, self.axis, true, self.epsilon, inputs, outputs.tensor(0)?)?;
        if !outputs.wants(1) && !outputs.wants(2) {
            return Ok(());
        }
        let rows = 0..outputs.shape(1)?.iter().product();
        let moments: Vec<_> = dispatch!(inputs.tensor(0)?.dtype(), T in floats => {
            let x = inputs.slice::<T>(0)?;
            Ok(rows.map(|row: usize| moments(x[row * row_len..][..row_len].iter(), true)).into_vec())
        })?;
        report(outputs, 1, moments.iter().map(|(mean, _)| *mean))?;
        report(
            outputs,
            2,
            moments.iter().map(|(_, variance)| (variance + f64::from(self.epsilon)).sqrt().recip()),
        )
    }
}

impl Compute for ops::RMSNormalization {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        normalize(cpu, self.axis, false, self.epsilon, inputs, outputs.tensor(0)?).map(drop)
    }
}
