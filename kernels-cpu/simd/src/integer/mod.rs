//! Exact products and channels-last convolutions of bytes, summed in `i32`. Nothing saturates.
//!
//! A task copies the patches of some output pixels side by side, and multiplies them by one panel of weights
//! after another. Zero points are accounted for afterwards, from the sums of the rows and of the columns.

mod microkernel;
mod output;
mod patches;
mod weights;

use std::ops::Range;

use microkernel::Arithmetic;
pub use output::IntegerOutput;
use output::Target;
use patches::Patches;
pub use weights::IntegerWeights;

use crate::conv::MAX_AXES;
use crate::gemm::microkernel::{TILE_ROWS, UNROLL, panel_width};
use crate::gemm::plan::{MIN_TASK_COST, share_in_units};
use crate::gemm::prefetch::Pacer;
use crate::pool::with_scratch;
use crate::{Cpu, Window};

/// The rows in a block: enough to repay a pass over the weights, and few enough for their sums to stay hot.
const BLOCK_ROWS: [usize; 2] = [8 * TILE_ROWS, 32 * TILE_ROWS];

/// Values of type `u8` or `i8`.
#[derive(Clone, Copy, Debug)]
pub struct Bytes<'a> {
    /// Their bits.
    pub values: &'a [u8],
    /// Whether they are `i8`.
    pub signed: bool,
}

/// The left-hand side of an integer product, or the input of a convolution.
#[derive(Clone, Copy, Debug)]
pub struct Activations<'a> {
    /// Rows, or pixels, that follow one another.
    pub bytes: Bytes<'a>,
    /// What is subtracted from each value. It lies in the range of their type.
    pub zero_point: i32,
}

impl IntegerWeights {
    /// Multiplies `rows` rows of `a` by weights that have one tap.
    ///
    /// # Panics
    /// As [`convolve`](Self::convolve) does.
    pub fn multiply(&self, cpu: &Cpu, rows: usize, a: Activations, output: IntegerOutput) {
        self.convolve(cpu, rows, &[], a, output);
    }

    /// Convolves `input`, of shape `[batch, ..., channels]`. The padding holds the zero point.
    ///
    /// # Panics
    /// If the sizes do not agree, the zero point is out of range, or the weights were packed for another
    /// instruction set.
    pub fn convolve(
        &self,
        cpu: &Cpu,
        batch: usize,
        windows: &[Window],
        input: Activations,
        output: IntegerOutput,
    ) {
        let ([inputs, outputs], groups) = (self.channels, self.groups);
        let lens = [input.bytes.values.len(), output.len()];
        let windows =
            Window::checked_between::<MAX_AXES>(windows, batch, [groups * inputs, groups * outputs], lens);
        assert_eq!(
            crate::element_count(&windows.map(|w| w.kernel)),
            Some(self.taps),
            "the windows do not match the weights"
        );
        if lens[1] == 0 {
            return;
        }
        let rows = lens[1] / (groups * outputs);
        let target = &Target::new(output, rows, groups * outputs);
        let patches = &Patches::new(self.arithmetic, input, windows, inputs, groups);

        let (width, row_words) = (panel_width(cpu.isa), self.row_words());
        let block_rows = (cpu.caches.l2 / 4 / (4 * row_words).max(1)).clamp(BLOCK_ROWS[0], BLOCK_ROWS[1]);
        let cost = lens[1].max(4 * outputs).saturating_mul(row_words + 8) / cpu.isa.lanes();
        let threads = cpu.pool.threads().min(cost / MIN_TASK_COST).max(1);
        // Threads that split the rows each read all weights, and those that split the columns all patches.
        let (row_blocks, column_blocks) = match rows.div_ceil(block_rows) {
            blocks if rows * 2 >= outputs && rows >= threads * BLOCK_ROWS[0] => {
                (blocks.next_multiple_of(threads), 1)
            }
            blocks => (blocks, threads.min(outputs.div_ceil(width))),
        };
        let blocks = groups * row_blocks * column_blocks;
        let run = |block: usize| {
            let (group, block) = (block / (row_blocks * column_blocks), block % (row_blocks * column_blocks));
            let rows = share_in_units(rows, TILE_ROWS, row_blocks, block % row_blocks);
            let columns = share_in_units(outputs, width, column_blocks, block / row_blocks);
            // SAFETY: the blocks partition an output whose sizes were checked.
            unsafe { self.run_block(cpu, patches, group, rows, columns, target) };
        };
        if threads == 1 { (0..blocks).for_each(run) } else { cpu.pool.run(blocks, &run) }
    }

    /// # Safety
    /// The block starts at a panel and lies within the target, where no other thread uses it.
    unsafe fn run_block(
        &self,
        cpu: &Cpu,
        patches: &Patches,
        group: usize,
        rows: Range<usize>,
        columns: Range<usize>,
        target: &Target,
    ) {
        let (isa, width, row_words) = (cpu.isa, panel_width(cpu.isa), self.row_words());
        let panels = self.words.panels(isa, group);
        let widened_len = if self.arithmetic == Arithmetic::Pairs { row_words * width } else { 0 };
        with_scratch(widened_len + rows.len() * (width + row_words + 1), |scratch: &mut [i32]| {
            let (widened, scratch) = scratch.split_at_mut(widened_len);
            let (sums, scratch) = scratch.split_at_mut(rows.len() * width);
            let (a, row_sums) = scratch.split_at_mut(rows.len() * row_words);
            patches.copy(isa, group, rows.start, a, row_sums);
            for first in columns.clone().step_by(width) {
                let next = if first + width < columns.end { first + width } else { columns.start };
                let turns = rows.len().div_ceil(TILE_ROWS) * (row_words / UNROLL);
                let mut pacer =
                    Pacer::new(Some(panels.memory(0..panels.rows, next..next + width)), turns, isa.lanes());
                // SAFETY: the panel is whole, aligned, and no longer written.
                let mut b = unsafe {
                    std::slice::from_raw_parts(panels.locate(0, first).0.cast(), panels.rows * width)
                };
                if self.arithmetic == Arithmetic::Pairs {
                    microkernel::widen(isa, b, widened);
                    b = widened;
                }
                microkernel::multiply(isa, self.arithmetic, a, b, sums, &mut pacer);
                let columns = group * self.channels[1] + first
                    ..group * self.channels[1] + columns.end.min(first + width);
                let offsets = output::Offsets {
                    row_sums,
                    column_sums: &self.column_sums[columns.clone()],
                    a_zero_point: patches.zero_point(),
                    b_zero_points: self.zero_points.as_ref().map(|zero_points| &zero_points[columns.clone()]),
                };
                // SAFETY: the caller vouches for the block.
                unsafe { target.store(isa, sums, offsets, rows.start, columns) };
            }
        });
    }
}

/// Whether products are of bytes as they are, which are packed in another order than those that are widened.
pub(crate) fn multiplies_bytes(isa: crate::Isa) -> bool {
    microkernel::Arithmetic::of(isa) != microkernel::Arithmetic::Pairs
}
