//! The state of a tile of columns while blocks of keys go past it.

use std::ops::Range;

use super::microkernels::{Exponentiate, Multiply, PanelKernel, width};
use super::problem::{Column, Problem, Rows};
use super::rounded::{RUN, Rounded, words_of};
use super::{Attention, Mask};
use crate::math::Floats;
use crate::simd::{MAX_LANES, Simd};

/// The most columns in a tile on any instruction set.
const MAX_WIDTH: usize = 4 * MAX_LANES;

/// A tile of one group's columns. Its state is a panel: the scaled queries, the weighted values so far, and a
/// row each for the largest score, the total weight and the last shrink factor.
pub(super) struct Tile<'a, S: Simd> {
    s: S,
    problem: &'a Problem<'a>,
    group: usize,
    columns: Range<usize>,
    vectors: usize,
    state: *mut f32,
}

/// The rows of a tile's state.
pub(super) fn state_rows(spec: &Attention) -> usize {
    spec.head_size + spec.value_size + 3
}

/// Whether each lane has the bits of a zero, of either sign.
#[inline(always)]
fn is_zero<S: Simd>(s: S, bits: S::I32) -> bool {
    !s.any(s.lt(s.zero(), s.to_f32(s.and(bits, s.splat_i32(i32::MAX)))))
}

impl<'a, S: Simd> Tile<'a, S> {
    /// # Safety
    /// `state` is a panel of [`state_rows`] rows, and it and the tile's outputs belong to this thread.
    #[inline(always)]
    pub(super) unsafe fn new(
        s: S,
        problem: &'a Problem<'a>,
        group: usize,
        index: usize,
        state: *mut f32,
    ) -> Self {
        let columns = index * width::<S>()..problem.columns.min((index + 1) * width::<S>());
        Self { s, problem, group, vectors: columns.len().div_ceil(S::LANES), columns, state }
    }

    #[inline(always)]
    fn row(&self, index: usize) -> *mut f32 {
        self.state.wrapping_add(index * width::<S>())
    }

    #[inline(always)]
    fn statistics(&self) -> [*mut f32; 3] {
        let first = self.problem.spec.head_size + self.problem.spec.value_size;
        [self.row(first), self.row(first + 1), self.row(first + 2)]
    }

    /// The columns in one vector.
    #[inline(always)]
    fn lanes(&self, vector: usize) -> Range<usize> {
        let start = self.columns.start + vector * S::LANES;
        start..self.columns.end.min(start + S::LANES)
    }

    /// Sets up the state, and returns the keys that some column can see.
    #[inline(always)]
    pub(super) fn start(&self) -> Range<usize> {
        let (s, spec) = (self.s, &self.problem.spec);
        let scale = s.splat(self.problem.query_scale());
        let [largest, total, _] = self.statistics();
        for vector in 0..self.vectors {
            let (queries, lane) =
                (self.problem.queries::<S>(self.group, self.lanes(vector)), vector * S::LANES);
            // SAFETY: the problem's queries were checked, and the state has these rows.
            unsafe {
                for at in (0..spec.head_size).step_by(S::LANES) {
                    let mut square = [s.zero(); MAX_LANES];
                    for (row, query) in square[..S::LANES].iter_mut().zip(&queries) {
                        *row = s.mul(s.load_up_to(query.add(at), spec.head_size - at), scale);
                    }
                    s.transpose(&mut square);
                    for (i, &row) in square[..S::LANES].iter().enumerate() {
                        if at + i < spec.head_size {
                            s.store(self.row(at + i).add(lane), row);
                        }
                    }
                }
                s.store(largest.add(lane), s.splat(f32::MIN));
                s.store(total.add(lane), s.zero());
            }
        }
        // Only the last column is read where they all see the same keys, or the first ones of those.
        let is_alike =
            spec.mask.is_none() || (self.problem.shares_mask_row() && spec.causal_offset.is_none());
        let telling = if is_alike { self.columns.end - 1 } else { self.columns.start }..self.columns.end;
        let (mut visible, mut previous) = (spec.keys..0, None);
        for Column { mask_row, end, .. } in self.problem.columns_of(self.group, telling) {
            if previous.replace((mask_row, end)) != Some((mask_row, end)) {
                let own = if let Some(mask) = spec.mask { mask.visible(mask_row, end) } else { 0..end };
                if !own.is_empty() {
                    visible = visible.start.min(own.start)..visible.end.max(own.end);
                }
            }
        }
        visible
    }

