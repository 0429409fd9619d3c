//! From tensors to calls of the attention microkernel.

use sardonyx_ir::ops::{FusedAttention, MaskedRows};
use sardonyx_simd::attention::{Attention, Heads, Mask, MaskValues, Strides};

use super::undefined::{repair, weigh_by_zeros};
use crate::prelude::*;

/// A query, key or value, wherever its heads lie.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    values: &'a [f32],
    strides: Strides,
    /// The batch, heads, positions and head size.
    pub(super) sizes: [usize; 4],
}

impl<'a> Operand<'a> {
    pub(super) fn heads_first(values: &'a [f32], sizes: [usize; 4]) -> Self {
        Self { values, strides: Strides::heads_first(sizes[1], sizes[2], sizes[3]), sizes }
    }

    /// The query (0), key (1) or value (2) of `op`.
    pub(super) fn of(op: &FusedAttention, index: usize, tensor: &'a Tensor) -> Result<Self> {
        let values = tensor.as_slice()?;
        match *tensor.shape() {
            [batch, heads, positions, size] => Ok(Self::heads_first(values, [batch, heads, positions, size])),
            [batch, positions, width] => {
                let (heads, columns) = (op.head_count(index)?, op.columns(index).unwrap_or(0..width));
                let size = columns.len() / heads;
                Ok(Self {
                    values: values.get(columns.start..).unwrap_or_default(),
                    strides: Strides { batch: positions * width, head: size, position: width },
                    sizes: [batch, heads, positions, size],
                })
            }
            _ => bail!("expected heads of rank 3 or 4, but got {tensor}"),
        }
    }

    pub(super) fn vector(&self, item: usize, head: usize, position: usize) -> &'a [f32] {
        &self.values[self.strides.offset(item, head, position)..][..self.sizes[3]]
    }

    fn starting_at(&self, item: usize) -> Heads<&'a [f32]> {
        Heads {
            values: self.values.get(item * self.strides.batch..).unwrap_or_default(),
            strides: self.strides,
        }
    }
}

/// The part of the keys that is in use.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) keys: usize,
    /// The position of the first query among them.
    pub(super) offset: isize,
}

/// One attention, short of where its result goes.
pub(super) struct Task<'a> {
    pub(super) op: &'a FusedAttention,
    /// The query, key and value.
    pub(super) operands: [Operand<'a>; 3],
    pub(super) mask: Option<&'a Tensor>,
    /// One for each item of the batch, or one for all.
    pub(super) extents: &'a [Extent],
}

