//! Packed weights.

use std::ops::Range;

use super::{Block, Panel, STRIP, Strip};
use crate::conv::MAX_AXES;
use crate::gemm::microkernel::panel_width;
use crate::gemm::panels::Piece;
use crate::gemm::{Format, MatrixBytes, OutOfMemory, PackedMatrix};
use crate::pool::with_scratch;
use crate::{Cpu, Isa, Window};

/// The size of some filters. A matrix has one group and one tap.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dimensions {
    pub(crate) groups: usize,
    /// The input and the output channels of one group.
    pub(crate) channels: [usize; 2],
    pub(crate) taps: usize,
}

impl Dimensions {
    /// Of `len` values of `shape`, `[output channels, input channels / groups, ...kernel]`. Panics if they differ.
    pub(crate) fn of_filters(shape: &[usize], groups: usize, len: usize) -> Self {
        let [columns, inputs, ref kernel @ ..] = *shape else {
            panic!("filters of shape {shape:?} lack channels")
        };
        assert_eq!(Some(len), crate::element_count(shape), "the weights are not of shape {shape:?}");
        assert!(groups > 0 && columns.is_multiple_of(groups), "{columns} channels are not {groups} groups");
        let taps = crate::element_count(kernel).expect("the taps can be counted");
        Self { groups, channels: [inputs, columns / groups], taps }
    }

    /// The output channels of all groups.
    pub(crate) fn columns(&self) -> usize {
        self.groups * self.channels[1]
    }

    /// The values in a column.
    pub(crate) fn depth(&self) -> usize {
        self.taps * self.channels[0]
    }

    /// `windows` preceded by unit axes. Panics unless they suit the filters and the lengths of input and output.
    pub(crate) fn checked(&self, batch: usize, windows: &[Window], lens: [usize; 2]) -> [Window; MAX_AXES] {
        let windows = Window::checked_between(windows, batch, self.channels.map(|c| c * self.groups), lens);
        let taps = crate::element_count(&windows.map(|window| window.kernel));
        assert_eq!(taps, Some(self.taps), "the windows do not match the weights");
        windows
    }
}

/// For each group, words in whole panels. The depth runs through the channels for each tap.
#[derive(Debug)]
pub(crate) struct WordMatrix {
    pub(crate) dimensions: Dimensions,
    words: PackedMatrix,
}

impl WordMatrix {
    /// Has `fill(columns, panel)` write each panel, of `depth` rows of zeros, from the columns of all groups.
    /// `source` is what it reads. If the open store has the result, it is not called.
    pub(crate) fn pack(
        cpu: &Cpu,
        dimensions: Dimensions,
        depth: usize,
        source: &[u8],
        fill: &(dyn Fn(Range<usize>, &mut [i32]) + Sync),
    ) -> Result<Self, OutOfMemory> {
        let (Dimensions { groups, channels: [_, outputs], .. }, width) = (dimensions, panel_width(cpu.isa));
        let (panels, shape) = (outputs.div_ceil(width), [depth, outputs.next_multiple_of(width)]);
        let pack = || {
            let (mut words, len) =
                (PackedMatrix::zeroed(cpu.isa, Format::F32, groups, shape)?, depth * width);
            cpu.pool.for_each_rows(words.values_mut(), len, 4 * len, |first, words| {
                for (index, panel) in (first..).zip(words.chunks_exact_mut(len)) {
                    let (start, column) = (index / panels * outputs, index % panels * width);
                    fill(
                        start + column..start + outputs.min(column + width),
                        bytemuck::cast_slice_mut(panel),
                    );
                }
            });
            Ok(words)
        };
        let source = [Piece::whole(MatrixBytes::row_major(source, Format::F32, 0, 0))];
        let words = PackedMatrix::stored(cpu.isa, &[Format::F32], (groups, shape), &source, &pack)?;
        Ok(Self { dimensions, words })
    }

    /// The words in a column.
    pub(crate) fn depth(&self) -> usize {
        self.words.rows()
    }

    /// The memory held.
    pub(crate) fn bytes(&self) -> usize {
        self.words.bytes()
    }

    /// The panels of a group, one after another.
    pub(crate) fn panels(&self, isa: Isa, group: usize) -> &[i32] {
        assert!(group < self.dimensions.groups, "there is no group {group}");
        let panels = self.words.panels(isa, group);
        // SAFETY: the matrix exists, is aligned, and is no longer written.
        unsafe { std::slice::from_raw_parts(panels.start.cast(), panels.len()) }
    }

    /// Has `multiply` write the sums of each panel of a block, and `finish` each strip.
    pub(crate) fn for_each_strip(
        &self,
        isa: Isa,
        Block { group, rows, columns }: &Block,
        multiply: &mut dyn FnMut(Panel),
        finish: &dyn Fn(Strip),
    ) {
        let (width, panels, depth) = (panel_width(isa), self.panels(isa, *group), self.depth());
        let panel = |column: usize| &panels[column * depth..][..width * depth];
        let before = group * self.dimensions.channels[1];
        with_scratch(rows.len(), |sums: &mut [[i32; STRIP]]| {
            for start in columns.clone().step_by(STRIP) {
                let end = columns.end.min(start + STRIP);
                for column in (start..end).step_by(width) {
                    let next = if column + width < columns.end { column + width } else { columns.start };
                    let next = bytemuck::cast_slice(panel(next)).as_ptr_range();
                    multiply(Panel { words: panel(column), sums, column: column - start, next });
                }
                finish(Strip { sums, first_row: rows.start, columns: before + start..before + end });
            }
        });
    }
}
