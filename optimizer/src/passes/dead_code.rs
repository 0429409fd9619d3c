//! Removing the nodes and constants that no output depends on.

use sardonyx_ir::Definition;

use crate::prelude::*;

pub(super) fn run(graph: &mut Graph, context: &mut Context<'_>) -> Result<()> {
    let constants =
        |graph: &Graph| graph.values().filter(|&v| graph.definition(v) == Definition::Constant).count();
    let (nodes_before, constants_before) = (graph.node_count(), constants(graph));
    for id in graph.nodes().filter(|node| node.is_dead()).map(NodeRef::id).collect::<Vec<_>>() {
        remove_if_dead(graph, id);
    }
    for value in graph.values().collect::<Vec<_>>() {
        graph.remove_if_unused_constant(value);
    }
    (graph.node_count()..nodes_before).for_each(|_| context.count("dead-code"));
    context.report.initializers_removed += constants_before - constants(graph);
    Ok(())
}
