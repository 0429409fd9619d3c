//! Choosing the nodes to move to another layout.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;
use sardonyx_ir::Lengths;

use super::passage::{Passage, Treatment, inverse};
use crate::passes::chains::{moves_elements, permutation_of};
use crate::prelude::*;

/// The length that is assumed for an axis whose length is not fixed.
const TYPICAL_LENGTH: usize = 16;

/// The nodes to rewrite, producers first.
pub(super) fn choose(graph: &Graph, context: &Context<'_>) -> Vec<(NodeId, Passage)> {
    if !graph.nodes().any(|node| node.op.kind() == OpKind::Transpose) {
        return Vec::new();
    }
    let (order, count) = (graph.order(), graph.node_table_len());
    let mut plan =
        Plan { graph, context, passages: (0..count).map(|_| None).collect(), leaders: (0..count).collect() };
    for &id in &order {
        plan.passages[id.index()] = plan.reach(graph.node(id));
    }
    for &id in order.iter().rev() {
        if plan.is_costly_end(graph.node(id)) {
            plan.passages[id.index()] = None;
        }
    }
    order.iter().for_each(|&id| plan.join_operands(graph.node(id)));
    let (mut savings, mut counted) = (vec![0.0; count], FxHashSet::default());
    for &id in &order {
        let group = plan.group(id.index());
        savings[group] += plan.saving(graph.node(id), group, &mut counted);
    }
    let chosen = |id: NodeId| {
        let pays = savings[plan.group(id.index())] > 0.0;
        Some((id, plan.passages[id.index()].take().filter(|_| pays)?))
    };
    order.into_iter().filter_map(chosen).collect()
}

struct Plan<'a> {
    graph: &'a Graph,
    context: &'a Context<'a>,
    /// For each node, how it would be rewritten.
    passages: Vec<Option<Passage>>,
    /// A forest whose trees are the groups of nodes.
    leaders: Vec<usize>,
}

