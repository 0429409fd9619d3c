//! One checked attention, and where its parts are.

use std::ops::Range;

use super::{Attention, Heads, Mask, Strides};
use crate::math::Floats;
use crate::pool::Disjoint;
use crate::simd::{MAX_LANES, Simd};

impl Strides {
    /// Where the vector of a head at a position starts.
    #[inline(always)]
    pub fn offset(self, batch: usize, head: usize, position: usize) -> usize {
        batch * self.batch + head * self.head + position * self.position
    }

    /// Panics unless `len` values hold `size` from every index below `counts`.
    pub(super) fn check(self, name: &str, counts: [usize; 3], size: usize, len: usize) {
        if counts.contains(&0) {
            return;
        }
        let mut axes = counts.into_iter().zip([self.batch, self.head, self.position]);
        let needed =
            axes.try_fold(size, |end, (count, stride)| (count - 1).checked_mul(stride)?.checked_add(end));
        let fits = size == 0 || needed.is_some_and(|needed| needed <= len);
        assert!(fits, "the {name} has {len} values, too few for {counts:?} by {size} with {self:?}");
    }

    fn check_apart(self, counts: [usize; 3], size: usize) {
        let mut axes = [(self.batch, counts[0]), (self.head, counts[1]), (self.position, counts[2])];
        axes.sort_unstable();
        let mut extent = size;
        for (stride, count) in axes.into_iter().filter(|&(_, count)| count > 1) {
            assert!(stride >= extent, "{counts:?} outputs of {size} overlap with {self:?}");
            extent += (count - 1) * stride;
        }
    }
}

/// Rows of keys or of values.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub(super) start: *const f32,
    pub(super) stride: usize,
}

impl Rows {
    #[inline(always)]
    pub(super) fn row(self, index: usize) -> *const f32 {
        self.start.wrapping_add(index * self.stride)
    }

    #[inline(always)]
    pub(super) fn skip(self, rows: usize) -> Self {
        Self { start: self.row(rows), ..self }
    }
}

/// One query of one head.
#[derive(Clone, Copy)]
pub(super) struct Column {
    pub(super) query: *const f32,
    pub(super) output: *mut f32,
    /// Where its row of the mask starts.
    pub(super) mask_row: usize,
    /// The first key that causality hides from it.
    pub(super) end: usize,
}

/// A *group* is one key/value head of one item of the batch.
pub(super) struct Problem<'a> {
    pub(super) spec: Attention<'a>,
    pub(super) groups: usize,
    /// The columns of a group: all the heads of its first query, then of the second, and so on.
    pub(super) columns: usize,
    heads_per_group: usize,
    query: Heads<&'a [f32]>,
    key: Heads<&'a [f32]>,
    value: Heads<&'a [f32]>,
    output: Heads<Disjoint<'a, f32>>,
}

impl<'a> Problem<'a> {
    /// Checks the operands; `None` if there is no output.
    pub(super) fn new(
        spec: &Attention<'a>,
        query: Heads<&'a [f32]>,
        key: Heads<&'a [f32]>,
        value: Heads<&'a [f32]>,
        output: Heads<&'a mut [f32]>,
    ) -> Option<Self> {
        let Attention { batch, heads, kv_heads, queries, keys, head_size, value_size, .. } = *spec;
        assert!(heads.is_multiple_of(kv_heads), "{heads} heads cannot share {kv_heads} key/value heads");
        if [batch, heads, queries, value_size].contains(&0) {
            return None;
        }
        let (per_query, per_key) = ([batch, heads, queries], [batch, kv_heads, keys]);
        query.strides.check("query", per_query, head_size, query.values.len());
        key.strides.check("key", per_key, head_size, key.values.len());
        value.strides.check("value", per_key, value_size, value.values.len());
        output.strides.check("output", per_query, value_size, output.values.len());
        output.strides.check_apart(per_query, value_size);
        if let Some(mask) = spec.mask {
            mask.check(per_query, keys);
        }
        Some(Self {
            spec: *spec,
            groups: batch * kv_heads,
            columns: heads / kv_heads * queries,
            heads_per_group: heads / kv_heads,
            query,
            key,
            value,
            output: Heads { values: Disjoint::new(output.values), strides: output.strides },
        })
    }