    /// Takes in the keys of `range`, the first of which is the first row of `keys` and `values`.
    ///
    /// # Safety
    /// `range` is not empty, those rows exist, and `scores` is a panel with a row for each.
    #[inline(always)]
    pub(super) unsafe fn attend(
        &self,
        range: Range<usize>,
        [keys, values]: [Rows; 2],
        scores: *mut f32,
        first: bool,
    ) {
        let (s, spec, count) = (self.s, &self.problem.spec, range.len());
        let [largest, total, shrink] = self.statistics();
        let score = Multiply::<false> {
            matrix: keys.start,
            stride: keys.stride,
            rows: count,
            depth: spec.head_size,
            panel: self.row(0),
            output: scores,
            keep: None,
        };
        let weigh = Multiply::<true> {
            matrix: values.start,
            stride: values.stride,
            rows: spec.value_size,
            depth: count,
            panel: scores,
            output: self.row(spec.head_size),
            keep: (!first).then_some(shrink),
        };
        // SAFETY: the caller vouches for the keys, values and scores, and `new`'s for the state.
        unsafe {
            score.call(s, self.vectors);
            self.adjust(range, scores);
            Exponentiate::<false> { scores, keys: count, largest, total, shrink }.call(s, self.vectors);
            weigh.call(s, self.vectors);
        }
    }

    /// Turns the queries into words, once, for [`attend_rounded`](Self::attend_rounded).
    ///
    /// # Safety
    /// The problem [suits](super::rounded::suits) that.
    #[inline(always)]
    pub(super) unsafe fn round_queries(&self) {
        let (s, size) = (self.s, self.problem.spec.head_size);
        for word in 0..words_of(size) {
            let first = word / S::LANES * RUN + word % S::LANES;
            for lane in (0..self.vectors * S::LANES).step_by(S::LANES) {
                let mut halves = [s.zero(); 2];
                // SAFETY: there are no more words than values, and none replaces a row that is still to be read.
                unsafe {
                    for (row, half) in (first..size).step_by(S::LANES).zip(&mut halves) {
                        *half = s.load(self.row(row).add(lane));
                    }
                    s.store_i32(self.row(word).add(lane).cast(), s.pair_bf16(halves[0], halves[1]));
                }
            }
        }
    }

    /// Like [`attend`](Self::attend), in bfloat16.
    ///
    /// # Safety
    /// Besides, the queries are rounded, and `scores` has a row for each word of weights and each part of a value.
    #[inline(always)]
    pub(super) unsafe fn attend_rounded(
        &self,
        range: Range<usize>,
        rows: Rounded,
        scores: *mut f32,
        first: bool,
    ) {
        let (s, spec, count) = (self.s, &self.problem.spec, range.len());
        let ([largest, total, shrink], weighted) = (self.statistics(), self.row(spec.head_size));
        // SAFETY: the caller vouches for the keys, values and scores, and `new`'s for the state.
        unsafe {
            rows.score(self.row(0), spec.head_size, scores, count);
            self.adjust(range, scores);
            Exponentiate::<true> { scores, keys: count, largest, total, shrink }.call(s, self.vectors);
            let [padding, sums] =
                [count.div_ceil(2), words_of(count)].map(|row| scores.add(row * width::<S>()));
            padding.write_bytes(0, sums.offset_from_unsigned(padding));
            rows.weigh(scores, count, if first { weighted } else { sums }, spec.value_size);
            if !first {
                self.update(
                    weighted,
                    0..spec.value_size,
                    #[inline(always)]
                    |row, lane, before| {
                        let more = Floats::load(s, sums.add(row * width::<S>() + lane), S::LANES);
                        before.mul_add(Floats::load(s, shrink.add(lane), S::LANES), more)
                    },
                );
            }
        }
    }

    /// Caps and masks a row of scores for each key of `range`.
    #[inline(always)]
    unsafe fn adjust(&self, range: Range<usize>, scores: *mut f32) {
        let (spec, count) = (&self.problem.spec, range.len());
        // SAFETY: the caller vouches for the rows.
        unsafe {
            if spec.soft_cap.is_some() {
                self.update(
                    scores,
                    0..count,
                    #[inline(always)]
                    |_, _, scores| self.problem.cap(scores),
                );
            }
            if let Some(mask) = &spec.mask {
                self.add_mask(mask, range.clone(), scores);
            }
            if spec.causal_offset.is_some() {
                self.hide_future(range, scores);
            }
        }
    }

