//! The loops around the microkernel, which compute one block of a product on one thread.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use super::blockwise::Blockwise;
use super::microkernel::{Grid, MAX_SPAN, Run, Strided, TILE_ROWS, UNROLL, Weights, panel_width};
use super::panels::{Panels, Piece, widen};
use super::plan::{Depth, DepthBlocks, MAX_DEPTH, MAX_RUNS};
use super::prefetch::Pacer;
use super::sink::Sink;
use super::{Format, Matrix, MatrixBytes, dots};
use crate::Isa;
use crate::epilogue::Activation;
use crate::pool::with_scratch;

/// The most values of A and C in one call of the microkernel, so that they stay in the cache.
const GRID_VALUES: usize = 16 << 10;

/// The vector multiply-adds that take about as long as a fetch from main memory.
const MEMORY_LATENCY: usize = 1024;

/// The left-hand side of a product, whose rows need not exist as a matrix.
pub(crate) trait Left {
    /// Whether [`locate`](Self::locate) makes copies.
    fn needs_spare(&self) -> bool;

    /// Points `runs`, one for each run of `depth`, at the values of up to [`TILE_ROWS`] `rows`. Those that are
    /// not contiguous are first copied to `spare`, which has room for all of them.
    fn locate(&self, rows: Range<usize>, depth: &Depth, runs: &mut [Run], spare: &mut [f32]) -> Regular;
}

/// How far the located rows go on in the same way: up to `rows` of them, each `step` values after the last.
pub(crate) struct Regular {
    pub(crate) rows: usize,
    pub(crate) step: usize,
}

impl Left for Matrix<'_> {
    fn needs_spare(&self) -> bool {
        self.layout.column_stride != 1
    }

    fn locate(&self, rows: Range<usize>, depth: &Depth, runs: &mut [Run], spare: &mut [f32]) -> Regular {
        let (corner, len) = (self.layout.index(rows.start, depth.within.start), depth.within.len());
        let (start, stride) = if self.needs_spare() {
            for k in 0..len {
                for row in 0..rows.len() {
                    spare[row * len + k] = self.values[corner + self.layout.index(row, k)];
                }
            }
            (spare.as_ptr(), len)
        } else {
            (self.values.as_ptr().wrapping_add(corner), self.layout.row_stride)
        };
        runs[0] = std::array::from_fn(|row| start.wrapping_add(row * stride));
        Regular { rows: if self.needs_spare() { 0 } else { usize::MAX }, step: stride }
    }
}

/// The right-hand side of a product.
#[derive(Clone, Copy)]
pub(crate) enum Right<'a> {
    Packed(Panels<'a>),
    Plain(Matrix<'a>),
    /// A few contiguous columns, each `depth` long, for [`dots`].
    Columns {
        values: &'a [f32],
        depth: usize,
    },
    Blockwise(&'a Blockwise<'a>),
}

pub(crate) struct Product<'a> {
    pub(crate) isa: Isa,
    pub(crate) left: &'a dyn Left,
    pub(crate) right: Right<'a>,
    pub(crate) sink: &'a Sink<'a>,
    pub(crate) depth: DepthBlocks,
}

/// One block of depth of one block of a product.
struct Pass<'a> {
    rows: Range<usize>,
    columns: Range<usize>,
    depth: &'a Depth,
    is_last: bool,
    /// B, in which this pass starts at `origin`.
    right: Right<'a>,
    origin: [usize; 2],
    /// The weights to prefetch. Without any, the rows of A that come next are fetched.
    upcoming: Option<Range<*const u8>>,
}

