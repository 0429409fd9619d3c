//! Shape arithmetic that the symbolic facts make unnecessary.

use crate::prelude::*;

/// How many of a graph's inputs are searched for a size.
const INPUT_LIMIT: usize = 64;

pub(super) fn rules() -> Vec<Rule> {
    use OpKind::*;
    vec![
        Rule::new("constant-reshape", op(Reshape, []), constant_reshape),
        Rule::new("constant-expand", op(Expand, []), constant_expand),
        Rule::new("input-sizes", node_where(|_| true), input_sizes),
        Rule::new("transposed-shape", op(ShapeOf, [op(Transpose, [])]), transposed_shape),
    ]
}

/// The constant target under which a `Reshape` takes the shape `from` to `to`, whatever the symbols turn out to be.
///
/// A -1 is ambiguous when another length is zero, so it is used beside symbols only at `given_wildcard`, the axis
/// where the model has one already.
fn reshape_target(from: &[Dim], to: &[Dim], given_wildcard: Option<usize>) -> Option<Vec<i64>> {
    let entry = |(axis, dim): (usize, &Dim)| match dim.as_i64() {
        Some(length @ 1..) => length,
        _ if from.get(axis).is_some_and(|copied| copied.same_as(dim)) => 0,
        _ => -1,
    };
    let target: Vec<_> = to.iter().enumerate().map(entry).collect();
    let mut wildcards = (0..target.len()).filter(|&axis| target[axis] == -1);
    let is_determined = |open| (0..to.len()).all(|axis| axis == open || Dim::ZERO.is_less_than(&to[axis]));
    match (wildcards.next(), wildcards.next()) {
        (None, _) => Some(target),
        (Some(open), None) if given_wildcard == Some(open) || is_determined(open) => Some(target),
        _ => None,
    }
}

/// The axis at which a node that is a `Reshape` has a -1.
pub(super) fn wildcard_of(reshape: NodeRef<'_>) -> Option<usize> {
    reshape
        .fact(1)
        .filter(|_| reshape.op.kind() == OpKind::Reshape)?
        .contents()?
        .iter()
        .position(|entry| *entry == -1)
}

fn constant_reshape(found: &mut Match<'_, '_>) -> Option<Patch> {
    let x = found.input(0);
    if found.tensor(found.input(1)).is_some() {
        return None;
    }
    let (from, to) = (found.dims(x).unwrap_or_default(), found.dims(found.output())?);
    let Some(target) = reshape_target(from, to, wildcard_of(found.root())) else {
        return found.decline(format_args!("no constant target takes {from:?} to {to:?} for every size"));
    };
    let target = found.ints(&target);
    found.replace(ops::Reshape::default(), [x, Some(target)])
}

/// An axis that an `Expand` leaves as it is can be given as 1.
fn constant_expand(found: &mut Match<'_, '_>) -> Option<Patch> {
    let x = found.input(0);
    if found.tensor(found.input(1)).is_some() {
        return None;
    }
    let (from, to) = (found.dims(x)?, found.dims(found.output())?);
    let is_kept =
        |axis: usize| (axis + from.len()).checked_sub(to.len()).is_some_and(|k| from[k].same_as(&to[axis]));
    let entry = |axis| if is_kept(axis) { Some(1) } else { to[axis].as_i64() };
    let target: Vec<_> = (0..to.len()).map(entry).collect::<Option<_>>()?;
    let target = found.ints(&target);
    found.replace(ops::Expand, [x, Some(target)])
}

/// The axes of length one that `long` has beyond those of `short`, if the shapes differ in nothing else.
fn extra_axes(long: &[Dim], short: &[Dim]) -> Option<Vec<i64>> {
    let mut wanted = short.iter().peekable();
    let extra: Vec<_> =
        (0..long.len()).filter(|&axis| wanted.next_if(|dim| dim.same_as(&long[axis])).is_none()).collect();
    let fits = wanted.peek().is_none() && extra.iter().all(|&axis| long[axis] == 1);
    fits.then(|| extra.into_iter().map(|axis| axis as i64).collect())
}

/// `x` in the shape of the root's result, by at most one node that needs no shape arithmetic.
pub(super) fn reshaped(
    found: &mut Match<'_, '_>,
    x: ValueId,
    given_wildcard: Option<usize>,
) -> Option<ValueId> {
    if found.has_output_shape(x) {
        return Some(x);
    }
    let (from, to) = (found.dims(x)?, found.dims(found.output())?);
    let (op, operand): (Op, _) = None
        .or_else(|| Some((ops::Unsqueeze.into(), extra_axes(to, from)?)))
        .or_else(|| Some((ops::Squeeze.into(), extra_axes(from, to)?)))
        .or_else(|| Some((ops::Reshape::default().into(), reshape_target(from, to, given_wildcard)?)))?;
    let operand = found.ints(&operand);
    found.apply(op, [x, operand])
}

/// Puts these entries of the shape of `x` in place of the root.
fn replace_by_sizes(found: &mut Match<'_, '_>, x: ValueId, axes: Vec<i64>) -> Option<Patch> {
    let indices = Tensor::new(&found.fact(found.output())?.fixed_shape()?, axes).ok()?;
    let (shape, indices) = (found.apply(ops::ShapeOf::default(), [x])?, found.constant(indices));
    found.replace(ops::Gather::default(), [shape, indices])
}

/// Sizes that an input of the graph has are read from that input, in one step.
fn input_sizes(found: &mut Match<'_, '_>) -> Option<Patch> {
    let (graph, root) = (found.graph(), found.root());
    let fact = found.fact(found.output()).filter(|fact| fact.dtype() == Some(DType::I64))?;
    let sizes = fact.contents().filter(|_| root.outputs.len() == 1)?;
    let measures_input =
        |node: NodeRef<'_>| node.op.kind() == OpKind::ShapeOf && found.node(node.input(0)).is_none();
    let selects = root.op.kind() == OpKind::Gather && found.tensor(root.input(1)).is_some();
    if measures_input(root) || (selects && found.node(root.input(0)).is_some_and(measures_input)) {
        return None;
    }
    let axes_of = |input: &sardonyx_ir::Input| {
        let dims = found.dtype(input.value).and(found.dims(input.value))?;
        let axis = |size: &Dim| Some(dims.iter().position(|dim| dim.same_as(size))? as i64);
        Some((input.value, sizes.iter().map(axis).collect::<Option<_>>()?))
    };
    let (input, axes) = graph.inputs().iter().take(INPUT_LIMIT).find_map(axes_of)?;
    replace_by_sizes(found, input, axes)
}

/// Measuring the operand of a `Transpose` instead of its result lets the `Transpose` go.
fn transposed_shape(found: &mut Match<'_, '_>) -> Option<Patch> {
    let transpose = found.node(found.input(0)).filter(|node| found.graph().uses(node.output()).len() == 1)?;
    let (x, sizes) = (transpose.input(0)?, found.fact(found.output())?.contents()?);
    let axis = |size: &Dim| Some(found.dims(x)?.iter().position(|dim| dim.same_as(size))? as i64);
    let axes = sizes.iter().map(axis).collect::<Option<_>>()?;
    replace_by_sizes(found, x, axes)
}
