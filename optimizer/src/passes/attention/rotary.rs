//! Rotary position embedding.

use sardonyx_ir::ops::{self, RotaryEmbedding, heads, resolve_axis};

use super::layout::{Allowed, Source, part_of};
use super::scaling;
use crate::prelude::*;

/// How far back a table of angles is followed.
const DEPTH: usize = 12;

/// Whether the second half of the last axis certainly repeats the first.
fn has_equal_halves(graph: &Graph, table: ValueId) -> Option<bool> {
    let (mut value, mut axis) = (table, graph.fact(table).rank()?.checked_sub(1)?);
    let length = graph.fact(table).dims()?[axis].as_usize()?;
    for _ in 0..DEPTH {
        let dims = graph.fact(value).dims()?;
        if let Some(tensor) = graph.fact(value).constant() {
            let run = tensor.shape()[axis..].iter().product::<usize>() * tensor.dtype().size();
            let repeats = |row: &[u8]| row[..run / 2] == row[run / 2..];
            return Some(tensor.as_bytes().ok()?.chunks_exact(run.max(1)).all(repeats));
        }
        let node = graph.producer(value)?;
        value = scaling(node).map(|(x, _)| x).or(node.input(0))?;
        let (input_dims, is_last) = (graph.fact(value).dims()?, axis + 1 == dims.len());
        axis = match &node.op {
            Op::Concat(concat) => {
                let is_doubled = node.operands() == [Some(value), Some(value)];
                return Some(is_doubled && resolve_axis(concat.axis, dims.len()).ok()? == axis);
            }
            Op::Cos(_) | Op::Sin(_) | Op::Cast(_) => axis,
            Op::Mul(_) | Op::Div(_) => scaling(node).map(|_| axis)?,
            Op::Transpose(transpose) => resolve_axis(transpose.perm.as_ref()?[axis], dims.len()).ok()?,
            Op::Gather(gather) if is_last && gather.axis == 0 && input_dims.len() > 1 => input_dims.len() - 1,
            Op::Slice(_)
                if node
                    .input(4)
                    .is_none_or(|_| node.constant(4).is_some_and(|steps| steps.to_i64().ok() == Some(1))) =>
            {
                axis
            }
            Op::Reshape(_) | Op::Squeeze(_) | Op::Unsqueeze(_) | Op::Expand(_) if is_last => {
                input_dims.len().checked_sub(1)?
            }
            _ => return None,
        };
        (input_dims[axis].as_usize()? == length).then_some(())?;
    }
    None
}

/// The tensor of rank 4 whose last axis is `low` and then `high`, and the length of each.
fn halves_of(found: &Match<'_, '_>, [low, high]: [Pattern; 2]) -> Option<(ValueId, usize)> {
    let (x, 3, 0) = part_of(found.graph(), found[low])? else { return None };
    let [_, _, _, size] = found.dims(x)? else { return None };
    let half = size.as_usize().filter(|size| size % 2 == 0)? / 2;
    let is_half = |part| found.dims(part).is_some_and(|dims| dims.len() == 4 && dims[3] == half as i64);
    (part_of(found.graph(), found[high])? == (x, 3, half) && is_half(low) && is_half(high))
        .then_some((x, half))
}

fn joins_last_axis(found: &Match<'_, '_>, concat: Pattern) -> Option<()> {
    (matches!(found.op::<ops::Concat>(concat)?.axis, 3 | -1) && found.node(concat)?.inputs.len() == 2)
        .then_some(())
}

