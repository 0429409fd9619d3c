//! Other ways to write a node that an old opset cannot hold, where its operator has no decomposition for that.

use super::form::fixed_ints;
use super::formulas::formula;
use super::normalize;
use crate::ops::{Identity, ShapeOf, Slice, resolve_axes};
use crate::{Dim, Graph, NodeId, Op, Result, ValueId};

/// Adds nodes that need only an older opset and returns their results, if there is a way.
pub(super) fn with_older_features(graph: &mut Graph, id: NodeId) -> Result<Option<Vec<ValueId>>> {
    let found = graph.node(id);
    let ints = |index| fixed_ints(found, found.input(index)?);
    let node = found.get().clone();
    let results = match &node.op {
        Op::ShapeOf(op) if **op != ShapeOf::default() => {
            let whole = graph.apply(ShapeOf::default(), [node.required(0)?])?;
            let (start, end) = (graph.ints(&[op.start]), graph.ints(&[op.end.unwrap_or(i64::MAX)]));
            vec![graph.apply(Slice, [whole, start, end])?]
        }
        Op::Split(op) if node.input(1).is_none() => {
            let length = |&part: &ValueId| {
                let dims = graph.fact(part).dims()?;
                dims[resolve_axes(&[op.axis], dims.len()).ok()?[0]].as_i64()
            };
            let Some(lengths) = node.outputs.iter().map(length).collect::<Option<Vec<_>>>() else {
                return Ok(None);
            };
            let lengths = graph.ints(&lengths);
            let split = graph.add(node.op.clone(), [node.required(0)?, lengths], node.outputs.len())?;
            graph.node(split).outputs.to_vec()
        }
        Op::Pad(_) => {
            let rank = found.fact(0).and_then(|fact| fact.rank());
            let (Some(pads), Some(axes), Some(rank)) = (ints(1), ints(3), rank) else { return Ok(None) };
            let mut all = vec![0; 2 * rank];
            let (before, after) = pads.split_at(pads.len() / 2);
            for ((axis, &before), &after) in resolve_axes(&axes, rank)?.into_iter().zip(before).zip(after) {
                (all[axis], all[rank + axis]) = (before, after);
            }
            let all = graph.ints(&all);
            vec![graph.apply(node.op.clone(), [node.input(0), Some(all), node.input(2)])?]
        }
        Op::ReduceMean(_) | Op::ReduceProd(_) | Op::ReduceMax(_) | Op::ReduceMin(_)
            if node.op.attributes().contains_key("noop_with_empty_axes")
                && found.fact(1).is_none_or(|axes| axes.element_count() == Dim::ZERO) =>
        {
            vec![graph.apply(Identity, [node.required(0)?])?]
        }
        Op::LayerNormalization(op) => normalize::layer(graph, &node, op)?,
        Op::RMSNormalization(op) => vec![normalize::root_mean_square(graph, &node, op)?],
        Op::GroupNormalization(op) => vec![normalize::group(graph, &node, op)?],
        _ => return Ok(formula(graph, &node)?.map(|result| vec![result])),
    };
    Ok(Some(results))
}
