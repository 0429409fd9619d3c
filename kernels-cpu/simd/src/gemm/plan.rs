//! How a product is cut into blocks for the caches and tasks for the threads.
//!
//! A block of B stays in the second-level cache while rows of A pass over it, and the next block is fetched
//! meanwhile, so weights that start in main memory cost no time. A is read in place.

use std::ops::Range;

use super::microkernel::{MAX_SPAN, TILE_ROWS, panel_width};
use crate::Cpu;

/// The most values in one block of depth.
pub(crate) const MAX_DEPTH: usize = 2048;
/// The most runs in one block of depth.
pub(crate) const MAX_RUNS: usize = 64;
/// The least number of vector multiply-adds that repays a hand-over to another core.
pub(crate) const MIN_TASK_COST: usize = 12 << 10;
const TASKS_PER_THREAD: usize = 4;
/// The fewest columns to copy at once from a B that is not packed, whose rows lie far apart.
const MIN_PLAIN_COLUMNS: usize = 64;
const STREAMED_PANELS: usize = 8 * MAX_SPAN;
const MAX_BLOCK_ROWS: usize = 256;
/// Nothing hides the fetch of a product's first block of B, so a larger one loses more than it saves.
const MAX_BLOCK_BYTES: usize = 160 << 10;
/// With this many rows, a thread does better to read all the weights than rows that another core has just written.
pub(crate) const OWN_ROWS: usize = 10 * TILE_ROWS;

/// The sizes of a number of equal products. The depth is `runs` contiguous runs of `run_len`.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub(crate) count: usize,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) runs: usize,
    pub(crate) run_len: usize,
}

/// Part of the depth: the same `within` of each of `runs`, which is all of it unless there is just one run.
#[derive(Clone)]
pub(crate) struct Depth {
    pub(crate) runs: Range<usize>,
    pub(crate) within: Range<usize>,
    /// The rows of B that it meets.
    pub(crate) b_rows: Range<usize>,
}

/// A rectangle of one product's output.
#[derive(Clone)]
pub(crate) struct Block {
    pub(crate) product: usize,
    pub(crate) rows: Range<usize>,
    pub(crate) columns: Range<usize>,
}

/// The cut of the depth into blocks.
#[derive(Clone, Copy)]
pub(crate) struct DepthBlocks {
    runs: usize,
    run_len: usize,
    runs_per_block: usize,
    part_len: usize,
}

impl DepthBlocks {
    pub(crate) fn new(runs: usize, run_len: usize, limit: usize) -> Self {
        let runs_per_block = even_share(runs, (limit / run_len.max(1)).clamp(1, MAX_RUNS));
        Self {
            runs,
            run_len,
            runs_per_block,
            part_len: even_share(run_len, limit).next_multiple_of(16).min(run_len),
        }
    }

    pub(crate) fn longest(self) -> usize {
        self.runs_per_block * self.part_len
    }

    /// The first block, which exists even for a depth of zero.
    pub(crate) fn first(self) -> Depth {
        self.at(0, 0)
    }

    pub(crate) fn after(self, block: &Depth) -> Option<Depth> {
        if block.b_rows.end == self.runs * self.run_len {
            None
        } else if block.within.end < self.run_len {
            Some(self.at(block.runs.start, block.within.end))
        } else {
            Some(self.at(block.runs.end, 0))
        }
    }

    fn at(self, run: usize, offset: usize) -> Depth {
        let runs = run..self.runs.min(run + self.runs_per_block);
        let within = offset..self.run_len.min(offset + self.part_len);
        let first = run * self.run_len + offset;
        Depth { b_rows: first..first + runs.len() * within.len(), runs, within }
    }
}

pub(crate) struct Plan {
    sizes: Sizes,
    width: usize,
    pub(crate) depth: DepthBlocks,
    row_blocks: usize,
    column_blocks: usize,
    tasks: usize,
}

impl Plan {
    /// The plan for products that have some output and a packed B. Its blocks are contiguous.
    pub(crate) fn new(cpu: &Cpu, sizes: Sizes) -> Self {
        Self::with_least_columns(cpu, sizes, panel_width(cpu.isa))
    }

    /// The plan for products that have some output and a plain B.
    pub(crate) fn for_plain(cpu: &Cpu, sizes: Sizes) -> Self {
        Self::with_least_columns(cpu, sizes, MIN_PLAIN_COLUMNS)
    }