/// Replaces the root by a rotation of `x` by the first `half` columns of the tables, which are `width` wide.
fn rotate(
    found: &mut Match<'_, '_>,
    x: ValueId,
    tables: [ValueId; 2],
    half: usize,
    width: usize,
) -> Option<Patch> {
    found.require_unshared()?;
    let (dims, given) = (found.dims(x)?, found.dims(tables[0])?);
    let fits = found.has_output_shape(x) && found.dims(tables[1])? == given && *given.last()? == width as i64;
    found.require(fits, "the angles do not have the shape of a head")?;
    let missing = 4 - given.len();
    let padded: Vec<_> = std::iter::repeat_n(&Dim::ONE, missing).chain(given).collect();
    let Some(head_axis) = [1, 2].into_iter().find(|&axis| *padded[axis] == 1) else {
        return found.decline("the angles differ between heads");
    };
    let is_whole = [0, 3 - head_axis].into_iter().all(|axis| *padded[axis] == dims[axis]);
    found.require(is_whole || !found.context.is_export(), "RotaryEmbedding does not broadcast its angles")?;
    let num_heads = if head_axis == 1 { 0 } else { dims[2].as_usize().filter(|&count| count > 0)? };

    let y = found.build(|graph| {
        let mut table = |mut table| {
            if missing > 0 {
                table = heads::unsqueeze(graph, table, &[0, 1, 2][..missing])?;
            }
            let axis = graph.ints(&[head_axis as i64]);
            let table = graph.apply(ops::Squeeze, [table, axis])?;
            heads::columns(graph, table, (width > half).then_some(0..half))
        };
        let (cos, sin, op) =
            (table(tables[0])?, table(tables[1])?, RotaryEmbedding { num_heads, ..Default::default() });
        if head_axis == 1 {
            return graph.apply(op, [x, cos, sin]);
        }
        let flat = heads::reshape(graph, x, &[0, 0, (num_heads * 2 * half) as i64])?;
        let y = graph.apply(op, [flat, cos, sin])?;
        heads::reshape(graph, y, &[0, 0, num_heads as i64, 2 * half as i64])
    })?;
    found.replace_by(y)
}

/// `x * cos + Concat(-high, low) * sin`, where each table holds its angles twice.
pub(super) fn rotate_half() -> Rule {
    let [x, low, high, cos, sin] = [any(), any(), any(), any(), any()];
    let turned = op(OpKind::Concat, [-high, low]);
    Rule::new("rotary", x * cos + turned * sin, move |found| {
        let (x, half) = halves_of(found, [low, high]).filter(|(whole, _)| *whole == found[x])?;
        joins_last_axis(found, turned)?;
        let tables = [found[cos], found[sin]];
        let repeat = tables.iter().all(|&table| has_equal_halves(found.graph(), table) == Some(true));
        found.require(repeat, "the two halves of a head may turn by different angles")?;
        rotate(found, x, tables, half, 2 * half)
    })
}

/// `Concat(low * cos - high * sin, low * sin + high * cos)`.
pub(super) fn paired_halves() -> Rule {
    let [low, high, cos, sin] = [any(), any(), any(), any()];
    let joined = op(OpKind::Concat, [low * cos - high * sin, low * sin + high * cos]);
    Rule::new("rotary-halves", joined, move |found| {
        let (x, half) = halves_of(found, [low, high])?;
        joins_last_axis(found, joined)?;
        rotate(found, x, [found[cos], found[sin]], half, half)
    })
}

/// Rotates heads before they are split, so that attention can take over the split.
pub(super) fn before_split() -> Rule {
    let x = any();
    let rotation = op(OpKind::RotaryEmbedding, [x]);
    Rule::new("rotary-before-split", rotation, move |found| {
        let sizes = found.dims(x)?.try_into().ok()?;
        let source = Source::of(found.graph(), found[x], sizes, Allowed { scaling: false, repeats: false })?;
        let num_heads = source.flat.as_ref().and(source.heads.as_usize())?;
        let op = RotaryEmbedding { num_heads, ..found.op::<RotaryEmbedding>(rotation)?.clone() };
        let mut inputs = found.root().inputs.clone();
        let y = found.build(|graph| {
            let (flat, columns) = source.read(graph)?;
            inputs[0] = Some(heads::columns(graph, flat, columns)?);
            let y = graph.apply(op, inputs)?;
            heads::split_heads(graph, y, num_heads)
        })?;
        found.replace_by(y)
    })
}
