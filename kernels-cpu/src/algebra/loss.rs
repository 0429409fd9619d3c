//! `NegativeLogLikelihoodLoss`. It reads one score for each sample, so one thread is enough.

use ops::{LossReduction, NegativeLogLikelihoodLoss};

use crate::prelude::*;
use crate::real::Real;

fn loss<T: Real>(op: &NegativeLogLikelihoodLoss, inputs: Inputs<'_>, y: &mut [T]) -> Result<()> {
    let (scores, shape, weights) =
        (inputs.slice::<T>(0)?, inputs.tensor(0)?.shape(), inputs.optional_slice::<T>(2)?);
    let (classes, positions) = (shape[1], shape[2..].iter().product::<usize>());
    let (mut total, mut total_weight) = (0.0, 0.0);
    for (sample, target) in inputs.tensor(1)?.to_i64s()?.into_iter().enumerate() {
        let mut loss = 0.0;
        if op.ignore_index != Some(target) {
            ensure!(
                (0..classes as i64).contains(&target),
                "target {sample} is {target}, but there are {classes} classes"
            );
            let weight = weights.map_or(1.0, |weights| weights[target as usize].wide());
            loss = -weight
                * scores[(sample / positions * classes + target as usize) * positions + sample % positions]
                    .wide();
            (total, total_weight) = (total + loss, total_weight + weight);
        }
        if op.reduction == LossReduction::None {
            y[sample] = T::of(loss);
        }
    }
    match op.reduction {
        LossReduction::None => {}
        LossReduction::Sum => y[0] = T::of(total),
        LossReduction::Mean => y[0] = T::of(total / total_weight),
    }
    Ok(())
}

impl Compute for NegativeLogLikelihoodLoss {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        dispatch!(inputs.tensor(0)?.dtype(), T in floats => loss::<T>(self, inputs, outputs.slice(0)?))
    }
}