impl Task<'_> {
    /// Sets the result and, where there are caches, which then stand for the key and the value, the next two outputs.
    pub(super) fn run(
        &self,
        cpu: &Cpu,
        caches: [Option<Tensor>; 2],
        outputs: &mut Outputs<'_>,
    ) -> Result<()> {
        {
            let rows = caches.each_ref().map(|cache| cache.as_ref().map(Tensor::head_rows));
            let mut operands = self.operands;
            for (operand, rows) in operands[1..].iter_mut().zip(&rows) {
                if let Some(rows) = rows {
                    let ((values, capacity), [batch, heads, _, size]) = (rows.get()?, operand.sizes);
                    *operand = Operand::heads_first(values, [batch, heads, capacity, size]);
                }
            }
            self.attend(cpu, operands, outputs.slice(0)?)?;
        }
        for (index, cache) in (1..).zip(caches) {
            cache.into_iter().for_each(|cache| outputs.set(index, cache));
        }
        Ok(())
    }

    fn attend(&self, cpu: &Cpu, [query, key, value]: [Operand<'_>; 3], output: &mut [f32]) -> Result<()> {
        if output.is_empty() {
            return Ok(());
        }
        let op = self.op;
        let ([batch, heads, queries, head_size], value_size) = (query.sizes, value.sizes[3]);
        let layout = if op.merge_heads { Strides::positions_first } else { Strides::heads_first };
        let strides = layout(heads, queries, value_size);
        let [left, right] = op.scoring.reach();
        let integers = self.mask.filter(|mask| mask.dtype().is_integer());
        let converted =
            integers.map(|mask| Tensor::from_f64s(DType::F32, mask.shape(), &mask.to_f64s()?)).transpose()?;
        let mask = converted.as_ref().or(self.mask);
        let mask_end = self.mask.and_then(|mask| mask.shape().last().copied()).filter(|_| op.short_mask);

        let batch = batch / self.extents.len();
        for (item, (extent, values)) in
            self.extents.iter().zip(output.chunks_mut(batch * strides.batch)).enumerate()
        {
            let keys = mask_end.map_or(extent.keys, |end| end.min(extent.keys));
            let mut spec = Attention {
                batch,
                heads,
                kv_heads: key.sizes[1],
                queries,
                keys,
                head_size,
                value_size,
                scale: op.scoring.scale.unwrap_or_else(|| (head_size as f32).sqrt().recip()),
                soft_cap: (op.scoring.softcap > 0.0).then_some(op.scoring.softcap),
                mask: mask.map(|mask| mask_of(mask, item)).transpose()?,
                causal_offset: right.map(|right| extent.offset + right as isize),
                zero_masked_rows: op.masked_rows != MaskedRows::Nan,
                zero_nan_rows: op.masked_rows == MaskedRows::Guarded,
            };
            let first_key =
                left.map(|left| extent.offset - left as isize).filter(|first| first + queries as isize > 1);
            let window = first_key.map(|first| windowed(&spec, first)).transpose()?;
            spec.mask = window.as_ref().map(|window| mask_of(window, 0)).transpose()?.or(spec.mask);
            let operands = [query.starting_at(item), key.starting_at(item), value.starting_at(item)];
            spec.run(cpu, operands[0], operands[1], operands[2], Heads { values: &mut *values, strides });
            if op.mask_fills {
                repair(&spec, operands, Heads { values, strides });
            } else if spec.zero_nan_rows {
                weigh_by_zeros(&spec, operands[2], Heads { values, strides });
            }
        }
        Ok(())
    }
}

/// The mask of the items from `item` on.
fn mask_of(tensor: &Tensor, item: usize) -> Result<Mask<'_>> {
    let mut lengths = [1; 4];
    lengths[4 - tensor.rank()..].copy_from_slice(tensor.shape());
    let stride = |axis: usize| if lengths[axis] == 1 { 0 } else { lengths[axis + 1..].iter().product() };
    let strides = Strides { batch: stride(0), head: stride(1), position: stride(2) };
    let values = match tensor.dtype() {
        DType::Bool => MaskValues::Boolean(&tensor.as_slice()?[item * strides.batch..]),
        _ => MaskValues::Additive(&tensor.as_slice()?[item * strides.batch..]),
    };
    Ok(Mask { values, strides, key_stride: stride(3) })
}

/// The mask of `spec`, which also hides from query `i` the keys before `first + i`.
fn windowed(spec: &Attention<'_>, first: isize) -> Result<Tensor> {
    let strides = spec.mask.map(|mask| mask.strides);
    let batch = if strides.is_some_and(|strides| strides.batch > 0) { spec.batch } else { 1 };
    let heads = if strides.is_some_and(|strides| strides.head > 0) { spec.heads } else { 1 };
    let mut tensor = Tensor::zeros(DType::F32, &[batch, heads, spec.queries, spec.keys])?;
    for (index, row) in tensor.as_mut_slice()?.chunks_exact_mut(spec.keys.max(1)).enumerate() {
        let (plane, query) = (index / spec.queries, index % spec.queries);
        if let Some(mask) = spec.mask {
            let start = mask.strides.offset(plane / heads, plane % heads, query);
            row.iter_mut().enumerate().for_each(|(key, term)| *term = mask.term(start, key));
        }
        row[..query.saturating_add_signed(first).min(spec.keys)].fill(f32::NEG_INFINITY);
    }
    Ok(tensor)
}
