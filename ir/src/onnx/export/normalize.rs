//! Normalizations written out, for opsets that came before them. Back ends have kernels for these.

use super::formulas::with_number;
use crate::ops::{Add, Div, Mul, Reciprocal, ReduceMean, Reshape, ShapeOf, Sqrt, Sub, resolve_axis};
use crate::ops::{GroupNormalization, LayerNormalization, RMSNormalization};
use crate::{DType, Graph, Node, Result, ValueId};

pub(super) fn layer(graph: &mut Graph, node: &Node, op: &LayerNormalization) -> Result<Vec<ValueId>> {
    let x = widened(graph, node.required(0)?, op.stash_type)?;
    let axes = axes_from(graph, x, op.axis)?;
    let (centred, mean) = centre(graph, x, axes)?;
    let (unit, deviation) = scale_to_unit(graph, centred, axes, op.epsilon)?;
    let inverse = graph.apply(Reciprocal, [deviation])?;
    let y = affine(graph, unit, node.required(1)?, node.input(2))?;
    Ok(vec![y, graph.cast(mean, op.stash_type)?, graph.cast(inverse, op.stash_type)?])
}

pub(super) fn root_mean_square(graph: &mut Graph, node: &Node, op: &RMSNormalization) -> Result<ValueId> {
    let x = widened(graph, node.required(0)?, op.stash_type)?;
    let axes = axes_from(graph, x, op.axis)?;
    let (unit, _) = scale_to_unit(graph, x, axes, op.epsilon)?;
    affine(graph, unit, node.required(1)?, None)
}

pub(super) fn group(graph: &mut Graph, node: &Node, op: &GroupNormalization) -> Result<ValueId> {
    let reshape = |graph: &mut Graph, x, shape: &[i64]| {
        let shape = graph.ints(shape);
        graph.apply(Reshape::default(), [x, shape])
    };
    let x = widened(graph, node.required(0)?, op.stash_type)?;
    let (grouped, axes) = (reshape(graph, x, &[0, op.num_groups as i64, -1])?, graph.ints(&[2]));
    let (centred, _) = centre(graph, grouped, axes)?;
    let (unit, _) = scale_to_unit(graph, centred, axes, op.epsilon)?;
    let shape = graph.apply(ShapeOf::default(), [x])?;
    let unit = graph.apply(Reshape::default(), [unit, shape])?;
    let per_channel: Vec<i64> =
        (1..graph.dims(x)?.len()).map(|axis| if axis == 1 { -1 } else { 1 }).collect();
    let (scale, bias) =
        (reshape(graph, node.required(1)?, &per_channel)?, reshape(graph, node.required(2)?, &per_channel)?);
    affine(graph, unit, scale, Some(bias))
}

/// The operand in the type in which statistics are taken, which is never narrower than its own.
fn widened(graph: &mut Graph, x: ValueId, stash_type: DType) -> Result<ValueId> {
    if stash_type.bits() > graph.dtype(x)?.bits() { graph.cast(x, stash_type) } else { Ok(x) }
}

fn axes_from(graph: &mut Graph, x: ValueId, axis: i64) -> Result<ValueId> {
    let count = if axis < 0 {
        axis.unsigned_abs().min(crate::CONTENTS_LIMIT as u64) as usize
    } else {
        let rank = graph.dims(x)?.len();
        rank - resolve_axis(axis, rank)?
    };
    Ok(graph.ints(&(-(count as i64)..0).collect::<Vec<_>>()))
}

/// The operand less its mean, and that mean.
fn centre(graph: &mut Graph, x: ValueId, axes: ValueId) -> Result<(ValueId, ValueId)> {
    let mean = graph.apply(ReduceMean::default(), [x, axes])?;
    Ok((graph.apply(Sub, [x, mean])?, mean))
}

/// The operand over its root mean square, and that divisor.
fn scale_to_unit(graph: &mut Graph, x: ValueId, axes: ValueId, epsilon: f32) -> Result<(ValueId, ValueId)> {
    let square = graph.apply(Mul, [x, x])?;
    let mean = graph.apply(ReduceMean::default(), [square, axes])?;
    let positive = with_number(graph, Add, mean, epsilon.into())?;
    let root = graph.apply(Sqrt, [positive])?;
    Ok((graph.apply(Div, [x, root])?, root))
}

fn affine(graph: &mut Graph, unit: ValueId, scale: ValueId, bias: Option<ValueId>) -> Result<ValueId> {
    let unit = graph.cast(unit, graph.dtype(scale)?)?;
    let scaled = graph.apply(Mul, [unit, scale])?;
    bias.map_or(Ok(scaled), |bias| graph.apply(Add, [scaled, bias]))
}
