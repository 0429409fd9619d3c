//! Attention for many queries: blocks of keys go past a batch of tiles whose state stays in the cache.

use std::ops::Range;

use super::microkernels::panel_width;
use super::problem::{Problem, Rows};
use super::rounded::{self, RUN, Rounded, words_of};
use super::tile::{Tile, state_rows};
use crate::math::{Floats, in_steps};
use crate::pool::with_scratch;
use crate::simd::{MAX_LANES, Simd, kernel};
use crate::{Cpu, Isa};

const MAX_BATCH: usize = 32;
const LINE: usize = 16;
/// The most keys in a block of bfloat16, whose products are too short to repay a smaller one.
const ROUNDED_BLOCK: usize = 4 * RUN;

/// How a problem is cut up. Results depend on `block` alone, and that does not depend on the threads.
struct Plan<'a> {
    problem: &'a Problem<'a>,
    /// The keys in a block.
    block: usize,
    /// The values in one tile's state.
    state_len: usize,
    /// The values in the copies of a block's keys and of its values, and in its scores.
    room: [usize; 3],
    /// The instruction set, if products are in bfloat16.
    rounding: Option<Isa>,
}

/// The distance between the rows of a copied block: an odd number of cache lines, so that all sets are used.
fn spacing(size: usize) -> usize {
    (size.div_ceil(LINE) | 1) * LINE
}

pub(super) fn run(cpu: &Cpu, problem: &Problem) {
    let spec = &problem.spec;
    let width = panel_width(cpu.isa.lanes(), cpu.isa.registers());
    let even = |largest: usize| spec.keys.div_ceil(spec.keys.div_ceil(largest).max(1)).max(1);
    let rounding = Some(cpu.isa).filter(|&isa| rounded::suits(isa, spec));
    let (block, room) = if rounding.is_some() {
        let block = even(ROUNDED_BLOCK).next_multiple_of(RUN);
        let [keys, values] = Rounded::room(spec, block);
        (block, [keys, values, block.max(words_of(block) + spec.value_size) * width])
    } else {
        let block = even((cpu.caches.l1 / 4 / size_of::<f32>() / width).clamp(64, 256));
        (block, [spacing(spec.head_size), spacing(spec.value_size), width].map(|len| block * len))
    };
    let plan = &Plan { problem, block, state_len: state_rows(spec) * width, room, rounding };

    let tiles = problem.columns.div_ceil(width);
    let batch = (cpu.caches.l2 / 3 / size_of::<f32>() / plan.state_len).clamp(1, MAX_BATCH).min(tiles);
    let scratch_len = room.iter().sum::<usize>() + batch * plan.state_len;
    let cost = width.min(problem.columns) * (spec.keys + 16) * (spec.head_size + spec.value_size + 16) / 4;
    cpu.pool.for_each_range(problem.groups * tiles, cost, &|mut left| {
        with_scratch(scratch_len, |scratch: &mut [f32]| {
            while !left.is_empty() {
                let (group, first) = (left.start / tiles, left.start % tiles);
                let in_group = left.len().min(tiles - first);
                let tiles = first..first + in_group.div_ceil(in_group.div_ceil(batch));
                left.start += tiles.len();
                let scratch = &mut *scratch;
                cpu.isa.dispatch(kernel!(|s,
                                          plan: &'a Plan<'a>,
                                          group: usize,
                                          tiles: Range<usize>,
                                          scratch: &'a mut [f32]| {
                    plan.attend(s, group, tiles, scratch);
                }));
            }
        });
    });
}

impl Plan<'_> {
    #[inline(always)]
    fn attend<S: Simd>(&self, s: S, group: usize, tiles: Range<usize>, scratch: &mut [f32]) {
        let Self { problem, block, state_len, room, rounding } = *self;
        let spec = &problem.spec;
        let (key_copy, scratch) = scratch.split_at_mut(room[0]);
        let (value_copy, scratch) = scratch.split_at_mut(room[1]);
        let (scores, states) = scratch.split_at_mut(room[2]);
        let states = states[..tiles.len() * state_len].as_mut_ptr();
        // SAFETY: each tile has its own state, and belongs to one task.
        let tile =
            |i: usize| unsafe { Tile::new(s, problem, group, tiles.start + i, states.add(i * state_len)) };

        // Narrower instruction sets never round, and are spared the code.
        let rounding = rounding.filter(|_| const { S::LANES == MAX_LANES });
        let mut visible = [const { 0..0 }; MAX_BATCH];
        let visible = &mut visible[..tiles.len()];
        for (i, visible) in visible.iter_mut().enumerate() {
            *visible = tile(i).start();
            if rounding.is_some() {
                // SAFETY: the plan rounds only where that suits.
                unsafe { tile(i).round_queries() };
            }
        }
        let [keys, values] = problem.keys_and_values(group);
        for start in (0..spec.keys).step_by(block) {
            let within = |keys: &Range<usize>| keys.start.max(start)..keys.end.min(start + block);
            // A tile of words reads whole runs, and what it finds there must not depend on the other tiles.
            let (grain, end) = (if rounding.is_some() { RUN } else { 1 }, spec.keys.min(start + block));
            let read =
                |part: Range<usize>| part.start..end.min(part.start + part.len().next_multiple_of(grain));
            let parts = visible.iter().map(within).filter(|part| !part.is_empty()).map(read);
            let Some(needed) = parts.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else { continue };
            let mut rows = [keys.skip(needed.start), values.skip(needed.start)];
            let mut rounded = None;
            if let Some(isa) = rounding {
                // SAFETY: the problem has these keys and values, and the plan rounds only where that suits.
                rounded =
                    Some(unsafe { Rounded::new((s, isa), spec, rows, needed.len(), [key_copy, value_copy]) });
            } else if tiles.len() > 1 {
                // SAFETY: the problem has these keys and values.
                rows = unsafe {
                    [
                        copy(s, rows[0], needed.len(), spec.head_size, key_copy),
                        copy(s, rows[1], needed.len(), spec.value_size, value_copy),
                    ]
                };
            }
            for (i, visible) in visible.iter().enumerate().filter(|(_, visible)| !within(visible).is_empty())
            {
                let part = within(visible);
                let (before, scores, first) =
                    (part.start - needed.start, scores.as_mut_ptr(), visible.start >= start);
                // SAFETY: `part` is within `needed`, and no longer than a block.
                unsafe {
                    match rounded {
                        Some(rows) => tile(i).attend_rounded(part, rows.skip(before), scores, first),
                        None => tile(i).attend(part, rows.map(|rows| rows.skip(before)), scores, first),
                    }
                }
            }
        }
        for i in 0..tiles.len() {
            tile(i).finish();
        }
    }
}

/// Brings `count` rows of `size` values together: far apart, they would compete for a few sets of the caches.
#[inline(always)]
unsafe fn copy<S: Simd>(s: S, rows: Rows, count: usize, size: usize, to: &mut [f32]) -> Rows {
    const ROWS_AHEAD: usize = 8;
    let stride = spacing(size);
    for (row, to) in to[..count * stride].chunks_exact_mut(stride).enumerate() {
        for at in (0..size).step_by(LINE) {
            s.prefetch(rows.row(row + ROWS_AHEAD).wrapping_add(at).cast());
        }
        // SAFETY: the caller vouches for the source, and a row of the copy is no shorter.
        unsafe {
            in_steps!(S, 2, size, |at, count, N| {
                Floats::<S, N>::load(s, rows.row(row).add(at), count)
                    .store(to.as_mut_ptr().add(at), N * S::LANES)
            });
        }
    }
    Rows { start: to.as_ptr(), stride }
}
