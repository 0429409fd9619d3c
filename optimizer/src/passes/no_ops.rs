//! Nodes whose result is their first operand.

use OpKind::*;

use crate::prelude::*;

pub(super) fn rules() -> Vec<Rule> {
    vec![
        no_op("identity", [Identity], |_| Some(true)),
        no_op("inference-dropout", [Dropout], |found| Some(!found.root().is_random())),
        no_op("same-type-cast", [Cast, BitCast], |found| {
            Some(found.dtype(found.input(0))? == found.dtype(found.output())?)
        }),
        no_op("same-shape", [Reshape, Flatten, Squeeze, Unsqueeze, Expand, Tile], keeps_shape),
        no_op("whole-slice", [Slice], |found| {
            Some(keeps_shape(found)? && all_are(found, 4, |step| step > 0)?)
        }),
        no_op("whole-gather", [Gather], gathers_all_in_order),
        no_op("zero-pad", [Pad], |found| all_are(found, 1, |amount| amount == 0)),
        no_op("identity-transpose", [Transpose], |found| {
            let transpose = found.op::<ops::Transpose>(found.output())?;
            Some(transpose.permutation(found.rank(found.output())?).ok()?.is_sorted())
        }),
        no_op("single-operand", [Concat, Sum, Mean, Min, Max, Clip], |found| {
            Some(found.root().inputs.len() == 1)
        }),
        no_op("single-part", [Split], |found| Some(found.root().outputs.len() == 1)),
    ]
}

fn no_op<const N: usize>(
    name: &'static str,
    kinds: [OpKind; N],
    test: fn(&Match<'_, '_>) -> Option<bool>,
) -> Rule {
    Rule::new(name, node_of(kinds), move |found| test(found)?.then(|| found.replace_by(found.input(0)))?)
}

fn keeps_shape(found: &Match<'_, '_>) -> Option<bool> {
    Some(found.has_output_shape(found.input(0)))
}

/// Whether an integer operand is left out, or is a constant whose elements all pass the test.
fn all_are(found: &Match<'_, '_>, input: usize, test: fn(i64) -> bool) -> Option<bool> {
    Some(found.input(input).is_none() || found.integers(found.input(input))?.into_iter().all(test))
}

fn gathers_all_in_order(found: &Match<'_, '_>) -> Option<bool> {
    let indices = found.input(1);
    Some(
        keeps_shape(found)?
            && found.rank(indices)? == 1
            && found.integers(indices)?.iter().zip(0..).all(|(&a, b)| a == b),
    )
}
