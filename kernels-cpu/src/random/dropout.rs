//! `Dropout`.

use super::generator::Generator;
use crate::prelude::*;

/// Dropout that may be in training mode.
struct Training(Generator);

/// Dropout that keeps everything.
struct Inference;

pub(super) fn compile(op: &ops::Dropout, node: NodeRef<'_>, _: &Cpu) -> Result<Box<dyn Compute>> {
    Ok(if node.is_random() { Box::new(Training(Generator::new(op.seed))) } else { Box::new(Inference) })
}

impl Compute for Inference {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        outputs.set(0, inputs.tensor(0)?.clone());
        if outputs.wants(1) {
            outputs.slice(1)?.fill(true);
        }
        Ok(())
    }

    fn view_of(&self) -> Option<usize> {
        Some(0)
    }
}

impl Compute for Training {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        if inputs.tensor(2)?.to_i64()? == 0 {
            return Inference.compute(cpu, inputs, outputs);
        }
        let (input, ratio) = (inputs.tensor(0)?, inputs.optional(1).map_or(Ok(0.5), Tensor::to_f64)?);
        ensure!((0.0..1.0).contains(&ratio), "the ratio is {ratio}, but must be at least 0 and less than 1");
        let mask: Vec<bool> = self.0.uniforms().take(input.len()).map(|draw| draw >= ratio).into_vec();
        let mut values = input.to_f64s()?;
        values.iter_mut().zip(&mask).for_each(|(value, &kept)| *value *= f64::from(kept) / (1.0 - ratio));
        outputs.set(0, Tensor::from_f64s(input.dtype(), input.shape(), &values)?);
        outputs.set(1, Tensor::new(input.shape(), mask)?);
        Ok(())
    }
}
