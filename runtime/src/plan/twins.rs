//! Steps that put the same question to the same shape rule, as those of a model's repeated blocks do.

use std::collections::HashMap;
use std::mem::discriminant;

use sardonyx_ir::{Dim, Fact, Type};

use super::{Step, Work};

/// Bounds the search among operators that differ only in their attributes.
const MOST_COMPARISONS: usize = 8;

fn outline(fact: &Fact) -> (&Type, Option<&[Dim]>) {
    (&fact.ty, fact.dims())
}

/// For each step, its [twin](Step::twin).
pub(super) fn find(steps: &[Step]) -> Vec<Option<usize>> {
    let mut firsts = HashMap::<_, Vec<usize>>::new();
    let twin = |(index, step): (usize, _)| {
        let &Step { ref op, work: Work::Kernel(_), ref inputs, ref outputs, .. } = step else { return None };
        let inputs =
            inputs.iter().map(|input| (discriminant(&input.source), input.fact.as_ref().map(outline)));
        let outputs = outputs.iter().map(|output| (outline(&output.fact), output.wanted));
        let alike = firsts.entry((op.kind(), Vec::from_iter(inputs), Vec::from_iter(outputs))).or_default();
        let twin = alike.iter().copied().find(|&first| steps[first].op == *op);
        if twin.is_none() && alike.len() < MOST_COMPARISONS {
            alike.push(index);
        }
        twin
    };
    steps.iter().enumerate().map(twin).collect()
}
