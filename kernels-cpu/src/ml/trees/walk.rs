//! Walks a forest. Every sample collects its votes in the order of the trees, however the work is shared out.

use std::array;

use sardonyx_ir::ops::Aggregate;

use super::layout::{Forest, LANES, Step};
use crate::ml::Samples;
use crate::prelude::*;
use crate::real::Real;

/// The samples that go through a tree while it is in the cache.
const BLOCK_ROWS: usize = 32 * LANES;
/// How often to look whether all walks have ended early.
const STEPS_BETWEEN_CHECKS: u32 = 4;

/// Whether no tree voted for a total. A sum starts as negative zero and an extreme as NaN, which any vote ends.
pub(super) fn has_no_votes<T: Real>(aggregate: Aggregate, total: T) -> bool {
    match aggregate {
        Aggregate::Sum | Aggregate::Average => total.is_zero() && total.is_sign_negative(),
        Aggregate::Min | Aggregate::Max => total.is_nan(),
    }
}

/// Walks from each of `at` to a leaf. `read` gives a column's value in a lane.
#[inline(always)]
fn descend<T: Real>(
    steps: &[Step<T>],
    mut at: [u32; LANES],
    depth: u32,
    read: impl Fn(usize, usize) -> T,
) -> [u32; LANES] {
    for level in 1..depth + 1 {
        let before = at;
        for (lane, at) in at.iter_mut().enumerate() {
            let step = &steps[*at as usize];
            *at = step.first + u32::from(read(step.column as usize, lane) >= step.threshold);
        }
        if level.is_multiple_of(STEPS_BETWEEN_CHECKS)
            && at.iter().zip(before).fold(0, |moved, (at, before)| moved | (at ^ before)) == 0
        {
            break;
        }
    }
    at
}

impl<T: Real> Forest<T> {
    /// The sum, least or greatest of each sample's votes for each target.
    pub(super) fn totals(&self, cpu: &Cpu, x: &Samples<'_, T>, aggregate: Aggregate) -> Result<Tensor> {
        if let Some(last) = self.columns.iter().map(|column| column.feature).max() {
            ensure!(last < x.width, "the trees test feature {last}, but a sample has {} features", x.width);
        }
        let mut totals = Tensor::recycle(None, T::DTYPE, &[x.rows, self.targets])?;
        let mut groups: Vec<&mut [T]> = totals.as_mut_slice()?.chunks_mut(LANES * self.targets).into_vec();
        let cost = LANES * self.roots.iter().map(|root| 4 * (root.depth as usize + 1)).sum::<usize>();
        cpu.pool.for_each_rows(&mut groups, 1, cost, |first, groups| {
            let mut columns = Vec::new();
            for (first, block) in
                (first * LANES..).step_by(BLOCK_ROWS).zip(groups.chunks_mut(BLOCK_ROWS / LANES))
            {
                self.gather(x, first..x.rows.min(first + block.len() * LANES), &mut columns);
                match aggregate {
                    Aggregate::Sum | Aggregate::Average => {
                        self.block(&columns, block, T::neg_zero(), |a, b| a + b)
                    }
                    Aggregate::Min => self.block(&columns, block, T::nan(), T::min),
                    Aggregate::Max => self.block(&columns, block, T::nan(), T::max),
                }
            }
        });
        Ok(totals)
    }

    /// The length of the columns of one group of samples. Leaves read the first, so there is always one.
    fn group_len(&self) -> usize {
        self.columns.len().max(1) * LANES
    }

    /// Lays samples out by group, then by column, then by lane.
    fn gather(&self, x: &Samples<'_, T>, rows: std::ops::Range<usize>, columns: &mut Vec<T>) {
        columns.resize(rows.len().div_ceil(LANES) * self.group_len(), T::zero());
        for (index, row) in rows.map(|row| x.row(row)).enumerate() {
            let lane = columns[index / LANES * self.group_len() + index % LANES..].iter_mut().step_by(LANES);
            for (slot, column) in lane.zip(&self.columns) {
                *slot = if column.negated { -row[column.feature] } else { row[column.feature] };
            }
        }
    }

    fn block(&self, columns: &[T], groups: &mut [&mut [T]], start: T, combine: impl Fn(T, T) -> T) {
        let vote = |leaf: u32, totals: &mut [T]| {
            let [first, end] = self.leaves[leaf as usize];
            let mut cast = |&(target, weight): &(u32, T)| {
                totals[target as usize] = combine(totals[target as usize], weight)
            };
            match &self.votes[first as usize..end as usize] {
                [only] => cast(only),
                several => several.iter().for_each(cast),
            }
        };
        groups.iter_mut().for_each(|group| group.fill(start));
        let (whole, rest) =
            groups.split_at_mut(groups.partition_point(|group| group.len() == LANES * self.targets));
        let (whole_columns, rest_columns) = columns.split_at(whole.len() * self.group_len());

        // Whole groups go through one tree at a time, with a sample in each lane.
        for root in &self.roots[..if whole.is_empty() { 0 } else { self.roots.len() }] {
            for (totals, columns) in whole.iter_mut().zip(whole_columns.chunks_exact(self.group_len())) {
                let leaves = descend(&self.steps, [root.step; LANES], root.depth, |column, lane| {
                    columns[column + lane]
                });
                for (lane, leaf) in leaves.into_iter().enumerate() {
                    vote(leaf, &mut totals[lane * self.targets..]);
                }
            }
        }
        // The samples that are left go one at a time, with a tree in each lane.
        for (sample, totals) in
            rest.iter_mut().flat_map(|group| group.chunks_exact_mut(self.targets)).enumerate()
        {
            for roots in self.roots.chunks(LANES) {
                let tops = array::from_fn(|lane| roots.get(lane).unwrap_or(&roots[0]).step);
                let depth = roots.iter().fold(0, |depth, root| root.depth.max(depth));
                let leaves = descend(&self.steps, tops, depth, |column, _| rest_columns[column + sample]);
                leaves[..roots.len()].iter().for_each(|&leaf| vote(leaf, totals));
            }
        }
    }
}
