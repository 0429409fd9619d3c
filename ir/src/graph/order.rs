//! Topological order.

use super::{Definition, Graph, NodeId};

impl Graph {
    /// The nodes, each after those it reads from, and otherwise as close to oldest first as can be.
    pub fn order(&self) -> Vec<NodeId> {
        let mut order = Vec::with_capacity(self.live_nodes);
        let mut seen = vec![false; self.nodes.len()];
        // Each entry is a node and the next of its inputs to visit.
        let mut stack = Vec::new();
        for root in self.nodes() {
            if !std::mem::replace(&mut seen[root.id().index()], true) {
                stack.push((root.id(), 0));
            }
            while let Some((id, slot)) = stack.pop() {
                let Some(&input) = self.node(id).inputs.get(slot) else {
                    order.push(id);
                    continue;
                };
                stack.push((id, slot + 1));
                if let Some(Definition::Node(producer, _)) = input.map(|value| self.definition(value))
                    && !std::mem::replace(&mut seen[producer.index()], true)
                {
                    stack.push((producer, 0));
                }
            }
        }
        order
    }
}
