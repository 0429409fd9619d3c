//! One attention at one set of shapes: the Rust side of `problem.h`.

use sardonyx_ir::ops::FusedAttention;

use super::{Attention, LENGTHS, MASK, PAST};
use crate::prelude::*;
use crate::products::terms::Radix;

/// The batch, heads, positions and head size of the query (0), key (1) or value (2).
pub(super) fn sizes(op: &FusedAttention, call: &Call<'_>, operand: usize) -> Result<[usize; 4]> {
    match *call.shape(operand)? {
        [batch, heads, positions, size] => Ok([batch, heads, positions, size]),
        [batch, positions, width] => {
            let heads = op.head_count(operand)?;
            Ok([batch, heads, positions, op.columns(operand).map_or(width, |columns| columns.len()) / heads])
        }
        ref shape => bail!("expected heads of rank 3 or 4, but got {shape:?}"),
    }
}

/// The fields of `Heads`, and their sizes.
#[derive(Clone, Default)]
pub(super) struct Heads {
    pub(super) start: Option<Operand>,
    /// Between items, heads and positions.
    pub(super) strides: [usize; 3],
    pub(super) sizes: [usize; 4],
}

impl Heads {
    pub(super) fn heads_first(start: Operand, sizes @ [_, heads, positions, size]: [usize; 4]) -> Self {
        Self { start: Some(start), strides: [heads * positions * size, positions * size, size], sizes }
    }

    /// Side by side in rows of this width.
    fn positions_first(start: Operand, sizes @ [.., positions, size]: [usize; 4], width: usize) -> Self {
        Self { start: Some(start), strides: [positions * width, size, width], sizes }
    }

    fn of_input(op: &FusedAttention, call: &mut Call<'_>, operand: usize) -> Result<Self> {
        let (input, sizes) = (call.input(operand)?, sizes(op, call, operand)?);
        let &[_, _, width] = &input.shape[..] else { return Ok(Self::heads_first(input, sizes)) };
        let first = op.columns(operand).filter(|_| input.len() > 0).map_or(0, |columns| columns.start);
        Ok(Self::positions_first(input.part(first, &sizes), sizes, width))
    }

    /// A mask, whose axes of length one are repeated.
    fn of_mask(mask: Operand) -> Self {
        let sizes = std::array::from_fn(|axis| mask.shape.iter().nth_back(3 - axis).copied().unwrap_or(1));
        let mut heads = Self::heads_first(mask, sizes);
        heads.strides.iter_mut().zip(sizes).for_each(|(stride, length)| *stride *= usize::from(length > 1));
        heads
    }
}

impl Argument for Heads {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(&self.start).push(&self.strides);
    }
}

/// The fields of a `Problem` after the first.
pub(super) struct Problem {
    /// The query, key, value, result and mask.
    operands: [Heads; 5],
    lengths_and_fault: [Option<Operand>; 2],
    reach: [i64; 2],
    counts: Vec<i32>,
    radices: [Radix; 2],
    numbers: [f32; 3],
    /// The keys that the longest item may have.
    pub(super) keys: usize,
}

impl Problem {
    /// Also writes the present keys and values.
    pub(super) fn new(attention: &Attention, call: &mut Call<'_>) -> Result<Self> {
        let op = &attention.op;
        let query = Heads::of_input(op, call, 0)?;
        let mut shared = [Heads::of_input(op, call, 1)?, Heads::of_input(op, call, 2)?];
        let cached = if call.has(PAST) { call.shape(PAST)?[2] } else { 0 };
        if let Some(cache) = &attention.cache {
            shared = cache.extend(call, &shared, cached)?;
        }
        let ([batch, heads, queries, head_size], [key, value]) = (query.sizes, shared);
        let [_, groups, stored_keys, value_size] = value.sizes;
        let (output, sizes) = (call.output(0)?, [batch, heads, queries, value_size]);
        let result = match op.merge_heads {
            true => Heads::positions_first(output, sizes, heads * value_size),
            false => Heads::heads_first(output, sizes),
        };
        let mask = call.optional(MASK)?;
        let mask_end = mask.as_ref().and_then(|mask| mask.shape.last().copied()).filter(|_| op.short_mask);
        let keys = mask_end.map_or(stored_keys, |end| end.min(stored_keys));
        let lengths = call.optional(LENGTHS)?;
        let complaint =
            move |length| error!("`nonpad_kv_seqlen` holds {length}, but there are {stored_keys} keys");
        let fault = lengths.is_some().then(|| call.fault(complaint));
        // Kernels count a little past the ends.
        int(stored_keys.max(queries).max(head_size).max(value_size) + (1 << 16))?;
        Ok(Self {
            operands: [query, key, value, result, mask.map(Heads::of_mask).unwrap_or_default()],
            lengths_and_fault: [lengths, fault],
            reach: op.scoring.reach().map(|reach| reach.unwrap_or(i64::MAX / 4)),
            counts: [queries, stored_keys, keys, cached, head_size, value_size]
                .into_iter()
                .map(int)
                .collect::<Result<_>>()?,
            radices: [Radix::new(heads)?, Radix::new(heads / groups.max(1))?],
            numbers: [
                op.scoring.scale.unwrap_or_else(|| (head_size as f32).sqrt().recip()),
                op.scoring.softcap,
                if op.mask_fills { FusedAttention::HIGHEST_FILL as f32 } else { f32::NEG_INFINITY },
            ],
            keys,
        })
    }

    /// The batch, heads, queries and value size.
    pub(super) fn result_sizes(&self) -> [usize; 4] {
        self.operands[3].sizes
    }
}

impl Argument for Problem {
    fn append_to(&self, arguments: &mut Arguments) {
        let mask_stride = usize::from(self.operands[4].sizes[3] > 1);
        arguments.push(&self.operands).push(&mask_stride).push(&self.lengths_and_fault).push(&self.reach);
        arguments.push(&self.counts).push(&self.radices).push(&self.numbers).align(8);
    }
}
