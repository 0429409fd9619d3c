//! Winograd convolution, which trades most multiplications of a small filter for additions.
//!
//! A task transforms some tiles of the input, multiplies each of their points by that point's weights, and
//! transforms the products back, all within the cache. The weights stream past.

mod points;
mod scheme;
mod tiles;

use std::ops::Range;

use points::filter_weight;
pub(super) use scheme::Scheme;
use tiles::{Axis, Tiles};

use super::Checked;
use crate::Cpu;
use crate::gemm::microkernel::{TILE_ROWS, panel_width};
use crate::gemm::panels::{Panels, Piece};
use crate::gemm::plan::{DepthBlocks, MIN_TASK_COST, block_panels, share, share_in_units};
use crate::gemm::prefetch::CACHE_LINE;
use crate::gemm::product::{Product, Right};
use crate::gemm::sink::Sink;
use crate::gemm::{Format, Matrix, MatrixBytes, OutOfMemory, Output, PackedMatrix};
use crate::pool::with_scratch;

/// The fewest tiles that repay one pass over the weights.
const MIN_BLOCK_TILES: usize = 4 * TILE_ROWS;

#[derive(Debug)]
pub(super) struct Winograd {
    scheme: Scheme,
    /// For each point, a matrix of input by output channels.
    weights: PackedMatrix,
}

impl Winograd {
    /// `filters` has a column for each output channel, which runs through the taps for each input channel.
    pub(super) fn new(cpu: &Cpu, scheme: Scheme, filters: MatrixBytes) -> Result<Self, OutOfMemory> {
        let shape = [filters.layout.rows / (scheme.taps(0) * scheme.taps(1)), filters.layout.columns];
        let (size, pack) = ((scheme.point_count(), shape), || Self::transform(cpu, scheme, filters));
        let weights = PackedMatrix::stored(cpu.isa, &[Format::F32], size, &[Piece::whole(filters)], &pack)?;
        Ok(Self { scheme, weights })
    }

    fn transform(cpu: &Cpu, scheme: Scheme, filters: MatrixBytes) -> Result<PackedMatrix, OutOfMemory> {
        let (isa, [down, across]) = (cpu.isa, scheme.points);
        let (points, [height, width]) = (scheme.point_count(), [scheme.taps(0), scheme.taps(1)]);
        let taps = height * width;
        let mix = |at: usize| {
            let (point, tap) = (at / taps, at % taps);
            filter_weight(down, point / across, height, tap / width)
                * filter_weight(across, point % across, width, tap % width)
        };
        let mix: Vec<f32> = (0..points * taps).map(|at| mix(at) as f32).collect();

        // The transform of a panel is itself a product: points by taps, times taps by the values of a panel.
        let (inputs, outputs) = (filters.layout.rows / taps, filters.layout.columns);
        let mut weights = PackedMatrix::zeroed(isa, Format::F32, points, [inputs, outputs])?;
        let (values, panel) = (weights.values_mut(), panel_width(isa));
        let point_len = values.len() / points;
        let sink = Sink::new(Output::new(values, point_len), points, point_len);
        cpu.pool.run(outputs.div_ceil(panel), &|index| {
            let (first, columns) = (index * panel, panel.min(outputs - index * panel));
            let layout = Panels::layout(isa, Format::F32, taps * inputs, columns);
            with_scratch(layout.len(), |staged: &mut [f32]| {
                let piece = Piece { taps, ..Piece::whole(filters.columns(first, columns)) };
                // SAFETY: the piece has the shape of the layout, whose memory is borrowed mutably.
                unsafe {
                    piece.pack(
                        isa,
                        0..taps * inputs,
                        0..columns,
                        layout.placed_at(staged.as_mut_ptr().cast()),
                    )
                };
                let len = staged.len() / taps;
                let product = Product {
                    isa,
                    left: &Matrix::row_major(&mix, points, taps),
                    right: Right::Plain(Matrix::row_major(staged, taps, len)),
                    sink: &sink.window(0, first * inputs),
                    depth: DepthBlocks::new(1, taps, taps),
                };
                // SAFETY: in each point's matrix, this is the place of this task's panel.
                unsafe { product.run(0..points, 0..len, None) };
            });
        });
        Ok(weights)
    }

