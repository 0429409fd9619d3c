//! Matrix products in `f32`.
//!
//! For one instruction set, a result has the same bits however it is computed: on any number of threads,
//! alone or among other rows, from packed or plain operands.
//!
//! ```
//! use sardonyx_simd::gemm::{Matrix, Output, PackedMatrix, gemm};
//! use sardonyx_simd::{Caches, Cpu, Isa, ThreadPool};
//!
//! let cpu = Cpu { isa: Isa::best(), pool: ThreadPool::new(1)?, caches: Caches::detect() };
//! let weights = PackedMatrix::pack(&cpu, Matrix::row_major(&[1., 2., 3., 4.], 2, 2).into())?;
//! let mut y = [0.; 2];
//! let output = Output { bias: Some(&[0.5, 0.5]), ..Output::new(&mut y, 2) };
//! gemm(&cpu, Matrix::row_major(&[10., 1.], 1, 2), &weights, output);
//! assert_eq!(y, [13.5, 24.5]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arena;
mod blockwise;
pub(crate) mod dots;
mod format;
mod matrix;
pub(crate) mod microkernel;
mod packed;
pub(crate) mod panels;
pub(crate) mod plan;
pub(crate) mod prefetch;
pub(crate) mod product;
pub(crate) mod sink;
mod store;

pub use arena::OutOfMemory;
pub use blockwise::{BlockwiseMatrix, BlockwiseSource, blockwise_gemm, rounded_gemm};
pub use format::Format;
pub use matrix::{Matrix, MatrixBytes, Output};
pub use packed::PackedMatrix;
use plan::{Plan, Sizes};
use product::{Product, Right};
use sink::Sink;
pub use store::{PackedBytes, Record, Store};

use crate::Cpu;

/// One axis of a batch of products, with the distances between its matrices. A stride of 0 broadcasts.
#[derive(Clone, Copy, Debug)]
pub struct BatchAxis {
    /// The number of positions along the axis.
    pub len: usize,
    /// The values between consecutive left-hand matrices.
    pub a_stride: usize,
    /// The values between consecutive right-hand matrices.
    pub b_stride: usize,
}

/// `output = epilogue(a * b + bias)`.
///
/// # Panics
/// If the sizes do not agree, or `b` was packed for another instruction set.
pub fn gemm(cpu: &Cpu, a: Matrix, b: &PackedMatrix, output: Output) {
    let sizes = sizes(1, a, [b.rows(), b.columns()]);
    let sink = Sink::new(output, sizes.rows, sizes.columns);
    if sizes.rows == 0 || sizes.columns == 0 {
        return;
    }
    let (plan, panels) = (Plan::new(cpu, sizes), b.panels(cpu.isa, 0));
    plan.for_each(cpu, &|block, next| {
        let product =
            Product { isa: cpu.isa, left: &a, right: Right::Packed(panels), sink: &sink, depth: plan.depth };
        let then = next.map(|next| panels.memory(plan.depth.first().b_rows, next.columns.clone()));
        // SAFETY: the plan's blocks partition an output whose sizes were checked.
        unsafe { product.run(block.rows.clone(), block.columns.clone(), then) };
    });
}

/// Like [`gemm`], for each position of `batch` (outermost axis first), with a `b` that is not packed.
///
/// `a` and `b` are the first matrices, over slices that also hold the others. The products follow one another
/// in `output` as the rows of one tall matrix. An empty `batch` is a single product.
///
/// # Panics
/// If the sizes do not agree, or a matrix of the batch lies beyond its slice.
pub fn batched_gemm(cpu: &Cpu, batch: &[BatchAxis], a: Matrix, b: Matrix, output: Output) {
    let count = batch.iter().fold(1, |count: usize, axis| count.saturating_mul(axis.len));
    let sizes = sizes(count, a, [b.layout.rows, b.layout.columns]);
    let sink = Sink::new(output, count.saturating_mul(sizes.rows), sizes.columns);
    if count == 0 || sizes.rows == 0 || sizes.columns == 0 {
        return;
    }
    let plan = Plan::for_plain(cpu, sizes);
    plan.for_each(cpu, &|block, _| {
        let (mut rest, mut a, mut b) = (block.product, a, b);
        for axis in batch.iter().rev() {
            let position = rest % axis.len;
            rest /= axis.len;
            a = a.shifted(position.saturating_mul(axis.a_stride));
            b = b.shifted(position.saturating_mul(axis.b_stride));
        }
        let sink = sink.window(block.product * sizes.rows, 0);
        let product =
            Product { isa: cpu.isa, left: &a, right: Right::Plain(b), sink: &sink, depth: plan.depth };
        // SAFETY: the plan's blocks partition an output whose sizes were checked, as were the operands'.
        unsafe { product.run(block.rows.clone(), block.columns.clone(), None) };
    });
}

fn sizes(count: usize, a: Matrix, [depth, columns]: [usize; 2]) -> Sizes {
    let (rows, run_len) = (a.layout.rows, a.layout.columns);
    assert_eq!(run_len, depth, "cannot multiply {rows}x{run_len} by {depth}x{columns}");
    Sizes { count, rows, columns, runs: 1, run_len }
}
