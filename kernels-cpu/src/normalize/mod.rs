//! Softmax and normalization.

mod along;
mod channels;
mod layer;

use sardonyx_simd::rows::{Normalization, Statistics};

use crate::elementwise::Number;
use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.direct::<ops::Softmax>();
    table.direct::<ops::LogSoftmax>();
    table.direct::<ops::LpNormalization>();
    table.direct::<ops::MeanVarianceNormalization>();
    table.direct::<ops::LRN>();
    table.direct::<ops::LayerNormalization>();
    table.direct::<ops::RMSNormalization>();
    table.direct::<ops::BatchNormalization>();
    table.direct::<ops::InstanceNormalization>();
    table.direct::<ops::GroupNormalization>();
}

/// Calls `body(index, input, output)` for each row of `row_len` values.
fn map_rows<T: Number>(
    cpu: &Cpu,
    x: &[T],
    y: &mut [T],
    row_len: usize,
    body: impl Fn(usize, &[T], &mut [T]) + Sync,
) {
    cpu.pool.for_each_rows(y, row_len, 4 * row_len + 16, |first, rows| {
        for (row, y) in (first..).zip(rows.chunks_exact_mut(row_len)) {
            body(row, &x[row * row_len..][..row_len], y);
        }
    });
}

/// The mean, which is taken to be zero unless `centered`, and the mean square distance from it.
fn moments<'a, T: Number>(values: impl Iterator<Item = &'a T> + Clone, centered: bool) -> (f64, f64) {
    let (values, count) = (values.clone().map(|value| value.to_f64()), values.count() as f64);
    let mean = if centered { values.clone().sum::<f64>() / count } else { 0.0 };
    (mean, values.map(|value| (value - mean).powi(2)).sum::<f64>() / count)
}

/// Gives each row a variance of one, and if `centered` a mean of zero.
fn standardize(
    cpu: &Cpu,
    x: &Tensor,
    y: &mut Tensor,
    row_len: usize,
    centered: bool,
    epsilon: f32,
) -> Result<()> {
    if x.dtype() == DType::F32 {
        let normalization = Normalization { row_len, centered, epsilon, scale: None, bias: None };
        normalization.run(cpu, x.as_slice()?, y.as_mut_slice()?, Statistics::default());
        return Ok(());
    }
    map_rows::<f64>(cpu, x.as_slice()?, y.as_mut_slice()?, row_len, |_, x, y| {
        let (mean, variance) = moments(x.iter(), centered);
        let deviation = (variance + f64::from(epsilon)).sqrt();
        y.iter_mut().zip(x).for_each(|(y, x)| *y = (x - mean) / deviation);
    });
    Ok(())
}

/// Writes an output of any floating-point type, if it is wanted.
fn report(outputs: &mut Outputs<'_>, index: usize, values: impl Iterator<Item = f64>) -> Result<()> {
    if outputs.wants(index) {
        let output = outputs.tensor(index)?;
        *output = Tensor::from_f64s(output.dtype(), output.shape(), &values.into_vec())?;
    }
    Ok(())
}
