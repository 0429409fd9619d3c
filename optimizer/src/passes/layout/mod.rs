//! Sinking transpositions through the operators that work in any layout, until they cancel.
//!
//! Sinking one node at a time cannot tell whether it pays. So this finds every node that a transposition can reach,
//! groups the connected ones, and rewrites a group only if the transpositions at its border then cost less.

mod passage;
mod plan;

use passage::{Treatment, inverse};
use sardonyx_ir::Lengths;

use super::chains::permutation_of;
use crate::prelude::*;

pub(super) fn run(graph: &mut Graph, context: &mut Context<'_>) -> Result<()> {
    for (id, passage) in plan::choose(graph, context) {
        if !context.may_step() {
            break;
        }
        let node = graph.node(id).get().clone();
        graph.set_origin(Some(node.origin.clone()));
        let operand = |(slot, treatment): (usize, &Treatment)| {
            treat(graph, node.input(slot), treatment, &passage.before)
        };
        let operands: Vec<_> = passage.operands.iter().enumerate().map(operand).collect::<Result<_>>()?;
        let moved = graph.add(passage.op, operands, node.outputs.len())?;
        for (&old, new) in node.outputs.iter().zip(graph.node(moved).outputs.clone()) {
            if !graph.uses(old).is_empty() {
                let restored = transposed(graph, new, &passage.after)?;
                graph.replace_uses(old, restored);
            }
        }
        graph.set_origin(None);
        remove_if_dead(graph, id);
        context.step("layout", Some(node.origin));
    }
    Ok(())
}

fn treat(
    graph: &mut Graph,
    operand: Option<ValueId>,
    treatment: &Treatment,
    before: &[usize],
) -> Result<Option<ValueId>> {
    Ok(Some(match (treatment, operand) {
        (Treatment::Axes(axes), _) => graph.ints(axes),
        (Treatment::Reordered(entries), Some(list)) => {
            let entries = graph.ints(entries);
            graph.apply(ops::Gather::default(), [list, entries])?
        }
        (Treatment::Moved, Some(mut value)) => {
            let rank = graph.fact(value).rank().unwrap_or(before.len());
            if rank < before.len() {
                let axes = graph.ints(&(0..(before.len() - rank) as i64).collect::<Vec<_>>());
                value = graph.apply(ops::Unsqueeze, [value, axes])?;
            }
            transposed(graph, value, &inverse(before))?
        }
        _ => return Ok(operand),
    }))
}

/// A transposition of a value, merged with the one that computes it.
fn transposed(graph: &mut Graph, value: ValueId, permutation: &[usize]) -> Result<ValueId> {
    let earlier = graph.producer(value).and_then(|node| Some((node.input(0)?, permutation_of(node)?)));
    let (source, permutation) = match earlier {
        Some((source, first)) => (source, permutation.iter().map(|&axis| first[axis]).collect()),
        None => (value, Lengths::from_slice(permutation)),
    };
    if permutation.is_sorted() {
        Ok(source)
    } else {
        graph.apply(ops::Transpose::new(&permutation), [source])
    }
}
