//! The microkernel for a few columns, which would leave most lanes of a tile idle. Here the lanes share the depth.

use super::microkernel::{Grid, Strided, TILE_ROWS, UNROLL};
use super::panels::Panels;
use super::prefetch::Prefetch;
use crate::Isa;
use crate::epilogue::Activation;
use crate::math::in_steps;
use crate::simd::{Simd, kernel};

/// Whether dot products are the faster way to `columns` whose depth comes in runs of `run_len`.
pub(crate) fn suit(isa: Isa, columns: usize, run_len: usize) -> bool {
    2 * columns <= isa.lanes() && run_len >= isa.lanes()
}

/// The values of a packed matrix, column after column.
pub(crate) fn by_columns(panels: Panels) -> impl Iterator<Item = f32> {
    (0..panels.columns * panels.rows).map(move |at| {
        let (value, format) = (panels.locate(at % panels.rows, at / panels.rows).0, panels.format);
        // SAFETY: the matrix has this value.
        format.decode(unsafe { std::slice::from_raw_parts(value, format.size()) })
    })
}

/// Computes a grid that is one tile wide, and whose `b` has each column as a panel of `f32`.
///
/// # Safety
/// As for [`Grid::run`].
pub(super) unsafe fn run(isa: Isa, grid: &Grid) {
    isa.dispatch(kernel!(|s, grid: &'a Grid<'a>| {
        for column in 0..grid.columns {
            let term = |rows: Strided| match rows.start.is_null() {
                true => Strided { start: &-0.0, stride: 0 },
                false => rows.at(0, column),
            };
            let (initial, addend, c) = (term(grid.initial), term(grid.addend), grid.c.at(0, column));
            let (is_plain, mut prefetch) = (*grid.activation == Activation::NONE, grid.prefetch);
            for down in 0..grid.tiles[0] {
                // SAFETY: the caller of `run` vouches for the grid.
                unsafe {
                    for (row, &sum) in multiply(s, grid, down, column, &mut prefetch).iter().enumerate() {
                        if row < grid.rows {
                            let at = |rows: Strided| rows.start.add((down * grid.rows + row) * rows.stride);
                            let sum = s.splat(*at(initial) + s.reduce_sum(sum) + *at(addend));
                            let sum = if is_plain { sum } else { grid.activation.of(s, sum) };
                            s.store_partial(at(c).cast_mut(), sum, 1);
                        }
                    }
                }
            }
        }
    }));
}

/// The products of one column with each row of a tile, summed within each lane.
#[inline(always)]
unsafe fn multiply<S: Simd>(
    s: S,
    grid: &Grid,
    down: usize,
    column: usize,
    prefetch: &mut Prefetch,
) -> [S::F32; TILE_ROWS] {
    let mut sums = [s.zero(); TILE_ROWS];
    let mut b = grid.b.start.wrapping_add(column * grid.b.panel_stride).cast::<f32>();
    for run in grid.a {
        let mut rows = *run;
        for (index, row) in rows.iter_mut().enumerate() {
            *row = run[index.min(grid.rows - 1)].wrapping_add(down * grid.a_step);
        }
        in_steps!(S, 1, grid.run_len, |at, count, _N| {
            for _ in 0..S::LANES / UNROLL {
                prefetch.turn(s);
            }
            // SAFETY: the caller vouches for the run and for its weights.
            unsafe {
                let weights = s.load_up_to(b.add(at), count);
                for (sum, row) in sums.iter_mut().zip(rows) {
                    *sum = s.mul_add(s.load_up_to(row.add(at), count), weights, *sum);
                }
            }
        });
        b = b.wrapping_add(grid.run_len);
    }
    sums
}
