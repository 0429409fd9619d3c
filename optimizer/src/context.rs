//! What every pass can consult.

use sardonyx_ir::backend::{Backend, Evaluator};
use sardonyx_ir::{Definition, Limits, Origin};

use crate::prelude::*;
use crate::{Options, Report, Step};

/// The most that one rewrite may add to the weights of a graph that is going to run, beyond doubling them.
pub(crate) const RUN_GROWTH_LIMIT: usize = 64 << 20;

/// A rewrite may always add this much: a list of axes or sizes is no larger than the nodes that it saves.
const FREE_BYTES: usize = 64;

/// The target of an optimization, and its record so far.
pub(crate) struct Context<'a> {
    pub(crate) options: &'a Options,
    pub(crate) evaluator: Option<&'a dyn Evaluator>,
    /// What will run the graph, or `None` if it will be exported.
    pub(crate) backend: Option<&'a dyn Backend>,
    pub(crate) report: Report,
    /// The bytes by which the constants of an exported graph may still grow.
    allowance: usize,
    /// The bytes by which the constants of any graph may still grow under [`Limits::fold_bytes`].
    foldable: u64,
    /// The number of rewrites so far.
    pub(crate) changes: usize,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        graph: &Graph,
        options: &'a Options,
        evaluator: Option<&'a dyn Evaluator>,
        backend: Option<&'a dyn Backend>,
    ) -> Self {
        let report = Report::begin(graph);
        // A node takes at least 20 bytes of a file.
        let allowance = (report.weight_bytes.before + 20 * report.nodes.before) / 10;
        Self {
            options,
            evaluator,
            backend,
            report,
            allowance,
            foldable: Limits::current().fold_bytes,
            changes: 0,
        }
    }

    /// Whether the result will be written to a file.
    pub(crate) fn is_export(&self) -> bool {
        self.backend.is_none()
    }

    /// Whether the target can take a node that a rewrite brings in.
    pub(crate) fn admits(&self, node: NodeRef<'_>) -> bool {
        match self.backend {
            Some(backend) => !node.op.rules().is_composite() || backend.supports(node),
            None => {
                // The fused form is a step on the way to the standard one.
                let kind = match node.op.kind() {
                    OpKind::FusedAttention => OpKind::Attention,
                    kind => kind,
                };
                self.options.opset.is_none_or(|opset| kind.exists_at(opset))
            }
        }
    }

    /// Whether constants of `added` bytes may be computed from ones of `read` bytes, of which `freed` then go.
    pub(crate) fn can_afford(&self, added: usize, read: usize, freed: usize) -> bool {
        added
            <= if self.is_export() {
                FREE_BYTES.max(self.allowance + freed)
            } else {
                RUN_GROWTH_LIMIT + 2 * read
            }
    }

    /// Whether the limits let constants of `added` bytes take the place of ones of `freed` bytes.
    pub(crate) fn is_within_limit(&self, added: usize, freed: usize) -> bool {
        added <= FREE_BYTES || added.saturating_sub(freed) as u64 <= self.foldable
    }

    /// Accounts for constants that a rewrite added and freed.
    pub(crate) fn spend(&mut self, added: usize, freed: usize) {
        self.allowance = (self.allowance + freed).saturating_sub(added);
        self.foldable = self.foldable.saturating_add(freed as u64).saturating_sub(added as u64);
    }

    /// Whether the options allow another step.
    pub(crate) fn may_step(&self) -> bool {
        self.options.step_limit.is_none_or(|limit| self.report.steps.len() < limit)
    }

    /// Records a change that was made because it [may be](Self::may_step).
    pub(crate) fn step(&mut self, rule: &'static str, origin: Option<Origin>) {
        self.report.steps.push(Step { rule, origin });
        self.count(rule);
    }

    /// Records that a rule, or a pass without rules, changed the graph.
    pub(crate) fn count(&mut self, name: &'static str) {
        self.changes += 1;
        *self.report.rewrites.entry(name).or_default() += 1;
    }
}

/// The bytes of the constants within a node's regions.
pub(crate) fn bytes_within(node: NodeRef<'_>) -> usize {
    node.regions.iter().map(|region| bytes_since(region, Mark::default())).sum()
}

/// The lengths of a graph's tables at some time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mark {
    pub(crate) nodes: usize,
    pub(crate) values: usize,
}

/// The bytes of the constants that a graph has gained since a mark, those within regions included.
pub(crate) fn bytes_since(graph: &Graph, mark: Mark) -> usize {
    let constants =
        graph.values_since(mark.values).filter(|&value| graph.definition(value) == Definition::Constant);
    let own = constants.filter_map(|value| graph.fact(value).constant()).map(bytes_of);
    own.chain(graph.nodes_since(mark.nodes).map(bytes_within)).sum()
}

/// The bytes that a tensor takes in a file.
pub(crate) fn bytes_of(tensor: &Tensor) -> usize {
    match (tensor.dtype() == DType::String).then(|| tensor.as_slice::<String>().ok()).flatten() {
        Some(strings) => strings.iter().map(|string| string.len() + 2).sum(),
        None => tensor.len().saturating_mul(tensor.dtype().bits()).div_ceil(8),
    }
}
