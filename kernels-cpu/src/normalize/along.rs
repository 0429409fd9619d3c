//! Normalizations along some axes that have no learnt parameters.

use sardonyx_simd::rows;

use super::{map_rows, moments};
use crate::arrange::with_axes_last;
use crate::elementwise::Number;
use crate::prelude::*;

/// Lets `body` fill the output from the input, both as rows that run along `axes` and whose length it is given.
fn as_rows<T: Number>(
    cpu: &Cpu,
    axes: &[i64],
    inputs: Inputs<'_>,
    outputs: &mut Outputs<'_>,
    body: impl FnOnce(&[T], &mut [T], usize),
) -> Result<()> {
    let x = inputs.tensor(0)?;
    let mut axes = ops::resolve_axes(axes, x.rank())?;
    axes.sort_unstable();
    with_axes_last(cpu, &axes, x, outputs.tensor(0)?, |input, output| {
        body(input, output, axes.iter().map(|&axis| x.shape()[axis]).product());
        Ok(())
    })
}

fn softmax(cpu: &Cpu, axis: i64, is_log: bool, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
    if inputs.tensor(0)?.dtype() == DType::F32 {
        let function = if is_log { rows::log_softmax } else { rows::softmax };
        return as_rows(cpu, &[axis], inputs, outputs, |x, y, len| function(cpu, x, y, len));
    }
    let row = |_, x: &[f64], y: &mut [f64]| {
        let largest = x.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        y.iter_mut().zip(x).for_each(|(y, x)| *y = (x - largest).exp());
        let sum: f64 = y.iter().sum();
        // Close to one, the sum has rounded away most digits of the smaller terms.
        let log_sum =
            if sum < 1.5 { y.iter().filter(|&&term| term < 1.0).sum::<f64>().ln_1p() } else { sum.ln() };
        y.iter_mut().zip(x).for_each(|(y, x)| *y = if is_log { x - largest - log_sum } else { *y / sum });
    };
    as_rows(cpu, &[axis], inputs, outputs, |x, y, len| map_rows(cpu, x, y, len, row))
}

impl Compute for ops::Softmax {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        softmax(cpu, self.axis, false, inputs, outputs)
    }
}

impl Compute for ops::LogSoftmax {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        softmax(cpu, self.axis, true, inputs, outputs)
    }
}

fn divide_by_norm<T: Number>(p: usize, x: &[T], y: &mut [T]) {
    // Dividing by the largest magnitude first keeps the sum from overflowing.
    let largest = x.iter().fold(0.0, |largest: f64, value| largest.greater(value.to_f64().abs()));
    if largest == 0.0 {
        return y.fill(T::ZERO);
    }
    let scale = if largest.is_finite() { largest } else { 1.0 };
    let scaled = || x.iter().map(|value| value.to_f64() / scale);
    let norm =
        if p == 1 { scaled().map(f64::abs).sum() } else { scaled().map(|x| x * x).sum::<f64>().sqrt() };
    y.iter_mut().zip(scaled()).for_each(|(y, x)| *y = T::from_f64(x / norm));
}

impl Compute for ops::LpNormalization {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        dispatch!(inputs.tensor(0)?.dtype(), T in floats => as_rows::<T>(cpu, &[self.axis], inputs, outputs, |x, y, len| {
            map_rows(cpu, x, y, len, |_, x, y| divide_by_norm(self.p, x, y));
        }))
    }
}

impl Compute for ops::MeanVarianceNormalization {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = inputs.tensor(0)?;
        let axes = if self.axes.is_empty() { (0..x.rank() as i64).collect() } else { self.axes.clone() };
        dispatch!(x.dtype(), T in floats => as_rows::<T>(cpu, &axes, inputs, outputs, |x, y, len| {
            map_rows(cpu, x, y, len, |_, x, y| {
                let (mean, variance) = moments(x.iter(), true);
                let deviation = variance.sqrt() + f64::from(self.epsilon);
                y.iter_mut().zip(x).for_each(|(y, x)| *y = T::from_f64((x.to_f64() - mean) / deviation));
            });
        }))
    }
}

impl Compute for ops::LRN {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = inputs.tensor(0)?;
        let (channels, len) = (x.shape()[1], x.shape()[2..].iter().product());
        dispatch!(x.dtype(), T in floats => {
            let all = x.as_slice::<T>()?;
            let (factor, bias, beta) = (self.alpha as T / self.size as T, self.bias as T, self.beta as T);
            map_rows(cpu, all, outputs.slice(0)?, len, |plane, x, y| {
                let channel = plane % channels;
                let (before, after) = (channel.min((self.size - 1) / 2), (channels - 1 - channel).min(self.size / 2));
                y.fill(0.0);
                for neighbour in all[(plane - before) * len..(plane + after + 1) * len].chunks_exact(len) {
                    y.iter_mut().zip(neighbour).for_each(|(sum, x)| *sum += x * x);
                }
                let pairs = y.iter_mut().zip(x);
                if beta == 0.75 {
                    // The usual exponent needs only square roots, which vectorize.
                    let power = |base: T| base.sqrt() * base.sqrt().sqrt();
                    pairs.for_each(|(y, x)| *y = x / power(bias + factor * *y));
                } else {
                    pairs.for_each(|(y, x)| *y = x / (bias + factor * *y).powf(beta));
                }
            });
            Ok(())
        })
    }
}
