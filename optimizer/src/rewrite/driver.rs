//! Applying rules to a graph, in time linear in its size.

use std::cell::Cell;
use std::collections::VecDeque;

use sardonyx_ir::{Definition, ensure};
use smallvec::SmallVec;

use super::pattern::Bindings;
use crate::Declined;
use crate::context::{Mark, bytes_since, bytes_within};
use crate::prelude::*;

/// Calls `pass` on a graph, then on each region within it.
pub(crate) fn for_each_graph(
    graph: &mut Graph,
    pass: &mut dyn FnMut(&mut Graph) -> Result<()>,
) -> Result<()> {
    pass(graph)?;
    let owners: Vec<_> = graph.nodes().filter(|node| !node.regions.is_empty()).map(NodeRef::id).collect();
    for id in owners {
        let origin = graph.node(id).origin.clone();
        for region in graph.regions_mut(id) {
            for_each_graph(region, pass).map_err(|error| origin.blame(error))?;
        }
    }
    Ok(())
}

/// Removes a node if nothing reads it, and then what only it read.
pub(crate) fn remove_if_dead(graph: &mut Graph, id: NodeId) {
    let mut suspects = vec![id];
    while let Some(id) = suspects.pop() {
        if graph.get(id).is_some_and(NodeRef::is_dead) {
            for value in graph.remove(id).inputs.into_iter().flatten() {
                suspects.extend(graph.producer(value).map(NodeRef::id));
            }
        }
    }
}

/// Visits the nodes of a graph and of its regions, producers first, and applies to each the first rule that takes it.
pub(crate) fn apply_rules(graph: &mut Graph, rules: &[&Rule], context: &mut Context<'_>) -> Result<()> {
    let mut by_kind = vec![None; OpKind::ALL.len()];
    for_each_graph(graph, &mut |graph| {
        let mut sweep = Sweep::new(graph);
        let mut fuel = 64 * sweep.graph.node_count() + 4096;
        while context.may_step()
            && let Some(id) = sweep.next()
        {
            let node = sweep.graph.node(id);
            let (kind, origin) = (node.op.kind(), node.origin.clone());
            let candidates: &Vec<&Rule> = by_kind[kind as usize].get_or_insert_with(|| {
                rules.iter().copied().filter(|rule| rule.pattern.can_end_in(kind)).collect()
            });
            let Some(rule) = candidates.iter().find(|rule| sweep.try_rule(rule, id, context)) else {
                continue;
            };
            context.step(rule.name, Some(origin));
            ensure!(fuel > 0, Internal, "the rule `{}` does not settle; skip it to go on", rule.name);
            fuel -= 1;
        }
        Ok(())
    })
}

#[derive(Clone, Copy, Default)]
struct Status {
    is_queued: bool,
    /// More may be known about an operand than when the node was inferred.
    is_stale: bool,
}

struct Sweep<'a> {
    graph: &'a mut Graph,
    queue: VecDeque<NodeId>,
    status: Vec<Status>,
}

impl<'a> Sweep<'a> {
    fn new(graph: &'a mut Graph) -> Self {
        let status = vec![Status { is_queued: true, is_stale: false }; graph.node_table_len()];
        Self { queue: graph.order().into(), status, graph }
    }

    /// The next live node, with its facts up to date.
    fn next(&mut self) -> Option<NodeId> {
        loop {
            let id = self.queue.pop_front()?;
            let status = std::mem::take(&mut self.status[id.index()]);
            if self.graph.get(id).is_none_or(NodeRef::is_dead) {
                continue;
            }
            // A node that proves invalid keeps its facts, and fails when it runs as it would have.
            if status.is_stale && self.graph.refine(id).unwrap_or(false) {
                for &value in &self.graph.node(id).outputs {
                    self.graph
                        .consumers(value)
                        .for_each(|node| self.status[node.id().index()].is_stale = true);
                }
            }
            return Some(id);
        }
    }

    fn try_rule(&mut self, rule: &Rule, root: NodeId, context: &mut Context<'_>) -> bool {
        let mut reason = None;
        for bindings in rule.pattern.matches(self.graph, self.graph.node(root).output()) {
            match self.try_match(rule, root, bindings, context) {
                Ok(()) => return true,
                Err(given) => reason = reason.or(given),
            }
        }
        if let Some(reason) = reason {
            let node = describe(self.graph.node(root));
            context.report.declined.push(Declined { rule: rule.name, node, reason });
        }
        false
    }