    pub(super) fn keys_and_values(&self, group: usize) -> [Rows; 2] {
        [self.key, self.value].map(|Heads { values, strides }| {
            let offset = strides.offset(group / self.spec.kv_heads, group % self.spec.kv_heads, 0);
            Rows { start: values.as_ptr().wrapping_add(offset), stride: strides.position }
        })
    }

    /// The columns of `group` that have these indices.
    #[inline(always)]
    pub(super) fn columns_of(&self, group: usize, indices: Range<usize>) -> impl Iterator<Item = Column> {
        let (batch, first_head) =
            (group / self.spec.kv_heads, group % self.spec.kv_heads * self.heads_per_group);
        let mut next = (indices.start / self.heads_per_group, indices.start % self.heads_per_group);
        indices.map(move |_| {
            let (position, head) = (next.0, first_head + next.1);
            next =
                if next.1 + 1 == self.heads_per_group { (position + 1, 0) } else { (position, next.1 + 1) };
            let offset = |strides: Strides| strides.offset(batch, head, position);
            let causal_end = |offset| (position + 1).saturating_add_signed(offset).min(self.spec.keys);
            Column {
                query: self.query.values.as_ptr().wrapping_add(offset(self.query.strides)),
                output: self.output.values.as_ptr().wrapping_add(offset(self.output.strides)),
                mask_row: self.spec.mask.map_or(0, |mask| offset(mask.strides)),
                end: self.spec.causal_offset.map_or(self.spec.keys, causal_end),
            }
        })
    }

    /// Where the columns of one vector start in an operand of `strides`. The last repeats in the lanes that are left.
    #[inline(always)]
    pub(super) fn offsets<S: Simd>(
        &self,
        strides: Strides,
        group: usize,
        indices: Range<usize>,
    ) -> [usize; MAX_LANES] {
        let (heads, kv_heads) = (self.heads_per_group, self.spec.kv_heads);
        let mut line = strides.offset(group / kv_heads, group % kv_heads * heads, indices.start / heads);
        let (mut offsets, mut head) = ([0; MAX_LANES], indices.start % heads);
        for (lane, offset) in offsets[..S::LANES].iter_mut().enumerate() {
            *offset = line + head * strides.head;
            if lane + 1 < indices.len() {
                (line, head) =
                    if head + 1 == heads { (line + strides.position, 0) } else { (line, head + 1) };
            }
        }
        offsets
    }

    /// The queries at these [`offsets`](Self::offsets).
    #[inline(always)]
    pub(super) fn queries<S: Simd>(&self, group: usize, indices: Range<usize>) -> [*const f32; MAX_LANES] {
        let Heads { values, strides } = self.query;
        self.offsets::<S>(strides, group, indices).map(|offset| values.as_ptr().wrapping_add(offset))
    }

    /// The outputs at these [`offsets`](Self::offsets).
    #[inline(always)]
    pub(super) fn outputs<S: Simd>(&self, group: usize, indices: Range<usize>) -> [*mut f32; MAX_LANES] {
        let start = self.output.values.as_ptr();
        self.offsets::<S>(self.output.strides, group, indices).map(|offset| start.wrapping_add(offset))
    }

    /// Whether all the columns of a group have one row of the mask.
    pub(super) fn shares_mask_row(&self) -> bool {
        self.spec.mask.is_none_or(|Mask { strides, .. }| {
            (self.spec.queries == 1 || strides.position == 0)
                && (self.heads_per_group == 1 || strides.head == 0)
        })
    }

    /// The factor of the products of queries and keys, which [`Self::cap`] expects.
    pub(super) fn query_scale(&self) -> f32 {
        self.spec.scale / self.spec.soft_cap.unwrap_or(1.0)
    }

    #[inline(always)]
    pub(super) fn cap<S: Simd, const N: usize>(&self, scores: Floats<S, N>) -> Floats<S, N> {
        match self.spec.soft_cap {
            Some(cap) => scores.tanh() * cap,
            None => scores,
        }
    }

    /// The output, from the sum of the weighted values and that of the weights.
    #[inline(always)]
    pub(super) fn finish<S: Simd>(&self, values: Floats<S, 1>, total: Floats<S, 1>) -> Floats<S, 1> {
        let empty = if self.spec.zero_masked_rows || self.spec.keys == 0 { 0.0 } else { f32::NAN };
        let result = total.constant(empty).when(total.eq(0.0), values / total);
        if self.spec.zero_nan_rows { result.when(total.eq(total), 0.0) } else { result }
    }
}
