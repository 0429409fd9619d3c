//! What an optimization did.

use std::collections::BTreeMap;
use std::fmt;

use sardonyx_ir::{Definition, Graph, OpKind, Origin};
use serde::Serialize;

use crate::context::bytes_of;

/// A figure before and after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The figure in the given graph.
    pub before: usize,
    /// The figure in the result.
    pub after: usize,
}

/// A place where a rule's pattern matched and the rule did not apply.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Declined {
    /// The rule's name.
    pub rule: &'static str,
    /// The last node of the match.
    pub node: String,
    /// What was wrong.
    pub reason: String,
}

/// One rewrite.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The name of the rule, or of a pass without rules.
    pub rule: &'static str,
    /// The node of the source at which it applied, unless it merged constants.
    pub origin: Option<Origin>,
}

/// What an optimization did. The figures cover subgraphs; constants do not count as nodes.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The number of nodes.
    pub nodes: Change,
    /// The number of nodes of each operator.
    pub operators: BTreeMap<String, Change>,
    /// The number of constants.
    pub initializers: Change,
    /// The bytes of the constants.
    pub weight_bytes: Change,
    /// How many nodes that did nothing were removed.
    pub identities_removed: usize,
    /// How many nodes became constants.
    pub nodes_folded: usize,
    /// How many constants were removed because nothing read them or another was equal.
    pub initializers_removed: usize,
    /// How often each rule applied.
    pub rewrites: BTreeMap<&'static str, usize>,
    /// The near matches, if [`explain`](crate::Options::explain) was set.
    pub declined: Vec<Declined>,
    /// The rewrites in order, without those that remove dead nodes or that a back end cannot do without.
    #[serde(skip)]
    pub steps: Vec<Step>,
}

impl Report {
    pub(crate) fn begin(graph: &Graph) -> Self {
        let mut report = Self::default();
        report.measure(graph, |change| &mut change.before);
        report
    }

    pub(crate) fn end(mut self, graph: &Graph) -> Self {
        self.measure(graph, |change| &mut change.after);
        crate::passes::add_totals(&mut self);
        self.declined.sort();
        self.declined.dedup();
        self
    }

    fn measure(&mut self, graph: &Graph, side: fn(&mut Change) -> &mut usize) {
        let mut kinds = BTreeMap::<OpKind, usize>::new();
        for node in graph.nodes() {
            *kinds.entry(node.op.kind()).or_default() += 1;
            node.regions.iter().for_each(|region| self.measure(region, side));
        }
        for (kind, count) in kinds {
            *side(self.operators.entry(kind.to_string()).or_default()) += count;
        }
        *side(&mut self.nodes) += graph.node_count();
        let constants = graph.values().filter(|&value| graph.definition(value) == Definition::Constant);
        let defaults = graph.inputs().iter().filter_map(|input| input.default.as_ref());
        for tensor in constants.filter_map(|value| graph.fact(value).constant()).chain(defaults) {
            *side(&mut self.initializers) += 1;
            *side(&mut self.weight_bytes) += bytes_of(tensor);
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.operators.keys().map(String::len).chain(self.rewrites.keys().map(|name| name.len()));
        let width = names.fold(20, usize::max);
        writeln!(f, "{:width$} {:>12} {:>12}", "", "before", "after")?;
        let operators = self.operators.iter().map(|(name, change)| (name.as_str(), *change));
        let totals =
            [("nodes", self.nodes), ("initializers", self.initializers), ("weight bytes", self.weight_bytes)];
        for (name, Change { before, after }) in operators.chain(totals) {
            writeln!(f, "{name:width$} {before:>12} {after:>12}")?;
        }
        let removed = [
            ("identities removed", self.identities_removed),
            ("nodes folded", self.nodes_folded),
            ("initializers removed", self.initializers_removed),
        ];
        writeln!(f)?;
        removed.iter().try_for_each(|(name, count)| writeln!(f, "{name:width$} {count:>12}"))?;
        if !self.rewrites.is_empty() {
            writeln!(f, "\n{:width$} {:>12}", "rule", "rewrites")?;
        }
        self.rewrites.iter().try_for_each(|(name, count)| writeln!(f, "{name:width$} {count:>12}"))?;
        if !self.declined.is_empty() {
            writeln!(f)?;
        }
        self.declined.iter().try_for_each(|declined| writeln!(f, "{declined}"))
    }
}

impl fmt::Display for Declined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} declined {}: {}", self.rule, self.node, self.reason)
    }
}
