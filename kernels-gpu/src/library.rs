//! What can be asked of a vendor's library.
#![allow(unsafe_code)]

use sardonyx_ir::{DType, Result};

use crate::{Address, Handle};

/// A computation without bias or epilogue, whose operands and result have one float type. Sums are kept in `f32`.
#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    /// Its operands are `a`, `b` and the result.
    Product(Product),
    /// Its operands are the image, the filters and the result.
    Convolution(Convolution),
}

/// A batch of matrix products, to a dense row-major result.
#[derive(Clone, Debug, PartialEq)]
pub struct Product {
    /// The element type.
    pub dtype: DType,
    /// How many products there are.
    pub batch: usize,
    /// The rows of the result, its columns, and the terms of each sum.
    pub mnk: [usize; 3],
    /// The left operand, `m` by `k`.
    pub a: Matrix,
    /// The right operand, `k` by `n`.
    pub b: Matrix,
    /// Whether `f32` may be rounded to TF32.
    pub fast_math: bool,
}

/// How an operand of a [`Product`] lies in memory, in elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matrix {
    /// Whether it is column-major.
    pub is_transposed: bool,
    /// The distance between rows or, if it is transposed, between columns.
    pub stride: usize,
    /// The distance between the matrices of the batch, which may be zero.
    pub batch_stride: usize,
}

/// A cross-correlation in two dimensions with the channels last.
#[derive(Clone, Debug, PartialEq)]
pub struct Convolution {
    /// The element type.
    pub dtype: DType,
    /// `[batch, height, width, channels]`.
    pub image: [usize; 4],
    /// `[filters, height, width, channels of a group]`.
    pub filters: [usize; 4],
    /// `[batch, height, width, filters]`.
    pub result: [usize; 4],
    /// The padding on both sides of each axis.
    pub pads: [usize; 2],
    /// The steps of the window.
    pub strides: [usize; 2],
    /// The steps within the window.
    pub dilations: [usize; 2],
    /// The number of groups.
    pub groups: usize,
    /// Whether `f32` may be rounded to TF32.
    pub fast_math: bool,
}

/// Work that someone else's code adds to a stream.
pub trait Routine: Send + Sync {
    /// The scratch memory that it needs.
    fn workspace_bytes(&self) -> usize {
        0
    }

    /// Whether its work may be captured once and replayed.
    fn is_capturable(&self) -> bool {
        true
    }

    /// Enqueues the work. The addresses are those of the operands and then of the workspace, aligned to 256.
    ///
    /// # Safety
    /// As for the methods of [`Device`](crate::Device).
    unsafe fn enqueue(&self, stream: Handle, addresses: &[Address]) -> Result<()>;
}
