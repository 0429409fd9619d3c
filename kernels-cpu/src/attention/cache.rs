//! The key/value cache.

use sardonyx_ir::backend::Destination;

use super::attend::Operand;
use crate::prelude::*;

/// A cache of `length` positions: in each head, the first `kept(item)` of `past`, then `new`, then zeros.
///
/// If that is all of a [growable](Tensor::growable) `past` and then `new`, only `new` is copied.
pub(super) fn extend(
    cpu: &Cpu,
    past: Option<&Tensor>,
    kept: &(dyn Fn(usize) -> usize + Sync),
    new: Operand<'_>,
    length: usize,
    destination: Option<&mut Destination>,
) -> Result<Tensor> {
    let ([batch, heads, positions, size], cached) = (new.sizes, past.map_or(0, |past| past.shape()[2]));
    let spare = destination.and_then(|destination| destination.spare.take());
    let write = |index: usize, added: &mut [f32]| {
        for (position, vector) in added.chunks_exact_mut(size.max(1)).enumerate() {
            vector.copy_from_slice(new.vector(index / heads, index % heads, position));
        }
    };
    let only_appends = length == cached + positions && (0..batch).all(|item| kept(item) == cached);
    if let Some(past) = past.filter(|past| only_appends && past.shape() == [batch, heads, cached, size])
        && let Some(present) = past.appended(positions, &write)?
    {
        return Ok(present);
    }
    let mut present = Tensor::recycle(spare, DType::F32, &[batch, heads, length, size])?;
    let (past, head_len) = (past.map_or(Ok(&[][..]), Tensor::as_slice::<f32>)?, length * size);
    cpu.pool.for_each_rows(present.as_mut_slice::<f32>()?, head_len, head_len, |first, part| {
        for (index, head) in (first..).zip(part.chunks_exact_mut(head_len)) {
            let (old, rest) = head.split_at_mut(kept(index / heads) * size);
            let (added, unused) = rest.split_at_mut(positions * size);
            old.copy_from_slice(&past[index * cached * size..][..old.len()]);
            write(index, added);
            unused.fill(0.0);
        }
    });
    Ok(present)
}
