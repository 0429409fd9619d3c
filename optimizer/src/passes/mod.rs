//! The table of passes.

mod algebra;
mod attention;
mod chains;
mod dead_code;
pub(crate) mod fold;
mod fuse;
mod layout;
mod no_ops;
mod regions;
mod shapes;
mod share;
mod weights;

use std::sync::LazyLock;

use crate::Level::{self, All, Basic, Extended};
use crate::lower;
use crate::prelude::*;

/// When a pass runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    /// First, and again after each stage that changed something, until nothing changes.
    Simplify,
    /// Recognizes formulas, while they are still as the exporter wrote them.
    Fuse,
    /// Only for a back end: changes the type of arithmetic, before anything is folded into weights of that type.
    Types,
    /// Moves constant work into the weights of products and convolutions.
    Weights,
    /// Only for a back end: brings in its own forms of operators, between transpositions if need be.
    Lower,
    /// Cancels transpositions.
    Layout,
    /// Only for a back end: merges elementwise operators, now that no transposition separates them.
    Epilogues,
    /// Rewrites that would hide a pattern from an earlier stage.
    Finish,
}

pub(crate) enum Body {
    Rules(LazyLock<Vec<Rule>>),
    /// Called on the graph and on each region. It reports its changes with [`Context::step`].
    Graph(fn(&mut Graph, &mut Context<'_>) -> Result<()>),
}

pub(crate) struct Pass {
    pub(crate) name: &'static str,
    pub(crate) level: Level,
    pub(crate) stage: Stage,
    pub(crate) body: Body,
}

impl Pass {
    pub(crate) fn rules(&self) -> &[Rule] {
        if let Body::Rules(rules) = &self.body { rules } else { &[] }
    }
}

macro_rules! passes {
    ($($name:literal, $level:ident, $stage:ident, $kind:ident($body:path);)*) => {
        /// The passes, in the order in which each stage runs them.
        pub(crate) static PASSES: [Pass; [$($name),*].len()] =
            [$(Pass { name: $name, level: $level, stage: Stage::$stage, body: passes!(@$kind $body) }),*];
    };
    (@rules $rules:path) => { Body::Rules(LazyLock::new($rules)) };
    (@graph $run:path) => { Body::Graph($run) };
}

passes! {
    "dead-code", Basic, Simplify, graph(dead_code::run);
    "no-ops", Basic, Simplify, rules(no_ops::rules);
    "fold", Extended, Simplify, rules(fold::rules);
    "shapes", Extended, Simplify, rules(shapes::rules);
    "regions", Extended, Simplify, rules(regions::rules);
    "algebra", Extended, Simplify, rules(algebra::rules);
    "chains", Extended, Simplify, rules(chains::rules);
    "duplicate-weights", Extended, Simplify, graph(share::constants);
    "common-subexpressions", Extended, Simplify, graph(share::nodes);
    "fuse", All, Fuse, rules(fuse::rules);
    "attention", All, Fuse, rules(attention::rules);
    "weights", Extended, Weights, rules(weights::rules);
    "gemm", Extended, Weights, rules(weights::gemm_rules);
    "layout", All, Layout, graph(layout::run);
    "standard-attention", All, Finish, rules(attention::export_rules);
    "views", Extended, Finish, rules(chains::finishing_rules);

    "single-precision", All, Types, graph(lower::single_precision::run);
    "quantized-products", All, Lower, rules(lower::quantized::rules);
    "channels-last", All, Lower, rules(lower::channels_last::rules);
    "quantized-results", All, Epilogues, rules(lower::quantized::result_rules);
    "products", All, Epilogues, rules(lower::products::rules);
    "epilogues", All, Epilogues, rules(lower::epilogues::rules);
    "elementwise-chains", All, Epilogues, rules(lower::chains::rules);
    "conv-chains", All, Finish, rules(lower::conv_chains::rules);
}

/// Fills in the totals of a report that sum up the rules of a pass.
pub(crate) fn add_totals(report: &mut crate::Report) {
    let total = |name| -> usize {
        let rules = PASSES.iter().filter(|pass| pass.name == name).flat_map(Pass::rules);
        rules.filter_map(|rule| report.rewrites.get(rule.name)).sum()
    };
    (report.identities_removed, report.nodes_folded) = (total("no-ops"), total("fold"));
}
