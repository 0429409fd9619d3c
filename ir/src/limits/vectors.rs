//! Vectors whose length a model decides, and whose allocation may therefore fail.

use super::scope::with_account;
use crate::{Result, error};

/// Makes room for `more` elements. In a run, the vector must fit in what is left of its memory.
#[inline]
pub fn reserve<T>(vector: &mut Vec<T>, more: usize) -> Result<()> {
    if vector.capacity() - vector.len() >= more { Ok(()) } else { grow(vector, more) }
}

fn grow<T>(vector: &mut Vec<T>, more: usize) -> Result<()> {
    let bytes = (vector.len().saturating_add(more) as u64).saturating_mul(size_of::<T>() as u64);
    with_account(|account| account.admit(bytes))?;
    vector.try_reserve(more).map_err(|_| error!(OutOfMemory, "out of memory: cannot allocate {bytes} bytes"))
}

/// `vec![value; count]`.
pub fn filled<T: Clone>(value: T, count: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    reserve(&mut vector, count)?;
    vector.resize(count, value);
    Ok(vector)
}

/// `items.collect()`.
pub fn collected<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let (mut vector, mut items) = (Vec::new(), items.into_iter());
    let (least, most) = items.size_hint();
    reserve(&mut vector, least)?;
    if most == Some(least) {
        vector.extend(items);
        return Ok(vector);
    }
    items.try_for_each(|item| reserve(&mut vector, 1).map(|()| vector.push(item)))?;
    Ok(vector)
}