impl Plan<'_> {
    fn passage(&self, id: NodeId) -> Option<&Passage> {
        self.passages[id.index()].as_ref()
    }

    /// The transposition that computes a value, or would once its producer is rewritten.
    fn pending(&self, value: ValueId) -> Option<Lengths> {
        let producer = self.graph.producer(value)?;
        let permutation = self.passage(producer.id()).map(|passage| passage.after.clone());
        permutation.or_else(|| permutation_of(producer)).filter(|permutation| !permutation.is_sorted())
    }

    /// The node's way through for the transposition of its largest operand that has one.
    fn reach(&self, node: NodeRef<'_>) -> Option<Passage> {
        let with_pending = |(slot, &value): (usize, &Option<ValueId>)| {
            Some((slot, self.size(value?), self.pending(value?)?))
        };
        let mut operands: Vec<_> = node.operands().iter().enumerate().filter_map(with_pending).collect();
        operands.sort_by_key(|&(_, size, _)| Reverse(size));
        let through = |(slot, _, permutation): &(_, _, _)| {
            Passage::through(node, *slot, permutation, self.context.is_export())
        };
        operands.iter().take(3).find_map(through).filter(|_| !node.is_dead())
    }

    fn size(&self, value: ValueId) -> usize {
        let dims = self.graph.fact(value).dims().unwrap_or_default();
        dims.iter().fold(1, |size: usize, dim| size.saturating_mul(dim.as_usize().unwrap_or(TYPICAL_LENGTH)))
    }

    /// What it costs to have a value as a transposition: a node in a file, or the elements moved in a run.
    fn cost(&self, value: ValueId, permutation: &[usize]) -> f64 {
        let fact = self.graph.fact(value);
        let dims = fact.dims().unwrap_or_default();
        let added_axes = permutation.len().saturating_sub(dims.len());
        if permutation.is_sorted() || (fact.constant().is_some() && self.context.evaluator.is_some()) {
            0.0
        } else if self.context.is_export() {
            if added_axes > 0 { 2.0 } else { 1.0 }
        } else if moves_elements(dims, &permutation[added_axes..]) {
            1.0 + self.size(value) as f64
        } else {
            1.0
        }
    }

    /// The operands that a passage transposes.
    fn moved<'n>(node: NodeRef<'n>, passage: &'n Passage) -> impl Iterator<Item = ValueId> + 'n {
        let operands = node.get().inputs.iter().zip(&passage.operands);
        operands.filter(|(_, treatment)| **treatment == Treatment::Moved).filter_map(|(value, _)| *value)
    }

    /// Whether a use is by a rewritten node that takes the value untransposed.
    fn is_inside(&self, at: Use, permutation: &Lengths) -> bool {
        let Use::Node(id, slot) = at else { return false };
        self.passage(id).is_some_and(|passage| {
            passage.operands[slot] == Treatment::Moved && passage.before == *permutation
        })
    }

    fn reader(&self, at: Use) -> Option<NodeRef<'_>> {
        if let Use::Node(id, _) = at { self.graph.get(id) } else { None }
    }

    /// Whether the transposition must be computed for this use, as it neither passes on nor merges with another.
    fn needs_transposition(&self, at: Use, permutation: &Lengths) -> bool {
        let is_free =
            |kind| kind == OpKind::Transpose || (kind == OpKind::ShapeOf && !self.context.is_export());
        !self.is_inside(at, permutation) && !self.reader(at).is_some_and(|node| is_free(node.op.kind()))
    }

    /// Whether the transposition goes no further than this node, and is cheaper before it than after.
    fn is_costly_end(&self, node: NodeRef<'_>) -> bool {
        let Some(passage) = self.passage(node.id()) else { return false };
        let mut uses = node.outputs.iter().flat_map(|&value| self.graph.uses(value));
        let is_end = uses.all(|&at| self.needs_transposition(at, &passage.after));
        let after: f64 = node.outputs.iter().map(|&value| self.cost(value, &passage.after)).sum();
        let before = Self::moved(node, passage).map(|value| {
            let cost = self.cost(value, &passage.before);
            if self.pending(value).as_ref() == Some(&passage.before) { cost } else { -cost }
        });
        is_end && after > before.sum()
    }

    fn group(&mut self, mut index: usize) -> usize {
        while self.leaders[index] != index {
            self.leaders[index] = self.leaders[self.leaders[index]];
            index = self.leaders[index];
        }
        index
    }

    /// Puts a node in one group with the producers whose transposition it takes over.
    fn join_operands(&mut self, node: NodeRef<'_>) {
        let Some(passage) = self.passage(node.id()) else { return };
        let taken_over =
            Self::moved(node, passage).filter(|&value| self.pending(value).as_ref() == Some(&passage.before));
        for producer in taken_over.filter_map(|value| self.graph.producer(value)).collect::<Vec<_>>() {
            let group = self.group(producer.id().index());
            self.leaders[group] = self.group(node.id().index());
        }
    }

    /// A node's share of what rewriting its group saves.
    fn saving(&self, node: NodeRef<'_>, group: usize, counted: &mut FxHashSet<(usize, ValueId)>) -> f64 {
        let is_needed = |value, permutation: &Lengths| {
            self.graph.uses(value).iter().any(|&at| self.needs_transposition(at, permutation))
        };
        let Some(passage) = self.passage(node.id()) else {
            let Some(permutation) = permutation_of(node).filter(|found| !is_needed(node.output(), found))
            else {
                return 0.0;
            };
            // On a tie, get out from between a lowered operator and what could be its epilogue.
            let source = node.input(0).and_then(|value| self.graph.producer(value));
            let is_lowered =
                source.is_some_and(|node| node.op.kind().signature().domain == ops::domain::LOWERED);
            return self.cost(node.output(), &permutation) + if is_lowered { 0.5 } else { 0.0 };
        };
        let mut saving = 0.0;
        for value in Self::moved(node, passage) {
            if self.pending(value).as_ref() != Some(&passage.before) && counted.insert((group, value)) {
                saving -= self.cost(value, &passage.before);
            }
        }
        for (list, treatment) in node.inputs.iter().zip(&passage.operands) {
            let is_computed = list.is_some_and(|list| self.graph.fact(list).constant().is_none());
            saving -= if is_computed && matches!(treatment, Treatment::Reordered(_)) { 1.0 } else { 0.0 };
        }
        for &value in &node.outputs {
            let undoes = |reader: &NodeRef<'_>| permutation_of(*reader) == Some(inverse(&passage.after));
            let cancelled = self.graph.consumers(value).filter(undoes).count() as f64;
            saving +=
                (cancelled - f64::from(is_needed(value, &passage.after))) * self.cost(value, &passage.after);
        }
        saving
    }
}
