//! How an operator is a batch of matrix products.

use crate::Problem;
use crate::prelude::*;

/// The products of one node at one set of shapes.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub(super) products: usize,
    pub(super) rows: usize,
    pub(super) columns: usize,
    /// The length of each sum.
    pub(super) chunks: usize,
    /// Whether the results lie beside each other, as those of groups do, and not below.
    pub(super) are_beside: bool,
}

impl Sizes {
    pub(super) fn result_columns(&self) -> usize {
        self.columns * if self.are_beside { self.products } else { 1 }
    }

    pub(super) fn result_length(&self) -> usize {
        self.products * self.rows * self.columns
    }
}

/// The fields of a loader's struct.
pub(super) trait Loader: Argument {
    /// Its terms, as a vendor's library takes them.
    fn operand(&self) -> &Operand;
}

/// `Matrices`, whose strides count chunks.
pub(super) struct Matrices {
    pub(super) start: Operand,
    pub(super) order: Option<Operand>,
    pub(super) stride: usize,
    pub(super) row_stride: usize,
}

impl Matrices {
    /// One after the other, each of so many rows.
    pub(super) fn dense(start: Operand, rows: usize, chunks: usize) -> Self {
        Self { start, order: None, stride: rows * chunks, row_stride: chunks }
    }
}

impl Argument for Matrices {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(&self.start).push(&self.order).push(&self.stride).push(&self.row_stride);
    }
}

impl Loader for Matrices {
    fn operand(&self) -> &Operand {
        &self.start
    }
}

/// One node's factors.
pub(super) trait Form: Send + Sync + 'static {
    /// Defines the loaders `LEFT` and `RIGHT`. `Matrices` is declared.
    fn declare(&self, source: Source) -> Source;

    /// The rows of each product, counting a length that is not yet known as one.
    fn fewest_rows(&self, node: NodeRef<'_>) -> usize;

    fn sizes(&self, call: &Call<'_>) -> Result<Sizes>;

    /// The left factor and the right one.
    fn factors(&self, call: &mut Call<'_>) -> Result<[Box<dyn Loader>; 2]>;

    /// Makes the node's output of the results.
    fn conclude(&self, call: &mut Call<'_>, results: &Operand) -> Result<()> {
        call.view(0, results)
    }

    /// Whether it may be a problem for the libraries of products, and for those of convolutions.
    fn suits_libraries(&self) -> [bool; 2] {
        [false; 2]
    }

    /// What to ask of such a library, if these shapes can be put to it.
    fn problem(&self, _call: &Call<'_>, _is_convolution: bool, _fast_math: bool) -> Option<Problem> {
        None
    }
}

/// The product of those lengths that are known.
pub(super) fn least_count(dims: &[sardonyx_ir::Dim]) -> usize {
    dims.iter().filter_map(sardonyx_ir::Dim::as_usize).fold(1, usize::saturating_mul)
}
