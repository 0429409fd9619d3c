//! Normalizations with a scale and a bias for each channel.

use super::{map_rows, moments, report, standardize};
use crate::prelude::*;

/// The mean and the variance of each channel over the whole batch.
fn batch_moments(cpu: &Cpu, x: &Tensor, channels: usize, len: usize) -> Result<(Vec<f64>, Vec<f64>)> {
    let mut found = filled((0.0, 0.0), channels);
    dispatch!(x.dtype(), T in floats => {
        let planes = x.as_slice::<T>()?.chunks_exact(len.max(1));
        cpu.pool.for_each_rows(&mut found, 1, 4 * x.len() / channels, |first, found| {
            for (channel, found) in (first..).zip(found) {
                *found = moments(planes.clone().skip(channel).step_by(channels).flatten(), true);
            }
        });
        Ok(found.into_iter().unzip())
    })
}

impl Compute for ops::BatchNormalization {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = inputs.tensor(0)?;
        let (channels, len) = (inputs.tensor(1)?.len(), x.shape().iter().skip(2).product());
        let parameter = |index| inputs.tensor(index)?.to_f64s();
        let (scale, bias, mut mean, mut variance) =
            (parameter(1)?, parameter(2)?, parameter(3)?, parameter(4)?);
        if self.training_mode {
            let (own_mean, own_variance) = batch_moments(cpu, x, channels, len)?;
            let momentum = f64::from(self.momentum);
            for (index, running, own) in [(1, &mean, &own_mean), (2, &variance, &own_variance)] {
                report(
                    outputs,
                    index,
                    running.iter().zip(own).map(|(running, own)| running * momentum + own * (1.0 - momentum)),
                )?;
                report(outputs, index + 2, own.iter().copied())?;
            }
            (mean, variance) = (own_mean, own_variance);
        }
        let factor = |(scale, variance): (&f64, &f64)| scale / (variance + f64::from(self.epsilon)).sqrt();
        let factors: Vec<f64> = scale.iter().zip(&variance).map(factor).collect();
        dispatch!(x.dtype(), T in floats => {
            map_rows::<T>(cpu, x.as_slice()?, outputs.slice(0)?, len, |plane, x, y| {
                let [mean, factor, bias] = [&mean, &factors, &bias].map(|values| values[plane % channels] as T);
                y.iter_mut().zip(x).for_each(|(y, x)| *y = (x - mean) * factor + bias);
            });
            Ok(())
        })
    }
}

fn normalize_groups(
    cpu: &Cpu,
    groups: usize,
    epsilon: f32,
    inputs: Inputs<'_>,
    y: &mut Tensor,
) -> Result<()> {
    let x = inputs.tensor(0)?;
    let (channels, len) = (x.shape()[1], x.shape()[2..].iter().product::<usize>());
    standardize(cpu, x, y, channels / groups * len, true, epsilon)?;
    dispatch!(x.dtype(), T in floats => {
        let (scale, bias) = (inputs.slice::<T>(1)?, inputs.slice::<T>(2)?);
        cpu.pool.for_each_rows(y.as_mut_slice::<T>()?, len, len, |first, planes| {
            for (plane, values) in (first..).zip(planes.chunks_exact_mut(len)) {
                let (scale, bias) = (scale[plane % channels], bias[plane % channels]);
                values.iter_mut().for_each(|value| *value = *value * scale + bias);
            }
        });
        Ok(())
    })
}

impl Compute for ops::InstanceNormalization {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        normalize_groups(cpu, inputs.tensor(1)?.len(), self.epsilon, inputs, outputs.tensor(0)?)
    }
}

impl Compute for ops::GroupNormalization {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        normalize_groups(cpu, self.num_groups, self.epsilon, inputs, outputs.tensor(0)?)
    }
}
