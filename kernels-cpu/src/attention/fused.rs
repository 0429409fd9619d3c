//! `Attention`, and the form that the optimizer gives it.

use smallvec::{SmallVec, smallvec};

use super::attend::{Extent, Operand, Task};
use super::cache::extend;
use crate::prelude::*;

impl Compute for ops::Attention {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        self.fused(inputs.tensor(0)?.rank()).compute(cpu, inputs, outputs)
    }
}

impl Compute for ops::FusedAttention {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let operand = |index| Operand::of(self, index, inputs.tensor(index)?);
        let operands = [operand(0)?, operand(1)?, operand(2)?];
        let cached = inputs.optional(4).map_or(0, |past| past.shape()[2]);
        let (queries, keys) = (operands[0].sizes[2], cached + operands[1].sizes[2]);

        let mut presents = [None, None];
        for (index, present) in (1..).zip(&mut presents) {
            let past = inputs.optional(index + 3);
            if past.is_some() || outputs.wants(index) {
                *present =
                    Some(extend(cpu, past, &|_| cached, operands[index], keys, outputs.0.get_mut(index))?);
            }
        }
        let unpadded = |length: i64| {
            ensure!(
                (0..=keys as i64).contains(&length),
                "`nonpad_kv_seqlen` holds {length}, but there are {keys} keys"
            );
            Ok(Extent { keys: length as usize, offset: length as isize - queries as isize })
        };
        let extents: SmallVec<[_; 1]> = match inputs.optional(6) {
            Some(lengths) => lengths.to_i64s()?.into_iter().map(unpadded).collect::<Result<_>>()?,
            None => smallvec![Extent { keys, offset: cached as isize }],
        };
        Task { op: self, operands, mask: inputs.optional(3), extents: &extents }.run(cpu, presents, outputs)
    }
}
