//! Samples of distributions.

use std::f64::consts::TAU;

use half::{bf16, f16};
use num_traits::AsPrimitive;

use super::generator::Generator;
use crate::prelude::*;

pub(super) enum Distribution {
    Normal { mean: f32, scale: f32 },
    Uniform { low: f32, high: f32 },
    Bernoulli,
    Multinomial,
}

impl Distribution {
    pub(super) fn seeded(self, seed: Option<f32>) -> Result<Box<dyn Compute>> {
        // Seeds that differ only in their fractions are different seeds.
        let integer = |seed: f32| if seed.fract() == 0.0 { seed as i64 } else { seed.to_bits().into() };
        Ok(Box::new(Sampler { distribution: self, generator: Generator::new(seed.map(integer)) }))
    }
}

struct Sampler {
    distribution: Distribution,
    generator: Generator,
}

impl Compute for Sampler {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let output = outputs.tensor(0)?;
        // The numbers are drawn in order before any thread sees them, so a seed's results do not depend on the threads.
        let draws: Vec<f64> = self.generator.uniforms().take(self.draws_for(output.len())).into_vec();
        match self.distribution {
            Distribution::Normal { mean, scale } => dispatch!(output.dtype(), T in floats => {
                normal::<T>(cpu, &draws, mean.into(), scale.into(), output)
            }),
            Distribution::Uniform { low, high } => dispatch!(output.dtype(), T in [f16, bf16, f32, f64] => {
                uniform::<T>(&draws, low.into(), high.into(), output)
            }),
            Distribution::Bernoulli => bernoulli(&draws, inputs.tensor(0)?, output),
            Distribution::Multinomial => multinomial(cpu, &draws, inputs.tensor(0)?, output),
        }
    }
}

impl Sampler {
    fn draws_for(&self, samples: usize) -> usize {
        if let Distribution::Normal { .. } = self.distribution {
            samples.next_multiple_of(2)
        } else {
            samples
        }
    }
}

/// The Box-Muller transform, which makes two samples of two draws.
fn normal<T: Element + Copy>(
    cpu: &Cpu,
    draws: &[f64],
    mean: f64,
    scale: f64,
    output: &mut Tensor,
) -> Result<()>
where
    f64: AsPrimitive<T>,
{
    const CHUNK: usize = 2048;
    cpu.pool.for_each_chunk(output.as_mut_slice::<T>()?, CHUNK, |index, chunk| {
        for (samples, &[u, v]) in chunk.chunks_mut(2).zip(draws[index * CHUNK..].as_chunks().0) {
            let (radius, (sine, cosine)) = (scale * (-2.0 * (1.0 - u).ln()).sqrt(), (TAU * v).sin_cos());
            samples
                .iter_mut()
                .zip([cosine, sine])
                .for_each(|(sample, side)| *sample = (mean + radius * side).as_());
        }
    });
    Ok(())
}

fn uniform<T: Element + Copy + Into<f64>>(
    draws: &[f64],
    low: f64,
    high: f64,
    output: &mut Tensor,
) -> Result<()>
where
    f64: AsPrimitive<T>,
{
    for (sample, draw) in output.as_mut_slice::<T>()?.iter_mut().zip(draws) {
        let rounded: T = (low + (high - low) * draw).as_();
        // The range is open at the top, so what rounds up to that wraps round.
        *sample = if low < high && rounded.into() >= high { low.as_() } else { rounded };
    }
    Ok(())
}

fn bernoulli(draws: &[f64], probabilities: &Tensor, output: &mut Tensor) -> Result<()> {
    let outcome = |(probability, draw): (f64, &f64)| {
        ensure!((0.0..=1.0).contains(&probability), "{probability} is not a probability");
        Ok(i64::from(*draw < probability))
    };
    let outcomes = probabilities.to_f64s()?.into_iter().zip(draws).map(outcome).try_into_vec()?;
    *output = Tensor::from_i64s(output.dtype(), output.shape(), &outcomes)?;
    Ok(())
}

fn multinomial(cpu: &Cpu, draws: &[f64], logits: &Tensor, output: &mut Tensor) -> Result<()> {
    let (classes, samples, logits) = (logits.shape()[1], output.shape()[1], logits.to_f64s()?);
    let mut chosen = filled(0, output.len());
    cpu.pool.try_for_each_rows(&mut chosen, samples, 16 * (classes + samples), |first, share| {
        let mut cumulative = with_room(classes);
        for (row, chosen) in (first..).zip(share.chunks_exact_mut(samples)) {
            let logits = &logits[row * classes..][..classes];
            let (largest, mut total) = (logits.iter().copied().fold(f64::NEG_INFINITY, f64::max), 0.0);
            cumulative.clear();
            for logit in logits {
                total += (logit - largest).exp();
                cumulative.push(total);
            }
            ensure!(total > 0.0, "row {row} is no distribution: its {classes} probabilities sum to {total}");
            for (class, draw) in chosen.iter_mut().zip(&draws[row * samples..]) {
                *class = cumulative.partition_point(|&sum| sum <= draw * total) as i64;
            }
        }
        Result::<()>::Ok(())
    })?;
    *output = Tensor::from_i64s(output.dtype(), output.shape(), &chosen)?;
    Ok(())
}