    /// Replaces each vector in some rows of a panel by `change(row, first_lane, vector)`.
    #[inline(always)]
    unsafe fn update(
        &self,
        panel: *mut f32,
        rows: Range<usize>,
        change: impl Fn(usize, usize, Floats<S, 1>) -> Floats<S, 1>,
    ) {
        for row in rows {
            for lane in (0..self.vectors * S::LANES).step_by(S::LANES) {
                // SAFETY: the caller vouches for the rows.
                unsafe {
                    let at = panel.add(row * width::<S>() + lane);
                    change(row, lane, Floats::load(self.s, at, S::LANES)).store(at, S::LANES);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn add_mask(&self, mask: &Mask, keys: Range<usize>, scores: *mut f32) {
        let s = self.s;
        let shared = self.problem.shares_mask_row();
        if shared {
            let row = self.problem.offsets::<S>(mask.strides, self.group, self.lanes(0))[0];
            let mut any_bits = s.splat_i32(0);
            for key in keys.clone().step_by(S::LANES) {
                any_bits = s.or(any_bits, s.bits(mask.terms(s, row, key, keys.end)));
            }
            if is_zero(s, any_bits) {
                return;
            }
        }
        for vector in 0..self.vectors {
            let rows = self.problem.offsets::<S>(mask.strides, self.group, self.lanes(vector));
            for key in keys.clone().step_by(S::LANES) {
                let mut square = [s.zero(); MAX_LANES];
                let mut any_bits = s.splat_i32(0);
                for (i, (terms, &row)) in square[..S::LANES].iter_mut().zip(&rows).enumerate() {
                    if i == 0 || !shared {
                        *terms = mask.terms(s, row, key, keys.end);
                        any_bits = s.or(any_bits, s.bits(*terms));
                    }
                }
                if is_zero(s, any_bits) {
                    continue;
                }
                if shared {
                    square = [square[0]; MAX_LANES];
                }
                s.transpose(&mut square);
                for (i, &terms) in square[..S::LANES].iter().enumerate() {
                    if key + i < keys.end {
                        // SAFETY: the caller vouches for a row for each key.
                        unsafe {
                            let at = scores.add((key + i - keys.start) * width::<S>() + vector * S::LANES);
                            s.store(at, s.add(s.load(at), terms));
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn hide_future(&self, keys: Range<usize>, scores: *mut f32) {
        let mut ends = [0.0; MAX_WIDTH];
        for (end, column) in ends.iter_mut().zip(self.problem.columns_of(self.group, self.columns.clone())) {
            *end = (column.end.clamp(keys.start, keys.end) - keys.start) as f32;
        }
        // SAFETY: the caller vouches for a row for each key. The first column sees the fewest.
        unsafe {
            self.update(
                scores,
                ends[0] as usize..keys.len(),
                #[inline(always)]
                |key, lane, scores| {
                    let ends = Floats { s: self.s, vectors: [self.s.read(&ends[lane..])] };
                    scores.when(scores.constant(key as f32).lt(ends), f32::NEG_INFINITY)
                },
            );
        }
    }

    /// Writes the outputs. A column that saw no key has a total of zero, so its values are never used.
    #[inline(always)]
    pub(super) fn finish(&self) {
        let (s, spec) = (self.s, &self.problem.spec);
        for vector in 0..self.vectors {
            let (count, lane) = (self.lanes(vector).len(), vector * S::LANES);
            let outputs = self.problem.outputs::<S>(self.group, self.lanes(vector));
            // SAFETY: the problem's outputs were checked, and the state has these rows.
            unsafe {
                let total = Floats::load(s, self.statistics()[1].add(lane), S::LANES);
                for at in (0..spec.value_size).step_by(S::LANES) {
                    let mut square = [s.zero(); MAX_LANES];
                    for (i, row) in square[..S::LANES].iter_mut().enumerate() {
                        if at + i < spec.value_size {
                            let values =
                                Floats::load(s, self.row(spec.head_size + at + i).add(lane), S::LANES);
                            *row = self.problem.finish(values, total).vectors[0];
                        }
                    }
                    s.transpose(&mut square);
                    for (i, (&row, output)) in square[..S::LANES].iter().zip(&outputs).enumerate() {
                        if i < count {
                            s.store_up_to(output.add(at), row, spec.value_size - at);
                        }
                    }
                }
            }
        }
    }
}