    fn try_match(
        &mut self,
        rule: &Rule,
        root: NodeId,
        bindings: Bindings,
        context: &mut Context<'_>,
    ) -> Result<(), Option<String>> {
        let mark = Mark { nodes: self.graph.node_table_len(), values: self.graph.value_table_len() };
        self.graph.set_origin(Some(self.graph.node(root).origin.clone()));
        let mut found = Match { graph: self.graph, context, root, bindings, reason: Cell::new(None) };
        let patch = (rule.rewrite)(&mut found);
        let outcome = patch.and_then(|patch| Some((vet(&found, &patch, mark)?, found.constants(), patch)));
        let outcome = outcome.ok_or(found.reason.into_inner());
        self.graph.set_origin(None);
        let outcome = outcome.map(|(added, constants, patch)| {
            let within = bytes_within(self.graph.node(root));
            self.commit(&patch, mark);
            let gone =
                constants.iter().filter(|(value, _)| self.graph.definition(*value) == Definition::Removed);
            context.spend(added, within + gone.map(|(_, bytes)| bytes).sum::<usize>());
        });
        let added: Vec<_> = self.graph.nodes_since(mark.nodes).map(NodeRef::id).collect();
        for id in added.into_iter().rev() {
            if self.graph.node(id).is_dead() {
                self.graph.remove(id);
            }
        }
        for value in self.graph.values_since(mark.values).collect::<Vec<_>>() {
            self.graph.remove_if_unused_constant(value);
        }
        outcome
    }

    fn commit(&mut self, patch: &Patch, mark: Mark) {
        self.status.resize(self.graph.node_table_len(), Status::default());
        let mut revisit: SmallVec<[_; 8]> = self.graph.nodes_since(mark.nodes).map(NodeRef::id).collect();
        for &(old, new) in &patch.0 {
            for node in self.graph.consumers(old) {
                self.status[node.id().index()].is_stale = true;
                revisit.push(node.id());
            }
            self.graph.replace_uses(old, new);
        }
        for id in revisit.into_iter().rev() {
            if !std::mem::replace(&mut self.status[id.index()].is_queued, true) {
                self.queue.push_front(id);
            }
        }
        for &(old, _) in &patch.0 {
            if let Some(id) = self.graph.producer(old).map(NodeRef::id) {
                remove_if_dead(self.graph, id);
            }
        }
    }
}

/// Declines a patch that changes a type or a shape or does not suit the target. Gives the bytes that it adds.
fn vet(found: &Match<'_, '_>, patch: &Patch, mark: Mark) -> Option<usize> {
    let graph = found.graph();
    for &(old, new) in &patch.0 {
        let (old, new) = (graph.fact(old), graph.fact(new));
        found.require(can_stand_for(new, old), format_args!("the result would be {new} instead of {old}"))?;
    }
    if let Some(node) = graph.nodes_since(mark.nodes).find(|&node| !found.context.admits(node)) {
        let kind = node.op.kind();
        return match found.context.is_export() {
            true => found.decline(format_args!("{kind} needs opset {}", kind.signature().since)),
            false => found.decline(format_args!("the back end has no kernel for {kind}")),
        };
    }
    let added = bytes_since(graph, mark);
    found.require_room(added)?;
    Some(added)
}

fn can_stand_for(new: &Fact, old: &Fact) -> bool {
    // A length of one in place of a symbol is a broadcast that was lost.
    let agree = |(new, old): (&Dim, &Dim)| {
        let is_named = |dim: &Dim| matches!(dim.as_symbol(), Some(sardonyx_ir::Symbol::Named(_)));
        !(new.differs_from(old) || (*new == 1 && is_named(old)))
    };
    new.ty == old.ty
        && match (new.dims(), old.dims()) {
            (Some(new), Some(old)) => new.len() == old.len() && new.iter().zip(old).all(agree),
            (None, Some(_)) => false,
            (_, None) => true,
        }
}

/// A node as a user would find it in the model.
fn describe(node: NodeRef<'_>) -> String {
    let operator = node.op.kind();
    match (&*node.origin.name, node.graph().value_name(node.output())) {
        ("", Some(result)) => format!("the {operator} that computes {result:?}"),
        ("", None) => format!("an unnamed {operator}"),
        (name, _) => format!("{operator} {name:?}"),
    }
}
