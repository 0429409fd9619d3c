//! Weights of a few bits with a scale for each block of rows, multiplied by `f32` activations.
//!
//! Many rows share blocks of weights that are expanded to `f32` in the cache. A few rows read the bits directly.

mod kernels;
mod rounded;
mod unpacked;

use std::ops::Range;

pub use rounded::rounded_gemm;

use super::microkernel::panel_width;
use super::panels::{Panels, Piece};
use super::plan::{MIN_TASK_COST, Plan};
use super::product::{Product, Right};
use super::sink::Sink;
use super::{Format, Matrix, MatrixBytes, OutOfMemory, Output, PackedMatrix};
use crate::pool::with_scratch;
use crate::{Cpu, Isa};

/// Up to this many rows, decoding the weights for each costs less than expanding them once.
const FEW_ROWS: usize = 4;

/// A matrix in the layout of `MatMulNBits`. Each weight is `(value - zero point) * scale`.
#[derive(Clone, Copy, Debug)]
pub struct BlockwiseSource<'a> {
    /// For each column, its unsigned values, lowest bits first, padded to whole blocks.
    pub bytes: &'a [u8],
    /// The bits in a value: 2, 4 or 8.
    pub bits: usize,
    /// The rows that share a scale: a power of two, at least 16.
    pub block_len: usize,
    /// The number of rows, which is the depth of the product.
    pub rows: usize,
    /// One row for each block, and the columns of the matrix.
    pub scales: MatrixBytes<'a>,
    /// Shaped like `scales`. Without them, the middle of the range, `2^(bits - 1)`.
    pub zero_points: Option<MatrixBytes<'a>>,
}

/// The right-hand side of [`blockwise_gemm`], laid out for one instruction set.
#[derive(Debug)]
pub struct BlockwiseMatrix {
    shape: [usize; 2],
    bits: usize,
    block_len: usize,
    /// Each value is 32 bits from consecutive rows. Like the others, it is padded to whole panels.
    words: PackedMatrix,
    scales: PackedMatrix,
    zero_points: Option<PackedMatrix>,
}

impl BlockwiseMatrix {
    /// Packs, on all threads, the matrix whose columns are those of all `sources`, in order.
    ///
    /// # Panics
    /// If there is no source, the fields of one do not agree, or they differ in more than their columns.
    pub fn pack(cpu: &Cpu, sources: &[BlockwiseSource]) -> Result<Self, OutOfMemory> {
        let kind = |s: &BlockwiseSource| (s.bits, s.block_len, s.rows, s.zero_points.is_some());
        let (bits, block_len, rows, is_asymmetric) = kind(&sources[0]);
        assert!(matches!(bits, 2 | 4 | 8), "values have 2, 4 or 8 bits, got {bits}");
        assert!(
            block_len.is_power_of_two() && block_len >= 16,
            "{block_len} is not a power of two from 16 on"
        );
        let blocks = rows.div_ceil(block_len);
        let word_rows = blocks * (block_len * bits / 32);
        let (mut columns, mut words, mut scales, mut zero_points) = (0, Vec::new(), Vec::new(), Vec::new());
        for source in sources {
            assert_eq!(kind(source), kind(&sources[0]), "matrices side by side differ in more than columns");
            let width = source.scales.layout.columns;
            let piece = |source| Piece { first_column: columns, ..Piece::whole(source) };
            for matrix in source.zero_points.iter().chain([&source.scales]) {
                let shape = [matrix.layout.rows, matrix.layout.columns];
                assert_eq!(shape, [blocks, width], "scales and zero points need a row for each block");
            }
            words.push(piece(
                MatrixBytes::row_major(source.bytes, Format::F32, width, word_rows).transposed(),
            ));
            scales.push(piece(source.scales));
            zero_points.extend(source.zero_points.map(piece));
            columns += width;
        }
        let padded = columns.next_multiple_of(panel_width(cpu.isa));
        let per_block = |pieces| PackedMatrix::from_pieces(cpu, 1, [blocks, padded], pieces);
        Ok(Self {
            shape: [rows, columns],
            bits,
            block_len,
            words: PackedMatrix::from_words(cpu, 1, [word_rows, padded], &words)?,
            scales: per_block(&scales)?,
            zero_points: is_asymmetric.then(|| per_block(&zero_points)).transpose()?,
        })
    }

    /// The number of rows, which is the depth of the product.
    pub fn rows(&self) -> usize {
        self.shape[0]
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.shape[1]
    }

    /// The memory held.
    pub fn bytes(&self) -> usize {
        self.words.bytes() + self.scales.bytes() + self.zero_points.as_ref().map_or(0, PackedMatrix::bytes)
    }

    fn parts(&self, isa: Isa) -> Blockwise<'_> {
        Blockwise {
            bits: self.bits,
            block_len: self.block_len,
            words: self.words.panels(isa, 0),
            scales: self.scales.panels(isa, 0),
            zero_points: self.zero_points.as_ref().map(|zero_points| zero_points.panels(isa, 0)),
        }
    }
}

/// A [`BlockwiseMatrix`] as the kernels read it.
pub(crate) struct Blockwise<'a> {
    bits: usize,
    block_len: usize,
    words: Panels<'a>,
    scales: Panels<'a>,
    zero_points: Option<Panels<'a>>,
}

impl Blockwise<'_> {
    /// The memory of a block, as [`Panels::memory`] gives it.
    pub(crate) fn memory(&self, rows: Range<usize>, columns: Range<usize>) -> Range<*const u8> {
        self.words.memory(rows.start * self.bits / 32..rows.end * self.bits / 32, columns)
    }
}

/// `output = epilogue(a * b + bias)`. Its rounding depends on the number of rows, but not of threads.
///
/// # Panics
/// If the sizes do not agree, or `b` was packed for another instruction set.
pub fn blockwise_gemm(cpu: &Cpu, a: Matrix, b: &BlockwiseMatrix, output: Output) {
    let sizes = super::sizes(1, a, b.shape);
    let (sink, b) = (&Sink::new(output, sizes.rows, sizes.columns), &b.parts(cpu.isa));
    if sizes.rows == 0 || sizes.columns == 0 {
        return;
    }
    if sizes.rows > FEW_ROWS {
        let plan = Plan::new(cpu, sizes);
        return plan.for_each(cpu, &|block, next| {
            let product =
                Product { isa: cpu.isa, left: &a, right: Right::Blockwise(b), sink, depth: plan.depth };
            let then = next.map(|next| b.memory(plan.depth.first().b_rows, next.columns.clone()));
            // SAFETY: the plan's blocks partition an output whose sizes were checked.
            unsafe { product.run(block.rows.clone(), block.columns.clone(), then) };
        });
    }
    let width = kernels::VECTORS * cpu.isa.lanes();
    let (strips, row_len) = (sizes.columns.div_ceil(width), b.prepared_len());
    let cost = (sizes.rows + 1) * row_len * strips * kernels::VECTORS;
    let tasks = (cost / MIN_TASK_COST).clamp(1, strips.min(cpu.pool.threads()));
    cpu.pool.run(tasks, &|task| {
        with_scratch(sizes.rows * row_len, |prepared: &mut [f32]| {
            for row in 0..sizes.rows {
                b.prepare(cpu.isa, a, row, &mut prepared[row * row_len..][..row_len]);
            }
            let columns = super::plan::share_in_units(sizes.columns, width, tasks, task);
            // SAFETY: the tasks partition an output whose sizes were checked.
            unsafe { b.multiply(cpu.isa, prepared, sizes.rows, columns, sink) };
        });
    });
}
