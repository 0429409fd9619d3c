//! How the threads of a grid share lines of elements, as `team.h` describes.

use crate::DeviceInfo;
use crate::prelude::*;

pub(super) const HEADER: &str = super::kernel!("team.h");

/// The threads that keep a multiprocessor busy.
const RESIDENT_THREADS: usize = 2048;
/// The lines that neighbouring threads take, if that many lie side by side: whole sectors of the cache.
const NEIGHBOURS: usize = 16;
/// The steps of a thread that cost less than another launch.
const FEW_STEPS: usize = 16;
/// The steps after which a thread's total starts to lose digits.
const MANY_STEPS: usize = 256;
/// The blocks of a grid. Each takes as many turns as are needed.
const MOST_BLOCKS: usize = 1 << 20;

/// Lines that are each folded or scanned.
#[derive(Clone, Copy)]
pub(super) struct Lines {
    pub(super) count: usize,
    pub(super) length: usize,
    /// The elements that a thread takes in one step.
    pub(super) items: usize,
    /// How many lines lie side by side; 1 if each is contiguous.
    pub(super) side_by_side: usize,
}

pub(super) struct Team {
    size: usize,
    stride: usize,
    /// The blocks that cover the lines.
    pub(super) blocks: usize,
}

impl Team {
    /// As large as a line can use, unless smaller teams fill the device too.
    pub(super) fn new(info: &DeviceInfo, threads: usize, lines: Lines) -> Self {
        let (steps, is_contiguous) = (lines.length.div_ceil(lines.items), lines.side_by_side == 1);
        let largest = threads / lines.side_by_side.min(NEIGHBOURS).next_power_of_two();
        let smallest = (steps / MANY_STEPS).max(if is_contiguous { info.wave_size } else { 1 });
        let filling = (info.multiprocessors * RESIDENT_THREADS).div_ceil(lines.count.max(1));
        let size = filling.max(smallest).min(steps).min(largest).next_power_of_two();
        let (per_block, blocks) = (threads / size, lines.count.div_ceil(threads / size).min(MOST_BLOCKS));
        Self { size, stride: if is_contiguous { 1 } else { per_block }, blocks }
    }

    /// The elements that one team takes of a line. It is shorter than the line only if there are few long ones.
    pub(super) fn piece(&self, info: &DeviceInfo, lines: Lines) -> usize {
        let step = self.size * lines.items;
        let (steps, room) =
            (lines.length.div_ceil(step).max(1), (2 * info.multiprocessors).div_ceil(self.blocks.max(1)));
        step * if steps <= FEW_STEPS { steps } else { steps.div_ceil(room).max(FEW_STEPS / 4) }
    }
}

impl Argument for Team {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(&[self.size.ilog2(), self.stride.ilog2()]);
    }
}
