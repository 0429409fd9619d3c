//! The cut of a product of words into the blocks that threads take.

use std::ops::Range;

use super::{Dimensions, Grain, Patches, STRIP, WordMatrix};
use crate::Cpu;
use crate::gemm::microkernel::panel_width;
use crate::gemm::plan::{MIN_TASK_COST, OWN_ROWS, share_in_units};

/// The columns that repay a copy of the rows. Blocks are narrower only if threads would otherwise idle.
const BLOCK_COLUMNS: usize = 4 * STRIP;
const TASKS_PER_THREAD: usize = 4;

/// A rectangle of one group's output, which starts at a panel.
pub(crate) struct Block {
    pub(crate) group: usize,
    pub(crate) rows: Range<usize>,
    pub(crate) columns: Range<usize>,
}

/// Blocks that partition an output.
pub(crate) struct Blocks {
    groups: usize,
    /// Runs of rows that are cut alike, and of which a block lies in one.
    images: usize,
    /// The rows of an image, and the columns of a group.
    size: [usize; 2],
    /// What the cuts through those are multiples of.
    units: [usize; 2],
    down: usize,
    /// The blocks that have the same rows.
    pub(crate) across: usize,
    threads: usize,
}

impl Blocks {
    /// For an output with a row for each of `rows` patches, of which there are some.
    pub(crate) fn new(cpu: &Cpu, words: &WordMatrix, patches: &Patches, rows: usize) -> Self {
        let Dimensions { groups, channels: [_, outputs], .. } = words.dimensions;
        let Grain { rows: unit, block_rows: [least_rows, most_rows], speed, .. } = Grain::of(cpu.isa);
        let (width, depth) = (panel_width(cpu.isa), words.depth());
        let cost =
            (groups * outputs * rows.max(4 * speed)).saturating_mul(depth / speed + 8) / cpu.isa.lanes();
        let threads = cpu.pool.free_threads().min(cost / MIN_TASK_COST).max(1);
        let most_rows = (cpu.caches.l2 / 2 / (4 * depth).max(1)).clamp(least_rows, most_rows);
        let sharing = patches.sharing(cpu.isa);
        let images =
            if sharing > 1 && patches.per_image() >= least_rows { rows / patches.per_image() } else { 1 };
        let rows = rows / images;
        let (mut down, mut across) = (rows.div_ceil(most_rows), 1);
        loop {
            let blocks = groups * images * down * across;
            let is_even = blocks.is_multiple_of(threads) || blocks >= 4 * TASKS_PER_THREAD * threads;
            let [height, breadth] = [rows / (down + 1), outputs / (across + 1)];
            let is_fine = height < least_rows - unit && breadth < BLOCK_COLUMNS;
            if threads == 1 || (is_even && (is_fine || blocks >= TASKS_PER_THREAD.div_ceil(speed) * threads))
            {
                break;
            }
            // A cut across the rows has the weights read again, and one between columns has the rows copied again.
            let is_tall = height * BLOCK_COLUMNS >= breadth * least_rows * sharing;
            match (height >= unit, breadth >= width) {
                (true, may_narrow) if !may_narrow || is_tall => down += 1,
                (_, true) => across += 1,
                _ => break,
            }
        }
        Self { groups, images, size: [rows, outputs], units: [unit, width], down, across, threads }
    }

    /// Calls `body` with each, on several threads.
    pub(crate) fn for_each(&self, cpu: &Cpu, body: &(dyn Fn(&Block) + Sync)) {
        let Self { groups, images, size: [height, outputs], units, across, threads, .. } = *self;
        let (rows, down) = (images * height, images * self.down);
        let by_rows = rows >= outputs || (down.is_multiple_of(threads) && rows / threads >= OWN_ROWS);
        let run = |index: usize| {
            let (group, index) = (index / (down * across), index % (down * across));
            // Each thread starts on consecutive blocks, which share their rows or else their weights.
            let [row, column] =
                if by_rows { [index / across, index % across] } else { [index % down, index / down] };
            let (top, rows) =
                (row / self.down * height, share_in_units(height, units[0], self.down, row % self.down));
            let columns = share_in_units(outputs, units[1], across, column);
            body(&Block { group, rows: top + rows.start..top + rows.end, columns });
        };
        let blocks = groups * down * across;
        if threads == 1 { (0..blocks).for_each(run) } else { cpu.pool.run(blocks, &run) }
    }
}
