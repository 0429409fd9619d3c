//! Matrix products, convolution and attention.
//!
//! All products are one [family](gemm) of kernels. A [`Form`](form::Form) says how an operator's operands are its two
//! factors, an [`Epilogue`](epilogue::Epilogue) what becomes of the sums, and the candidates differ in the core between.

/// The text of a file of `kernels`.
macro_rules! header {
    ($path:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $path))
    };
}

mod attention;
mod blockwise;
mod convolution;
mod depthwise;
mod epilogue;
mod form;
mod gemm;
mod integer;
mod layout;
mod matmul;
mod terms;
mod vendor;
mod window;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    attention::register(table);
    blockwise::register(table);
    convolution::register(table);
    integer::register(table);
    matmul::register(table);
}

/// Whether the first operand has one of the float types that the kernels multiply.
fn takes_floats(node: NodeRef<'_>) -> bool {
    node.dtype(0).is_some_and(|dtype| dtype == DType::F32 || dtype.is_half())
}

/// The length of an operand's axis, counted from the end, if it is known before the model runs.
fn known_length(node: NodeRef<'_>, input: usize, from_end: usize) -> Option<usize> {
    node.fact(input)?.dims()?.iter().nth_back(from_end)?.as_usize()
}
