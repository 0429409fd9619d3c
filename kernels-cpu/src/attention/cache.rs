//! The key/value cache.

use super::attend::Operand;
use crate::prelude::*;

/// Takes the tensor of a result, or makes one if the node has no such result.
pub(super) fn take_output(outputs: &mut Outputs<'_>, index: usize, shape: &[usize]) -> Result<Tensor> {
    Tensor::recycle(outputs.0.get_mut(index).and_then(|output| output.spare.take()), DType::F32, shape)
}

/// Fills each head of `present` with the first `kept(item)` positions of `past`, then `new`, then zeros.
pub(super) fn extend<'a>(
    cpu: &Cpu,
    past: Option<&Tensor>,
    kept: &(dyn Fn(usize) -> usize + Sync),
    new: Operand<'_>,
    present: &'a mut Tensor,
) -> Result<Operand<'a>> {
    let ([batch, heads, positions, size], capacity) = (new.sizes, present.shape()[2]);
    let (past_len, past) =
        (past.map_or(0, |past| past.shape()[2]) * size, past.map_or(Ok(&[][..]), Tensor::as_slice)?);
    let (head_len, values) = (capacity * size, present.as_mut_slice()?);
    cpu.pool.for_each_rows(values, head_len, head_len, |first, part| {
        for (index, head) in (first..).zip(part.chunks_exact_mut(head_len)) {
            let (old, rest) = head.split_at_mut(kept(index / heads) * size);
            let (added, unused) = rest.split_at_mut(positions * size);
            old.copy_from_slice(&past[index * past_len..][..old.len()]);
            for (position, vector) in added.chunks_exact_mut(size).enumerate() {
                vector.copy_from_slice(new.vector(index / heads, index % heads, position));
            }
            unused.fill(0.0);
        }
    });
    Ok(Operand::heads_first(values, [batch, heads, capacity, size]))
}
