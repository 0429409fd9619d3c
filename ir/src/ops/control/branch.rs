//! `If`.

use crate::ops::prelude::*;

operator! {
    /// Runs the first region if the condition holds, else the second.
    If(since 1, inputs 1..=1)
}

/// The facts of each output in both branches.
fn alternatives<'a>(operands: &Operands<'a>) -> impl Iterator<Item = [&'a Fact; 2]> {
    let results = |branch: &'a Graph| branch.outputs().iter().map(|output| branch.fact(output.value));
    results(&operands.regions()[0]).zip(results(&operands.regions()[1])).map(<[_; 2]>::from)
}

impl Operator for If {
    fn region_names(&self) -> &'static [&'static str] {
        &["then_branch", "else_branch"]
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        ensure!(operands.dtype(0)? == DType::Bool, "the condition is {}, not a Boolean", operands.fact(0)?);
        for branch in operands.regions() {
            let (given, needed) = (branch.outputs().len(), operands.output_count());
            ensure!(given == needed, Model, "a branch has {given} outputs, but the node has {needed}");
            ensure!(
                branch.inputs().len() == operands.captures().count(),
                Model,
                "a branch cannot have inputs"
            );
        }
        let merge = |[a, b]: [&Fact; 2]| {
            ensure!(a.ty.unwrapped() == b.ty.unwrapped(), "one branch gives {a} and the other {b}");
            Ok(if matches!(a.ty, Type::Optional(_)) { a.ty.clone() } else { b.ty.clone() })
        };
        alternatives(operands).map(merge).collect()
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let taken = operands.scalar(0)?.as_i64().map(|condition| usize::from(condition == 0));
        let shape = |facts: [&Fact; 2]| {
            taken.map_or_else(|| facts[0].common_shape(facts[1]), |k| facts[k].shape.clone())
        };
        Ok(alternatives(operands).map(shape).collect())
    }
}