impl Product<'_> {
    /// Computes `rows` by `columns` of the output, and meanwhile fetches `then`.
    ///
    /// # Safety
    /// The block is not empty, starts at a panel and ends at one or at the last column. It lies within both
    /// sides and the sink, whose depths are that of `self.depth`. No other thread uses it.
    pub(crate) unsafe fn run(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        then: Option<Range<*const u8>>,
    ) {
        let in_place = self.reads_in_place(rows.len(), columns.len());
        let staged_len = if in_place {
            0
        } else {
            Panels::layout(self.isa, Format::F32, self.depth.longest(), columns.len()).len()
        };
        let spare_len = if self.left.needs_spare() { TILE_ROWS * self.depth.longest() } else { 0 };
        let passes = |scratch: &mut [f32]| {
            let (staged, spare) = scratch.split_at_mut(staged_len);
            let mut current = Some(self.depth.first());
            while let Some(depth) = current {
                current = self.depth.after(&depth);
                let upcoming = match (&current, self.right) {
                    (Some(next), Right::Packed(panels)) => {
                        Some(panels.memory(next.b_rows.clone(), columns.clone()))
                    }
                    (Some(next), Right::Blockwise(b)) => Some(b.memory(next.b_rows.clone(), columns.clone())),
                    // Weights that the next block shares with this one are in the cache already.
                    (None, Right::Packed(panels)) => then
                        .clone()
                        .filter(|then| *then != panels.memory(depth.b_rows.clone(), columns.clone())),
                    _ => then.clone(),
                };
                let (right, origin) = if in_place {
                    (self.right, [depth.b_rows.start, columns.start])
                } else {
                    (Right::Packed(self.stage(&depth, columns.clone(), staged)), [0, 0])
                };
                let (rows, columns, is_last) = (rows.clone(), columns.clone(), current.is_none());
                // SAFETY: the caller vouches for the block.
                unsafe {
                    self.pass(&Pass { rows, columns, depth: &depth, is_last, right, origin, upcoming }, spare)
                };
            }
        };
        if staged_len + spare_len == 0 {
            passes(&mut [])
        } else {
            with_scratch(staged_len + spare_len, passes)
        }
    }

    /// Whether the microkernel can read B as it is, and too few rows use it to repay an `f32` copy in panels.
    fn reads_in_place(&self, rows: usize, columns: usize) -> bool {
        match self.right {
            Right::Packed(panels) if panels.format == Format::F32 => true,
            Right::Packed(panels) => rows <= 8 * TILE_ROWS && columns.is_multiple_of(panels.width),
            Right::Blockwise(_) => false,
            Right::Columns { .. } => true,
            Right::Plain(matrix) => {
                let few_uses = rows <= 3 * TILE_ROWS || matrix.layout.row_stride <= panel_width(self.isa);
                few_uses && matrix.layout.column_stride == 1 && columns.is_multiple_of(self.isa.lanes())
            }
        }
    }

    /// Copies a block of B to `staged`, in `f32` panels.
    fn stage<'s>(&self, depth: &Depth, columns: Range<usize>, staged: &'s mut [f32]) -> Panels<'s> {
        let (first_row, rows) = (depth.b_rows.start, depth.b_rows.len());
        let layout = Panels::layout(self.isa, Format::F32, rows, columns.len());
        let staged = &mut staged[..layout.len()];
        match self.right {
            Right::Packed(panels) => {
                for (to, column) in
                    staged.chunks_mut(rows.max(1) * panels.width).zip(columns.step_by(panels.width))
                {
                    // SAFETY: the panel has these rows, and they are as wide as those of `layout`.
                    unsafe { widen(self.isa, panels.format, panels.locate(first_row, column).0, to) };
                }
            }
            Right::Blockwise(b) => {
                let target = layout.placed_at(staged.as_mut_ptr().cast());
                // SAFETY: blocks of depth start at multiples of 16, and the target's memory is borrowed mutably.
                unsafe { b.expand(self.isa, [first_row, columns.start], target) };
            }
            Right::Columns { .. } => unreachable!("columns are read in place"),
            Right::Plain(Matrix { values, layout: from }) => {
                let values = values.get(from.index(first_row, columns.start)..).unwrap_or(&[]);
                let block =
                    Matrix::strided(values, [rows, columns.len()], [from.row_stride, from.column_stride]);
                let target = layout.placed_at(staged.as_mut_ptr().cast());
                // SAFETY: the block has the shape of `target`, whose memory is borrowed mutably.
                unsafe {
                    Piece::whole(MatrixBytes::from(block)).pack(self.isa, 0..rows, 0..columns.len(), target)
                };
            }
        }
        layout.placed_at(staged.as_mut_ptr().cast())
    }

    /// Runs the microkernel over every tile of `pass`, under the conditions of [`Self::run`].
    unsafe fn pass(&self, pass: &Pass, spare: &mut [f32]) {
        let Pass { depth, is_last, origin: [b_row, b_column], .. } = *pass;
        let (sink, width) = (self.sink, panel_width(self.isa));
        let mut table = [MaybeUninit::<Run>::uninit(); MAX_RUNS];
        let table = &mut table[..depth.runs.len()];
        table.fill(MaybeUninit::new([ptr::null(); TILE_ROWS]));
        // SAFETY: filled just above.
        let table = unsafe { table.assume_init_mut() };
        let (depth_len, turns) = (depth.b_rows.len(), depth.runs.len() * (depth.within.len() / UNROLL));
        let (whole_panels, last_columns) = (pass.columns.len() / width, pass.columns.len() % width);
        let all_tiles = pass.rows.len().div_ceil(TILE_ROWS) * pass.columns.len().div_ceil(width);
        let mut pacer = Pacer::new(pass.upcoming.clone(), all_tiles * turns, self.isa.lanes());
        let most_down = (GRID_VALUES / (TILE_ROWS * (depth_len + pass.columns.len()))).max(1);
        let panels = pass.columns.len().div_ceil(width);
        let rows_ahead = TILE_ROWS * (MEMORY_LATENCY / (2 * TILE_ROWS * (depth_len + 8) * panels) + 1);

        let mut row = pass.rows.start;
        while row < pass.rows.end {
            let (mut offset, line_rows) = sink.line(row);
            let line_end = pass.rows.end.min(row.saturating_add(line_rows));
            let (mut unfinished, mut unfinished_rows) = (offset, 0);
            while row < line_end {
                let (height, equals) = even_parts(line_end - row, TILE_ROWS);
                let regular = self.left.locate(row..row + height, depth, table, spare);
                let down = equals.min(most_down).min(regular.rows / TILE_ROWS).max(1);
                let (c, rows) = (sink.values.at(0, offset), down * height);
                let initial = if depth.b_rows.start == 0 { sink.bias } else { c };
                let addend = if is_last { sink.residual.at(0, offset) } else { Strided::NONE };
                if let (None, [.., [first, ..]], 1..) = (&pass.upcoming, &*table, regular.rows)
                    && regular.step <= MAX_DEPTH
                {
                    let after = |rows: usize| first.wrapping_add(rows * regular.step).cast();
                    let ahead = rows.max(rows_ahead);
                    pacer = Pacer::new(
                        Some(after(ahead)..after(ahead + rows)),
                        down * panels * turns,
                        self.isa.lanes(),
                    );
                }
                let mut panel = 0;
                while panel * width < pass.columns.len() {
                    let (columns, across) = match whole_panels - panel {
                        0 => (last_columns, 1),
                        panels if height == 1 => {
                            let (span, across) = even_parts(panels, MAX_SPAN);
                            (span * width, across)
                        }
                        panels => (width, panels),
                    };
                    let column = pass.columns.start + panel * width;
                    let grid = Grid {
                        rows: height,
                        columns,
                        tiles: [down, across],
                        a: table,
                        a_step: regular.step.wrapping_mul(height),
                        run_len: depth.within.len(),
                        b: pass.right.locate(b_row, b_column + panel * width, width),
                        c: c.at(0, column),
                        initial: initial.at(0, column),
                        addend: addend.at(0, column),
                        activation: if is_last { &sink.activation } else { &Activation::NONE },
                        prefetch: pacer.take(down * across * turns),
                        rows_ahead,
                        is_dense: pass.columns.len() == c.stride,
                    };
                    // SAFETY: the grid lies within the block that the caller vouches for.
                    unsafe {
                        match pass.right {
                            Right::Columns { .. } => dots::run(self.isa, &grid),
                            _ => grid.run(self.isa),
                        }
                    };
                    if columns < width {
                        break;
                    }
                    panel += across * (columns >> width.trailing_zeros());
                }
                (row, offset, unfinished_rows) =
                    (row + rows, offset + rows * c.stride, unfinished_rows + rows);
                if is_last && (row == line_end || unfinished_rows * pass.columns.len() >= Sink::FINISH_VALUES)
                {
                    // SAFETY: these rows were just written.
                    unsafe { sink.finish(self.isa, unfinished, unfinished_rows, pass.columns.clone()) };
                    (unfinished, unfinished_rows) = (offset, 0);
                }
            }
        }
    }
}

