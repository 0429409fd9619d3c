//! Short ways to add the nodes that rearrange heads.

use std::ops::Range;

use crate::ops::prelude::*;

/// Reshapes `x`. A 0 keeps the length of its axis.
pub fn reshape(graph: &mut Graph, x: ValueId, shape: &[i64]) -> Result<ValueId> {
    let shape = graph.ints(shape);
    graph.apply(Reshape::default(), [x, shape])
}

/// Permutes the axes of `x`.
pub fn transpose(graph: &mut Graph, x: ValueId, perm: &[usize]) -> Result<ValueId> {
    graph.apply(Transpose { perm: Some(perm.iter().map(|&axis| axis as _).collect()) }, [x])
}

/// Gives `x` further axes of length 1.
pub fn unsqueeze(graph: &mut Graph, x: ValueId, axes: &[i64]) -> Result<ValueId> {
    let axes = graph.ints(axes);
    graph.apply(Unsqueeze, [x, axes])
}

/// `x` as another type, or itself.
pub fn cast(graph: &mut Graph, x: ValueId, to: DType) -> Result<ValueId> {
    if graph.dtype(x)? == to { Ok(x) } else { graph.apply(Cast::to(to), [x]) }
}

/// A range of an axis.
pub fn slice(graph: &mut Graph, x: ValueId, axis: i64, range: Range<i64>) -> Result<ValueId> {
    let [start, end, axis] = [range.start, range.end, axis].map(|value| graph.ints(&[value]));
    graph.apply(Slice, [x, start, end, axis])
}

/// A range of the last axis, or all of it.
pub fn columns(graph: &mut Graph, x: ValueId, range: Option<Range<usize>>) -> Result<ValueId> {
    range.map_or(Ok(x), |range| slice(graph, x, -1, range.start as i64..range.end as i64))
}

/// One position of an axis, which is dropped.
pub fn pick(graph: &mut Graph, x: ValueId, axis: i64, index: i64) -> Result<ValueId> {
    let index = graph.constant(Tensor::scalar(index));
    graph.apply(Gather { axis }, [x, index])
}

/// The length of an axis, as a scalar.
pub fn length(graph: &mut Graph, x: ValueId, axis: usize) -> Result<ValueId> {
    if let Some(fixed) = graph.fact(x).dims().and_then(|dims| dims.get(axis)?.as_i64()) {
        return Ok(graph.constant(Tensor::scalar(fixed)));
    }
    let shape = graph.apply(ShapeOf::default(), [x])?;
    pick(graph, shape, 0, axis as i64)
}

/// The vector `0..count`.
pub fn positions(graph: &mut Graph, count: ValueId) -> Result<ValueId> {
    let [zero, one] = [0i64, 1].map(|value| graph.constant(Tensor::scalar(value)));
    graph.apply(crate::ops::Range::default(), [zero, count, one])
}

/// `[batch, positions, count * size]` as `[batch, count, positions, size]`.
pub fn split_heads(graph: &mut Graph, x: ValueId, count: usize) -> Result<ValueId> {
    let size = graph.dims(x)?[2].div_floor(count).as_i64().unwrap_or(-1);
    let x = reshape(graph, x, &[0, 0, count as i64, size])?;
    transpose(graph, x, &[0, 2, 1, 3])
}

/// The inverse of [`split_heads`].
pub fn merge_heads(graph: &mut Graph, x: ValueId) -> Result<ValueId> {
    let dims = graph.dims(x)?;
    let width = (&dims[1] * &dims[3]).as_i64().unwrap_or(-1);
    let x = transpose(graph, x, &[0, 2, 1, 3])?;
    reshape(graph, x, &[0, 0, width])
}
