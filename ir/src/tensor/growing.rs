//! Tensors of `[batch, heads, positions, size]` that gain positions without being copied.
//!
//! Such a tensor is a prefix of a buffer that has room after each head. Only the longest prefix is extended in place,
//! so the elements of a tensor never change. A reader that knows nothing of this gets a dense copy, made once.

use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard};

use super::storage::Storage;
use super::{DType, Tensor};
use crate::{Result, bail};

/// The fewest positions that a buffer has room for.
const LEAST_CAPACITY: usize = 64;

pub struct Growing {
    shape: [usize; 4],
    /// Absent until positions are first appended, in which case `dense` is set.
    buffer: Option<Arc<RwLock<Roomy>>>,
    dense: OnceLock<Tensor>,
}

struct Roomy {
    /// Its third axis is the capacity.
    tensor: Tensor,
    /// The positions of the longest prefix.
    filled: usize,
}

/// The elements of a tensor of rank 4, whose heads may lie further apart than its shape says.
#[doc(hidden)]
pub struct HeadRows<'a>(Access<'a>);

enum Access<'a> {
    Dense(&'a Tensor),
    Roomy(RwLockReadGuard<'a, Roomy>),
}

impl HeadRows<'_> {
    /// The elements, and the positions from the start of one head to that of the next.
    pub fn get(&self) -> Result<(&[f32], usize)> {
        let tensor = match &self.0 {
            Access::Dense(tensor) => *tensor,
            Access::Roomy(roomy) => &roomy.tensor,
        };
        let [_, _, capacity, _] = *tensor.shape() else { bail!("{tensor} does not have rank 4") };
        Ok((tensor.as_slice()?, capacity))
    }
}

impl Growing {
    fn rows(&self) -> HeadRows<'_> {
        HeadRows(match &self.buffer {
            Some(buffer) => Access::Roomy(buffer.read().unwrap_or_else(PoisonError::into_inner)),
            None => Access::Dense(self.dense.get().expect("a tensor without a buffer is dense")),
        })
    }

    /// A copy with room for so many positions.
    fn with_capacity(&self, capacity: usize) -> Result<Tensor> {
        let ([batch, heads, positions, size], rows) = (self.shape, self.rows());
        let (values, stride) = rows.get()?;
        let mut copy = Tensor::zeros(DType::F32, &[batch, heads, capacity, size])?;
        for (head, target) in copy.as_mut_slice()?.chunks_mut((capacity * size).max(1)).enumerate() {
            target[..positions * size].copy_from_slice(&values[head * stride * size..][..positions * size]);
        }
        Ok(copy)
    }

    pub(super) fn dense(&self) -> Result<&Tensor> {
        if let Some(dense) = self.dense.get() {
            return Ok(dense);
        }
        let dense = self.with_capacity(self.shape[2])?;
        Ok(self.dense.get_or_init(|| dense))
    }
}

impl Roomy {
    fn append(&mut self, count: usize, write: &dyn Fn(usize, &mut [f32])) -> Result<()> {
        let (capacity, size) = (self.tensor.shape[2], self.tensor.shape[3]);
        for (head, values) in self.tensor.as_mut_slice()?.chunks_mut((capacity * size).max(1)).enumerate() {
            write(head, &mut values[self.filled * size..][..count * size]);
        }
        self.filled += count;
        Ok(())
    }
}

impl Tensor {
    fn growing(&self) -> Option<&Growing> {
        let Storage::Growing(growing) = &*self.storage else { return None };
        (self.shape[..] == growing.shape).then_some(&**growing)
    }

    fn from_growing(growing: Growing) -> Self {
        let shape = growing.shape;
        Self::with_storage(DType::F32, &shape, Storage::Growing(Box::new(growing)))
    }

    /// The same elements, to which positions can be [appended](Self::appended) if they are `f32` of rank 4.
    #[doc(hidden)]
    pub fn growable(self) -> Self {
        let is_plain = !self.is_lent() && !matches!(*self.storage, Storage::Growing(_) | Storage::Device(_));
        let suits = self.dtype == DType::F32 && is_plain;
        match <[usize; 4]>::try_from(self.shape()) {
            Ok(shape) if suits => Self::from_growing(Growing { shape, buffer: None, dense: self.into() }),
            _ => self,
        }
    }

    /// A [growable](Self::growable) tensor followed by `count` positions, which `write` fills for each head in turn.
    #[doc(hidden)]
    pub fn appended(&self, count: usize, write: &dyn Fn(usize, &mut [f32])) -> Result<Option<Self>> {
        let Some(growing) = self.growing() else { return Ok(None) };
        let [batch, heads, filled, size] = growing.shape;
        let shape = [batch, heads, filled + count, size];
        let prefix_of = |buffer| {
            Some(Self::from_growing(Growing { shape, buffer: Some(buffer), dense: OnceLock::new() }))
        };
        // A writer never waits, so readers that hold several buffers cannot deadlock.
        if let Some(buffer) = &growing.buffer
            && let Ok(mut roomy) = buffer.try_write()
            && roomy.filled == filled
            && roomy.tensor.shape[2] >= shape[2]
        {
            roomy.append(count, write)?;
            return Ok(prefix_of(buffer.clone()));
        }
        let doubled = growing.with_capacity(shape[2].saturating_mul(2).max(LEAST_CAPACITY));
        let mut roomy = Roomy { tensor: doubled.or_else(|_| growing.with_capacity(shape[2]))?, filled };
        roomy.append(count, write)?;
        Ok(prefix_of(Arc::new(RwLock::new(roomy))))
    }

    /// The elements where they lie, even if the tensor is growing.
    #[doc(hidden)]
    pub fn head_rows(&self) -> HeadRows<'_> {
        self.growing().map_or(HeadRows(Access::Dense(self)), Growing::rows)
    }
}
