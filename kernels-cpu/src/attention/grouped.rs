//! `GroupQueryAttention`.

use super::attend::{Extent, Operand, Task};
use super::cache::extend;
use super::rotary::{Angles, token_ids};
use crate::prelude::*;

/// How much of the cache each item of the batch uses.
fn extents(inputs: Inputs<'_>, queries: usize, total: usize, cached: usize) -> Result<Vec<Extent>> {
    let extent = |last: i64| {
        ensure!((0..total as i64).contains(&last), "`seqlens_k` holds {last}, but there are {total} keys");
        // A first prompt is padded on the right; later tokens end where their item does.
        let offset = if queries == total { 0 } else { last + 1 - queries as i64 };
        let fits = (0..=cached as i64).contains(&offset);
        ensure!(fits, "`seqlens_k` holds {last}, but there are {cached} cached and {queries} new keys");
        Ok(Extent { keys: last as usize + 1, offset: offset as isize })
    };
    inputs.tensor(5)?.to_i64s()?.into_iter().map(extent).collect()
}

impl Compute for ops::GroupQueryAttention {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let query = inputs.tensor(0)?;
        let packed_size = query.shape()[2] / (self.num_heads + 2 * self.kv_num_heads);
        let op = self.fused(inputs.optional(1).is_none().then_some(packed_size));
        let operand = |index| Operand::of(&op, index, inputs.optional(index).unwrap_or(query));
        let mut operands = [operand(0)?, operand(1)?, operand(2)?];
        let [batch, _, queries, _] = operands[0].sizes;
        let (total, cached) =
            (inputs.tensor(6)?.to_i64()? as usize, inputs.optional(3).map_or(0, |past| past.shape()[2]));
        let extents = extents(inputs, queries, total, cached)?;

        let mut rotated = [Vec::new(), Vec::new()];
        if self.do_rotary {
            let following = |extent: &Extent| (extent.offset as i64..).take(queries);
            let ids = match inputs.optional(9) {
                Some(ids) => token_ids(ids.shape(), Some(&ids.to_i64s()?), [batch, queries]),
                None => extents.iter().flat_map(following).into_vec(),
            };
            let angles = Angles::new(inputs.tensor(7)?, inputs.tensor(8)?, ids, self.rotary_interleaved)?;
            for (operand, values) in operands.iter_mut().zip(&mut rotated) {
                *values = filled(0.0, operand.sizes.iter().product());
                angles.rotate_heads(cpu, *operand, values);
                *operand = Operand::heads_first(values, operand.sizes);
            }
        }
        let (kept, length) = (|item: usize| extents[item].offset as usize, total.max(cached));
        let mut present = |index: usize| {
            extend(cpu, inputs.optional(index + 2), &kept, operands[index], length, outputs.0.get_mut(index))
                .map(Some)
        };
        let presents = [present(1)?, present(2)?];
        Task { op: &op, operands, mask: inputs.optional(10), extents: &extents }.run(cpu, presents, outputs)
    }
}