    /// # Safety
    /// The operands were checked against the geometry that the scheme was chosen for.
    pub(super) unsafe fn run(&self, cpu: &Cpu, operands: &Checked) {
        let Checked { batch, windows: [_, height, width], input, ref sink } = *operands;
        let (isa, scheme, inputs, outputs) =
            (cpu.isa, self.scheme, self.weights.rows(), self.weights.columns());
        let axes = &[Axis::new(height, scheme.outputs[0]), Axis::new(width, scheme.outputs[1])];
        let tiles = batch * axes[0].tiles * axes[1].tiles;
        let (panel, points) = (panel_width(isa), scheme.point_count());
        // The last block of columns takes a partial panel along, so that none is narrower than a vector.
        let panels = (outputs / panel).max(1);
        let [tile_blocks, column_blocks] = self.blocks(cpu, tiles, panels);
        cpu.pool.run(tile_blocks * column_blocks, &|task| {
            let range = share_in_units(tiles, TILE_ROWS, tile_blocks, task / column_blocks);
            let Range { start, end } = share(panels, column_blocks, task % column_blocks);
            let columns = start * panel..if end == panels { outputs } else { end * panel };
            let row_stride = inputs.max(columns.len()).next_multiple_of(isa.lanes());
            // An odd number of cache lines keeps the points in different sets of the cache.
            let line = CACHE_LINE / size_of::<f32>();
            let point_stride = ((range.len() * row_stride).div_ceil(line) | 1) * line;
            with_scratch((points + 1) * point_stride, |buffer: &mut [f32]| {
                let at = |buffer: &mut [f32]| Tiles {
                    scheme,
                    axes,
                    range: range.clone(),
                    points: buffer.as_mut_ptr(),
                    point_stride,
                    row_stride,
                };
                // SAFETY: the tasks partition the checked output, and the buffer was sized for this one.
                unsafe {
                    at(&mut buffer[point_stride..]).gather(isa, input, inputs);
                    self.multiply(cpu, buffer, [range.len(), row_stride], columns.clone());
                    at(buffer).scatter(isa, &sink.window(0, columns.start), columns.len());
                }
            });
        });
    }

    /// Into how many blocks to cut the tiles and the panels.
    fn blocks(&self, cpu: &Cpu, tiles: usize, panels: usize) -> [usize; 2] {
        let (points, inputs, outputs) =
            (self.scheme.point_count(), self.weights.rows(), self.weights.columns());
        let fitting = cpu.caches.l2 / 2 / (points * inputs.max(outputs) * size_of::<f32>());
        let (most, blocks) = ((tiles / MIN_BLOCK_TILES).max(1), tiles.div_ceil(fitting.max(1)));
        let cost = tiles.saturating_mul(points * inputs * outputs / cpu.isa.lanes());
        let threads = cpu.pool.free_threads().min(cost / MIN_TASK_COST).max(1);
        // Blocks of columns each transform the same input, so they are the last resort.
        match blocks.min(most).next_multiple_of(threads) {
            even if even <= most || most >= 4 * threads => [even.min(most), 1],
            _ if most >= threads => [most - most % threads, 1],
            _ => [most, threads.div_ceil(most).min(panels)],
        }
    }

    /// Multiplies the matrix of each point. Those start one place into `buffer`, and each product takes the
    /// place before, which is still in the cache.
    ///
    /// # Safety
    /// `columns` start at a panel of the weights and end at one or at their end.
    unsafe fn multiply(
        &self,
        cpu: &Cpu,
        buffer: &mut [f32],
        [rows, stride]: [usize; 2],
        columns: Range<usize>,
    ) {
        let (isa, points, inputs) = (cpu.isa, self.scheme.point_count(), self.weights.rows());
        let point_stride = buffer.len() / (points + 1);
        let part = |point| self.weights.panels(isa, point % points).from(columns.start);
        let depth = DepthBlocks::new(1, inputs, inputs);
        let width = block_panels(cpu, inputs) * panel_width(isa);
        let block = |first: usize| first..columns.len().min(first + width);
        for point in 0..points {
            let (products, values) = buffer[point * point_stride..].split_at_mut(point_stride);
            let left = &Matrix::strided(values, [rows, inputs], [stride, 1]);
            let sink = &Sink::new(Output::new(products, stride), rows, columns.len());
            let product = Product { isa, left, right: Right::Packed(part(point)), sink, depth };
            for first in (0..columns.len()).step_by(width) {
                let (next_point, next) =
                    if first + width < columns.len() { (point, first + width) } else { (point + 1, 0) };
                let then = part(next_point).memory(0..inputs, block(next));
                // SAFETY: the sink and the left side were checked above, and the caller vouches for the columns.
                unsafe { product.run(0..rows, block(first), Some(then)) };
            }
        }
    }
}
