//! Element types, as kernels name them and as entries test them.

use sardonyx_ir::Fact;

use crate::formula::{MATHS, MINIFLOATS, minifloat_type};
use crate::prelude::*;

/// The type in memory. An integer of less than a byte takes a whole one.
pub(super) fn stored(dtype: DType) -> Result<&'static str> {
    let name = match dtype {
        DType::I4 | DType::I2 => Some("i8"),
        DType::U4 | DType::U2 => Some("u8"),
        _ => c_type(dtype).or(minifloat_type(dtype)),
    };
    name.ok_or_else(|| error!(Internal, "GPU kernels cannot compute with {dtype}"))
}

/// The type that is computed with.
pub(super) fn widened(dtype: DType) -> DType {
    if dtype.is_float() && dtype.size() < 4 { DType::F32 } else { dtype }
}

/// The unsigned type of the same width, for kernels that only choose among elements.
pub(super) fn opaque(dtype: DType) -> Result<DType> {
    let same_width =
        [DType::U8, DType::U16, DType::U32, DType::U64].into_iter().find(|to| to.size() == dtype.size());
    same_width.ok_or_else(|| error!(Internal, "no integer is as wide as {dtype}"))
}

/// Adds the headers for arithmetic with these types.
pub(super) fn with_arithmetic(source: Source, mut types: impl Iterator<Item = DType>) -> Source {
    let source = source.text(MATHS).text(super::kernel!("numbers.h"));
    if types.any(|dtype| minifloat_type(dtype).is_some()) { source.text(MINIFLOATS) } else { source }
}

/// The facts of a node's inputs and outputs.
pub(super) fn facts(node: NodeRef<'_>) -> impl Iterator<Item = &Fact> {
    let values = node.get().inputs.iter().flatten().chain(&node.get().outputs);
    values.map(move |&value| node.graph().fact(value))
}

/// Whether kernels can compute with all of a node's values.
pub(super) fn has_known_types(node: NodeRef<'_>) -> bool {
    facts(node).all(|fact| fact.dtype().is_some_and(|dtype| stored(dtype).is_ok()))
}

/// Whether all of a node's values are floats of at least 16 bits.
pub(super) fn has_real_types(node: NodeRef<'_>) -> bool {
    facts(node).all(|fact| fact.dtype().is_some_and(is_real))
}

pub(super) fn is_real(dtype: DType) -> bool {
    dtype.is_float() && dtype.size() > 1
}

/// Whether an input is left out or holds indices of a usual type.
pub(super) fn holds_indices(node: NodeRef<'_>, input: usize) -> bool {
    matches!(node.dtype(input), None | Some(DType::I32 | DType::I64))
}

pub(super) fn rank(node: NodeRef<'_>, input: usize) -> Option<usize> {
    node.fact(input)?.rank()
}