    fn with_least_columns(cpu: &Cpu, sizes: Sizes, least_columns: usize) -> Self {
        let Sizes { count, rows, columns, runs, run_len } = sizes;
        let width = panel_width(cpu.isa);
        let (panels, tiles) = (columns.div_ceil(width), rows.div_ceil(TILE_ROWS));

        // A single row reads each weight once, so the cache does not bound its blocks.
        let is_streamed = rows == 1 && least_columns == width;
        let limit =
            if is_streamed { MAX_DEPTH } else { (block_values(cpu) / least_columns).clamp(16, MAX_DEPTH) };
        let depth = DepthBlocks::new(runs, run_len, limit);
        let block_panels = match depth.longest() {
            _ if is_streamed => STREAMED_PANELS,
            part if part < runs * run_len => least_columns / width,
            whole => block_panels(cpu, whole),
        };
        let mut column_blocks = panels.div_ceil(block_panels);
        let mut row_blocks = rows.div_ceil(MAX_BLOCK_ROWS);

        // With few rows the time goes into reading B, not into arithmetic.
        let cost = [count, rows.max(4), columns.div_ceil(cpu.isa.lanes()), runs * run_len + 8];
        let worthwhile = cost.into_iter().fold(1, usize::saturating_mul) / MIN_TASK_COST;
        let threads = cpu.pool.free_threads();
        if threads == 1 || worthwhile < 2 {
            return Self { sizes, width, depth, row_blocks, column_blocks, tasks: 1 };
        }
        row_blocks = balanced_row_blocks([count, rows, columns], width, row_blocks, threads);
        let wanted = worthwhile.min(threads * if is_streamed { 1 } else { TASKS_PER_THREAD });
        loop {
            let blocks = count * row_blocks * column_blocks;
            if blocks >= wanted && (blocks.is_multiple_of(threads) || blocks >= 8 * threads) {
                break;
            }
            // Squarer blocks read less.
            let prefer_rows = rows / row_blocks > 2 * columns / column_blocks;
            if row_blocks < tiles && (prefer_rows || (column_blocks == panels && blocks < threads)) {
                row_blocks += 1;
            } else if column_blocks < panels {
                column_blocks += 1;
            } else {
                break;
            }
        }
        let tasks = (count * row_blocks * column_blocks).min(worthwhile.next_multiple_of(threads));
        Self { sizes, width, depth, row_blocks, column_blocks, tasks }
    }

    /// Calls `body` with each block and the one that the same thread is likely to take next.
    pub(crate) fn for_each(&self, cpu: &Cpu, body: &(dyn Fn(&Block, Option<&Block>) + Sync)) {
        let blocks = self.sizes.count * self.row_blocks * self.column_blocks;
        cpu.pool.run(self.tasks, &|task| {
            for index in share(blocks, self.tasks, task) {
                body(&self.block(index), (index + 1 < blocks).then(|| self.block(index + 1)).as_ref());
            }
        });
    }

    fn block(&self, index: usize) -> Block {
        let (outer, column_block) = (index / self.column_blocks, index % self.column_blocks);
        Block {
            product: outer / self.row_blocks,
            rows: share_in_units(self.sizes.rows, TILE_ROWS, self.row_blocks, outer % self.row_blocks),
            columns: share_in_units(self.sizes.columns, self.width, self.column_blocks, column_block),
        }
    }
}

/// Into how many blocks, at least `fewest`, to cut the rows of `count` products, so that panels of `width` can be
/// shared evenly between the threads.
pub(crate) fn balanced_row_blocks(
    [count, rows, columns]: [usize; 3],
    width: usize,
    fewest: usize,
    threads: usize,
) -> usize {
    /// Another pass over B takes about as long as this many rows.
    const PASS_ROWS: usize = 5;
    let cost = |blocks: usize| {
        let bands = count * blocks;
        let busiest = if bands.is_multiple_of(threads) {
            bands / threads * columns
        } else {
            (bands * columns.div_ceil(width)).div_ceil(threads) * width
        };
        busiest.saturating_mul(rows.div_ceil(blocks) + PASS_ROWS)
    };
    let most = fewest.next_multiple_of(threads).min(rows / TILE_ROWS).max(fewest);
    if count == 1 && rows / most >= OWN_ROWS {
        return most;
    }
    (fewest..=most).min_by_key(|&blocks| cost(blocks)).unwrap_or(fewest)
}

/// The values in a block of B. This one and the next take at most half of the cache, and leave the rest to A.
fn block_values(cpu: &Cpu) -> usize {
    (cpu.caches.l2 / 4).min(MAX_BLOCK_BYTES) / size_of::<f32>()
}

/// The panels in a block of B that has `depth` rows.
pub(crate) fn block_panels(cpu: &Cpu, depth: usize) -> usize {
    (block_values(cpu) / (depth.max(16) * panel_width(cpu.isa))).max(1)
}

/// Part `part` of `0..len` cut into `parts` nearly equal ones.
pub(crate) fn share(len: usize, parts: usize, part: usize) -> Range<usize> {
    len * part / parts..len * (part + 1) / parts
}

/// Like [`share`], with cuts only at multiples of `unit`.
pub(crate) fn share_in_units(len: usize, unit: usize, parts: usize, part: usize) -> Range<usize> {
    let units = share(len.div_ceil(unit), parts, part);
    units.start * unit..len.min(units.end * unit)
}

/// The size of the fewest equal parts of `len` that are at most `limit`.
pub(crate) fn even_share(len: usize, limit: usize) -> usize {
    if len <= limit { len } else { len.div_ceil(len.div_ceil(limit)) }
}
