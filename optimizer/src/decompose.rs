//! Writing composite nodes with simpler ones, where a back end has no kernel for them.

use sardonyx_ir::backend::Backend;
use sardonyx_ir::ensure;

use crate::prelude::*;

/// Deeper than any operator's definition nests.
const DEPTH_LIMIT: usize = 32;

/// Decomposes until the back end supports every composite node that is left.
pub(crate) fn decompose(graph: &mut Graph, backend: &dyn Backend, context: &mut Context<'_>) -> Result<()> {
    for_each_graph(graph, &mut |graph| {
        let mut pending: Vec<_> = graph.order().into_iter().rev().map(|id| (id, 0)).collect();
        while let Some((id, depth)) = pending.pop() {
            let lacks_kernel =
                |node: &NodeRef<'_>| node.op.rules().is_composite() && !backend.supports(*node);
            let Some(origin) = graph.get(id).filter(lacks_kernel).map(|node| node.origin.clone()) else {
                continue;
            };
            let mark = graph.node_table_len();
            graph.set_origin(Some(origin.clone()));
            let outcome = expand(graph, id, depth);
            graph.set_origin(None);
            outcome.map_err(|error| if error.node().is_some() { error } else { origin.blame(error) })?;
            pending.extend(graph.nodes_since(mark).rev().map(|node| (node.id(), depth + 1)));
            context.count("decompose");
        }
        Ok(())
    })
}

fn expand(graph: &mut Graph, id: NodeId, depth: usize) -> Result<()> {
    let node = graph.node(id).get().clone();
    let kind = node.op.kind();
    ensure!(depth < DEPTH_LIMIT, Internal, "the decomposition of {kind} does not end");
    let results = node.op.rules().decompose(graph, &node)?;
    for (index, &old) in node.outputs.iter().enumerate() {
        if graph.uses(old).is_empty() {
            continue;
        }
        ensure!(index < results.len(), Internal, "the decomposition of {kind} leaves out result {index}");
        let (wanted, given) = (graph.fact(old), graph.fact(results[index]));
        ensure!(
            wanted.ty == given.ty,
            Internal,
            "the decomposition of {kind} gives {given} instead of {wanted}"
        );
        graph.replace_uses(old, results[index]);
    }
    graph.remove(id);
    Ok(())
}