impl Right<'_> {
    /// The panels, each `width` wide, from a value on.
    #[inline(always)]
    fn locate(&self, row: usize, column: usize, width: usize) -> Weights {
        match self {
            Right::Packed(panels @ Panels { format, .. }) => {
                let (start, row_stride) = panels.locate(row, column);
                Weights { start, format: *format, row_stride, panel_stride: panels.rows * row_stride }
            }
            Right::Blockwise(_) => unreachable!("blockwise weights are expanded first"),
            Right::Columns { values, depth } => Weights {
                start: values.as_ptr().wrapping_add(column * depth + row).cast(),
                format: Format::F32,
                row_stride: size_of::<f32>(),
                panel_stride: depth * size_of::<f32>(),
            },
            Right::Plain(Matrix { values, layout }) => Weights {
                start: values.as_ptr().wrapping_add(layout.index(row, column)).cast(),
                format: Format::F32,
                row_stride: layout.row_stride * size_of::<f32>(),
                panel_stride: width * size_of::<f32>(),
            },
        }
    }
}

/// The size of the next parts of `len`, at most `most`, and how many have it. The last few share what is left
/// evenly, as a small tile cannot fill the pipeline.
#[inline(always)]
pub(crate) fn even_parts(len: usize, most: usize) -> (usize, usize) {
    match len.div_ceil(most) {
        parts if parts * most == len => (most, parts),
        1 => (len, 1),
        2 => (len.div_ceil(2), 1),
        3 => (len.div_ceil(3), 1),
        parts => (most, parts - 3),
    }
}
