//! Formulas that a standard operator computes in one step.

mod activations;
mod normalizations;

use crate::prelude::*;

pub(super) fn rules() -> Vec<Rule> {
    [activations::rules(), normalizations::rules()].into_iter().flatten().collect()
}

/// Puts one operator in place of a whole formula.
fn fuse<const N: usize>(
    found: &mut Match<'_, '_>,
    op: impl Into<Op>,
    operands: [ValueId; N],
) -> Option<Patch> {
    require_fusable(found)?;
    found.replace(op, operands)
}

fn require_fusable(found: &Match<'_, '_>) -> Option<()> {
    let dtype = found.dtype(found.output()).filter(|dtype| dtype.is_float())?;
    found.require(dtype != DType::F64, "the fused operator's constants have less precision than f64")?;
    found.require_unshared()
}
