//! Elementwise nodes that feed one another, as one `Chain`.

use sardonyx_ir::ops::{Argument, Formula};

use super::applies;
use super::steps::{formula_of, has_formula, read};
use crate::prelude::*;

/// Keeps a chain's values in the first-level cache, and the time of this pass linear.
const MAX_STEPS: usize = 16;

pub(crate) fn rules() -> Vec<Rule> {
    vec![Rule::new("elementwise-chain", node_where(has_formula), |found| {
        applies(found, |wanted| wanted.elementwise_chains)?;
        let root = found.root();
        let later = formula_of(root)?;
        let (chain, inputs) =
            root.operands().iter().find_map(|&operand| join(found, found.node(operand)?, &later))?;
        found.replace(chain, inputs)
    })]
}

/// The chain of `earlier` and the root, whose steps are `later`, with its inputs.
fn join(
    found: &Match<'_, '_>,
    earlier: NodeRef<'_>,
    later: &Formula,
) -> Option<(ops::Chain, Vec<Option<ValueId>>)> {
    let (root, between) = (found.root(), earlier.output());
    let first = formula_of(earlier).filter(|first| first.0.len() + later.0.len() <= MAX_STEPS)?;
    let is_private =
        found.graph().uses(between).iter().all(|at| matches!(at, Use::Node(id, _) if *id == root.id()));
    found.require(is_private, "the value before it is also used elsewhere")?;
    found.require(
        found.has_output_shape(between),
        "the value before it may be broadcast, and so be computed many times",
    )?;

    let (mut steps, mut inputs) = (Vec::new(), Vec::new());
    for (node, formula) in [(earlier, &first), (root, later)] {
        let offset = steps.len();
        for step in &formula.0 {
            let renumber = |&argument| match argument {
                Argument::Input(index) if node.input(index) == Some(between) => Argument::Step(offset - 1),
                Argument::Input(index) => read(&mut inputs, 0, node.input(index)),
                Argument::Step(index) => Argument::Step(offset + index),
                other => other,
            };
            steps.push(ops::Step::new(step.function, step.arguments.iter().map(renumber)));
        }
    }
    Some((ops::Chain { steps: Formula(steps) }, inputs))
}
