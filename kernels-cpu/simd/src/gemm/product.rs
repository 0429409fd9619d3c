//! The loops around the microkernel, which compute one block of a product on one thread.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use super::microkernel::{CACHE_LINE, Prefetch, Run, Strided, TILE_ROWS, Tile, panel_width};
use super::panels::{Panels, Piece, widen};
use super::plan::{Depth, DepthBlocks, MAX_RUNS};
use super::sink::Sink;
use super::{Format, Matrix, MatrixBytes};
use crate::Isa;
use crate::pool::with_scratch;

/// The left-hand side of a product, whose rows need not exist as a matrix.
pub(crate) trait Left {
    /// Whether [`locate`](Self::locate) makes copies.
    fn needs_spare(&self) -> bool;

    /// Points `runs`, one for each run of `depth`, at the values of up to [`TILE_ROWS`] `rows`. Those that are
    /// not contiguous are first copied to `spare`, which has room for all of them.
    fn locate(&self, rows: Range<usize>, depth: &Depth, runs: &mut [Run], spare: &mut [f32]);
}

impl Left for Matrix<'_> {
    fn needs_spare(&self) -> bool {
        self.layout.column_stride != 1
    }

    fn locate(&self, rows: Range<usize>, depth: &Depth, runs: &mut [Run], spare: &mut [f32]) {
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
    }
}

/// The right-hand side of a product.
#[derive(Clone, Copy)]
pub(crate) enum Right<'a> {
    Packed(Panels<'a>),
    Plain(Matrix<'a>),
}

/// Packed columns that will be needed soon.
#[derive(Clone)]
pub(crate) struct Upcoming<'a> {
    pub(crate) panels: Panels<'a>,
    pub(crate) columns: Range<usize>,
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
    /// What to prefetch, and from which row.
    upcoming: Option<(Upcoming<'a>, usize)>,
}

impl Product<'_> {
    /// Computes `rows` by `columns` of the output, and meanwhile fetches the first rows of `then`.
    ///
    /// # Safety
    /// The block is not empty, starts at a panel and ends at one or at the last column. It lies within both
    /// sides and the sink, whose depths are that of `self.depth`. No other thread uses it.
    pub(crate) unsafe fn run(&self, rows: Range<usize>, columns: Range<usize>, then: Option<Upcoming>) {
        let staged_len = if self.reads_in_place(rows.len(), columns.len()) {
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
                        Some((Upcoming { panels, columns: columns.clone() }, next.b_rows.start))
                    }
                    _ => then.clone().map(|then| (then, 0)),
                };
                let (right, origin) = if staged.is_empty() {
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
                for (to, column) in staged.chunks_mut(rows * panels.width).zip(columns.step_by(panels.width))
                {
                    // SAFETY: the panel has these rows, and they are as wide as those of `layout`.
                    unsafe { widen(self.isa, panels.format, panels.locate(first_row, column).0, to) };
                }
            }
            Right::Plain(Matrix { values, layout: from }) => {
                let values = &values[from.index(first_row, columns.start)..];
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
        let mut pacer = Pacer::new(pass, width);

        let mut row = pass.rows.start;
        while row < pass.rows.end {
            let (mut offset, line_rows) = sink.line(row);
            let line_end = pass.rows.end.min(row.saturating_add(line_rows));
            let (mut unfinished, mut unfinished_rows) = (offset, 0);
            while row < line_end {
                let rows = tile_height(line_end - row);
                self.left.locate(row..row + rows, depth, table, spare);
                let c = sink.values.at(0, offset);
                let initial = if depth.b_rows.start == 0 { sink.bias } else { c };
                let addend = if is_last { sink.residual.at(0, offset) } else { Strided::NONE };
                for column in pass.columns.clone().step_by(width) {
                    let within = column - pass.columns.start;
                    let (b, b_stride, b_format) = pass.right.locate(b_row, b_column + within);
                    let tile = Tile {
                        rows,
                        columns: width.min(pass.columns.end - column),
                        a: table,
                        run_len: depth.within.len(),
                        b,
                        b_format,
                        b_stride,
                        c: c.at(0, column).start.cast_mut(),
                        c_stride: c.stride,
                        initial: initial.at(0, column),
                        addend: addend.at(0, column),
                        clamp: sink.clamp.filter(|_| is_last),
                        prefetch: pacer.prefetch(within, b),
                    };
                    // SAFETY: the tile lies within the block that the caller vouches for.
                    unsafe { tile.run(self.isa) };
                }
                pacer.advance();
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
    /// The address of a value, the bytes to the one below it, and their format.
    #[inline(always)]
    fn locate(&self, row: usize, column: usize) -> (*const u8, usize, Format) {
        match self {
            Right::Packed(panels) => {
                let (start, stride) = panels.locate(row, column);
                (start, stride, panels.format)
            }
            Right::Plain(Matrix { values, layout }) => {
                let start = values.as_ptr().wrapping_add(layout.index(row, column));
                (start.cast(), layout.row_stride * size_of::<f32>(), Format::F32)
            }
        }
    }
}

/// The height of the next tile. The last ones share their rows evenly, as a low tile cannot fill the pipeline.
fn tile_height(rows_left: usize) -> usize {
    match rows_left.div_ceil(TILE_ROWS) {
        1 => rows_left,
        2 => rows_left.div_ceil(2),
        3 => rows_left.div_ceil(3),
        _ => TILE_ROWS,
    }
}

/// Spreads the fetching of the next block of B over the tiles of this one.
struct Pacer<'a> {
    upcoming: Option<&'a (Upcoming<'a>, usize)>,
    step: usize,
    /// Bytes of each panel: those that one tile fetches, those fetched so far, and all.
    per_tile: usize,
    done: usize,
    total: usize,
}

impl<'a> Pacer<'a> {
    fn new(pass: &'a Pass, width: usize) -> Self {
        let size = pass.upcoming.as_ref().map_or(0, |(upcoming, _)| upcoming.panels.format.size());
        let values = pass.depth.b_rows.len() * width;
        let values_per_request = 2 * CACHE_LINE / size_of::<f32>();
        let step = (values_per_request * size).div_ceil(pass.rows.len().div_ceil(TILE_ROWS));
        let per_tile = step * values / values_per_request;
        Self { upcoming: pass.upcoming.as_ref(), step, per_tile, done: 0, total: values * size }
    }

    /// For the tile `column` columns into the block, whose own B is at `b`.
    #[inline(always)]
    fn prefetch(&self, column: usize, b: *const u8) -> Prefetch {
        match self.upcoming {
            Some((Upcoming { panels, columns }, row)) if self.done < self.total && column < columns.len() => {
                let start = panels.locate(*row, columns.start + column).0.wrapping_add(self.done);
                Prefetch { start, step: self.step }
            }
            _ => Prefetch { start: b, step: 0 },
        }
    }

    fn advance(&mut self) {
        self.done += self.per_tile;
    }
}
