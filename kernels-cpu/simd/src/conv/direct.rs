//! Convolution as one product for each group.

use std::array;
use std::ops::Range;

use super::filters::{Geometry, indices};
use super::patches::Patches;
use super::{Checked, MAX_AXES};
use crate::gemm::panels::Piece;
use crate::gemm::plan::{DepthBlocks, MAX_DEPTH, Plan, Sizes};
use crate::gemm::product::{Left, Product, Right};
use crate::gemm::{Matrix, OutOfMemory, PackedMatrix, dots};
use crate::{Cpu, Window};

/// With fewer channels than this, taps that lie side by side are read as one run.
const SHORT_RUN: usize = 48;

#[derive(Debug)]
pub(super) struct Direct {
    geometry: Geometry,
    weights: PackedMatrix,
    /// The same by columns, if a group has so few filters that dot products suit them.
    columns: Vec<f32>,
    /// How far each run starts from the corner of its window, along each axis.
    runs: Vec<[usize; MAX_AXES]>,
    run_pixels: usize,
}

impl Direct {
    /// `pieces` make up one matrix for each group, whose rows run through the channels for each tap.
    pub(super) fn new(cpu: &Cpu, geometry: Geometry, pieces: &[Piece]) -> Result<Self, OutOfMemory> {
        let Geometry { groups, channels: [inputs, outputs], mut kernel, dilations, .. } = geometry;
        let weights = PackedMatrix::from_pieces(cpu, groups, [geometry.taps() * inputs, outputs], pieces)?;
        let joined = groups == 1 && dilations[2] == 1 && inputs < SHORT_RUN;
        let run_pixels = if joined { std::mem::replace(&mut kernel[2], 1) } else { 1 };
        let mut runs = Vec::new();
        if weights.bytes() > 0 {
            runs.extend(
                indices(kernel).map(|tap| array::from_fn(|axis| tap[axis].wrapping_mul(dilations[axis]))),
            );
        }
        let mut columns = Vec::new();
        if dots::suit(cpu.isa, outputs, run_pixels * inputs) {
            columns.extend((0..groups).flat_map(|group| dots::by_columns(weights.panels(cpu.isa, group))));
        }
        Ok(Self { geometry, weights, columns, runs, run_pixels })
    }

    /// Computes the output pixels numbered `pixels`.
    ///
    /// # Safety
    /// The input has the size that the windows give, and the sink has a row for each of their output pixels,
    /// which include `pixels`. Both have the channels of the geometry. No other thread uses these rows.
    pub(super) unsafe fn run(&self, cpu: &Cpu, operands: &Checked, pixels: Range<usize>) {
        if pixels.is_empty() {
            return;
        }
        let Checked { windows, input, ref sink, .. } = *operands;
        let Geometry { groups, channels: [inputs, outputs], .. } = self.geometry;
        let (runs, run_len) = (self.runs.len(), self.run_pixels * inputs);
        let is_pointwise = inputs > 0 && windows.iter().all(Window::is_identity);
        let plan =
            Plan::new(cpu, Sizes { count: groups, rows: pixels.len(), columns: outputs, runs, run_len });
        plan.for_each(cpu, &|block, next| {
            let (input, pixel_stride) = (input.get(block.product * inputs..).unwrap_or(&[]), groups * inputs);
            let left: &dyn Left = if is_pointwise {
                &Matrix::strided(input, [pixels.end, inputs], [pixel_stride, 1])
            } else {
                &Patches { input, windows, pixel_stride, runs: &self.runs, run_pixels: self.run_pixels }
            };
            let (right, depth) = if self.columns.is_empty() {
                (Right::Packed(self.weights.panels(cpu.isa, block.product)), plan.depth)
            } else {
                let depth = self.weights.rows();
                let values = &self.columns[block.product * outputs * depth..];
                // The rounding of dot products depends on the blocks, so the plan has no say in them.
                (Right::Columns { values, depth }, DepthBlocks::new(runs, run_len, MAX_DEPTH))
            };
            let sink = &sink.window(0, block.product * outputs);
            let then = next.map(|next| {
                self.weights
                    .panels(cpu.isa, next.product)
                    .memory(plan.depth.first().b_rows, next.columns.clone())
            });
            let product = Product { isa: cpu.isa, left, right, sink, depth };
            let rows = pixels.start + block.rows.start..pixels.start + block.rows.end;
            // SAFETY: the plan's blocks partition the output, and the caller vouches for the sizes.
            unsafe { product.run(rows, block.columns.clone(), then) };
        });
    }
}
