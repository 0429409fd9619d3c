//! Attention and rotary embedding.
//!
//! One rule finds the two products around a softmax. The others let the fused node take over its surroundings, one at
//! a time, so they also serve a model that came with `Attention`.

mod absorb;
mod formula;
mod layout;
mod mask;
mod rotary;

use sardonyx_ir::ops::{Attention, FusedAttention, Operator};

use crate::prelude::*;

pub(super) fn rules() -> Vec<Rule> {
    vec![
        rotary::rotate_half(),
        rotary::paired_halves(),
        rotary::before_split(),
        formula::attention(),
        from_standard(),
        absorb::operands(),
        absorb::cache(),
        absorb::merged_heads(),
        mask::narrow(),
    ]
}

pub(super) fn export_rules() -> Vec<Rule> {
    vec![to_standard()]
}

/// Puts a fused node in place of the root, with the same number of results.
fn replace_root(found: &mut Match<'_, '_>, op: FusedAttention, inputs: &[Option<ValueId>]) -> Option<Patch> {
    let count = found.root().outputs.len();
    let id = found.build(|graph| graph.add(op, inputs.iter().copied(), count))?;
    found.replace_all(found.graph().node(id).outputs.clone())
}

fn from_standard() -> Rule {
    let attention = node_of([OpKind::Attention]);
    Rule::new("attention-lower", attention, move |found| {
        let op = found
            .op::<Attention>(attention)
            .filter(|op| op.is_fusable(found.root()) && !found.context.is_export())?;
        let (op, inputs) = (op.fused(found.rank(found.input(0))?), found.root().inputs.clone());
        replace_root(found, op, &inputs)
    })
}

fn to_standard() -> Rule {
    let fused = node_of([OpKind::FusedAttention]);
    Rule::new("attention-standard", fused, move |found| {
        let op = found.op::<FusedAttention>(fused).filter(|_| found.context.is_export())?.clone();
        let mut node = found.root().get().clone();
        if let (Some(query), Some(terms)) = (node.input(0), node.input(3)) {
            node.inputs[3] = Some(found.build(|graph| mask::with_rows(graph, terms, query))?);
        }
        let results = found.build(|graph| op.decompose(graph, &node))?;
        found.replace_all(results)
    })
}

/// The factor by which a node multiplies a value, if it is a constant number, and that value.
fn scaling(node: NodeRef<'_>) -> Option<(ValueId, f64)> {
    let number = |input| node.constant(input).filter(|tensor| tensor.len() == 1)?.to_f64().ok();
    let (x, factor) = match (node.op.kind(), number(0), number(1)) {
        (OpKind::Mul, _, Some(factor)) => (node.input(0)?, factor),
        (OpKind::Mul, Some(factor), _) => (node.input(1)?, factor),
        (OpKind::Div, _, Some(divisor)) => (node.input(0)?, divisor.recip()),
        _ => return None,
    };
    let keeps_shape = node.graph().fact(x).same_shape_as(node.graph().fact(node.output()));
    (keeps_shape && (1e-6..1e6).contains(&factor)).then_some((x, factor))
}
