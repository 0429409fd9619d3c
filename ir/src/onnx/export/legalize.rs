//! Rewriting a graph until a file of the target opset can hold it.

use rustc_hash::FxHashSet;

use super::form::Form;
use super::{Target, rewrite};
use crate::onnx::schema;
use crate::ops::Identity;
use crate::{Definition, Error, Graph, NodeId, NodeRef, Result, Use, ensure, error};

/// More than any chain of decompositions, unless one leads back to where it began.
const DEPTH_LIMIT: usize = 16;

pub(super) fn legalize(graph: &mut Graph, target: &Target<'_>) -> Result<()> {
    for id in graph.order() {
        legalize_node(graph, id, target, 0)?;
    }
    let mark = graph.node_table_len();
    separate_outputs(graph)?;
    added_since(graph, mark).into_iter().try_for_each(|id| legalize_node(graph, id, target, 0))
}

fn added_since(graph: &Graph, mark: usize) -> Vec<NodeId> {
    graph.nodes_since(mark).map(NodeRef::id).collect()
}

fn legalize_node(graph: &mut Graph, id: NodeId, target: &Target<'_>, depth: usize) -> Result<()> {
    let node = graph.node(id);
    let (kind, origin) = (node.op.kind(), node.origin.clone());
    // An extension is written only if the source had its domain, or if there is no other way.
    let foreign = schema::history(kind).is_empty() && !target.source.contains_key(kind.signature().domain);
    let obstacle = Form::at(node, target, target.opset(kind)).err();
    if obstacle.is_none() && !(foreign && node.op.rules().is_composite()) {
        let legalized = graph.regions_mut(id).iter_mut().try_for_each(|region| legalize(region, target));
        return legalized.map_err(|error| origin.blame(error));
    }
    ensure!(depth < DEPTH_LIMIT, Internal, "the decomposition of {kind} does not end");

    let refusal = obstacle.map(|reason| refusal(node, target, &reason));
    let mark = graph.node_table_len();
    graph.set_origin(Some(origin.clone()));
    let replaced = replace(graph, id);
    graph.set_origin(None);
    let explain = |detail: Option<Error>| match (refusal.clone(), detail) {
        (Some(refusal), Some(detail)) => {
            origin.blame(refusal.note(format!("nor can it be decomposed: {}", detail.message())))
        }
        (refusal, detail) => {
            origin.blame(refusal.or(detail).unwrap_or_else(|| error!(Internal, "{kind} has no form")))
        }
    };
    if !replaced.map_err(|error| explain(Some(error)))? {
        return Err(explain(None));
    }
    for id in added_since(graph, mark).into_iter().rev() {
        if graph.node(id).is_dead() {
            graph.remove(id);
        }
    }
    let parts =
        added_since(graph, mark).into_iter().try_for_each(|id| legalize_node(graph, id, target, depth + 1));
    parts.map_err(|error| explain(Some(error)))
}

/// Replaces a node by simpler ones, and returns whether there was a way.
fn replace(graph: &mut Graph, id: NodeId) -> Result<bool> {
    let node = graph.node(id).get().clone();
    let results = match rewrite::with_older_features(graph, id)? {
        Some(results) => results,
        None if node.op.rules().is_composite() => node.op.rules().decompose(graph, &node)?,
        None => return Ok(false),
    };
    node.outputs.iter().zip(results).for_each(|(&old, new)| graph.replace_uses(old, new));
    graph.remove(id);
    Ok(true)
}

fn refusal(node: NodeRef<'_>, target: &Target<'_>, reason: &Error) -> Error {
    let (kind, opset) = (node.op.kind(), target.opset(node.op.kind()));
    let error = error!(Unsupported, "cannot write {kind} at opset {opset}: {reason}");
    match Form::first_opset(node, target, opset + 1) {
        Some(later) => error.note(format!("opset {later} can hold it")),
        None => error,
    }
}

/// In a file a value has one name, so an output that would need a second one gets an `Identity`.
fn separate_outputs(graph: &mut Graph) -> Result<()> {
    let mut returned = FxHashSet::default();
    for (index, output) in graph.outputs().to_vec().into_iter().enumerate() {
        let is_its_own = match graph.definition(output.value) {
            Definition::Node(..) => true,
            // ONNX Runtime refuses a subgraph that returns an outer value directly.
            _ if graph.is_region() => false,
            Definition::Input => {
                graph.inputs().iter().any(|input| input.value == output.value && input.name == output.name)
            }
            _ => true,
        };
        if !is_its_own || !returned.insert(output.value) {
            let copy = graph.apply(Identity, [output.value])?;
            graph.redirect(Use::Output(index), copy);
        }
    }
    Ok(())
}
