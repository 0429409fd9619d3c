//! Shape arithmetic that the symbolic facts make unnecessary.

use crate::prelude::*;

pub(super) fn rules() -> Vec<Rule> {
    vec![
        Rule::new("constant-reshape", op(OpKind::Reshape, []), constant_reshape),
        Rule::new("constant-expand", op(OpKind::Expand, []), constant_expand),
    ]
}

/// The constant target under which a `Reshape` takes the shape `from` to `to`, whatever the symbols turn out to be.
///
/// A -1 is ambiguous when another length is zero, so it is used beside symbols only at `given_wildcard`, the axis
/// where the model has one already.
pub(crate) fn reshape_target(from: &[Dim], to: &[Dim], given_wildcard: Option<usize>) -> Option<Vec<i64>> {
    let entry = |(axis, dim): (usize, &Dim)| match dim.as_i64() {
        Some(length @ 1..) => length,
        _ if from.get(axis).is_some_and(|copied| copied.same_as(dim)) => 0,
        _ => -1,
    };
    let target: Vec<_> = to.iter().enumerate().map(entry).collect();
    let mut wildcards = (0..target.len()).filter(|&axis| target[axis] == -1);
    let is_determined = |open| (0..to.len()).all(|axis| axis == open || Dim::ZERO.is_less_than(&to[axis]));
    match (wildcards.next(), wildcards.next()) {
        (None, _) => Some(target),
        (Some(open), None) if given_wildcard == Some(open) || is_determined(open) => Some(target),
        _ => None,
    }
}

/// The axis at which a `Reshape` has a -1.
pub(super) fn wildcard_of(reshape: NodeRef<'_>) -> Option<usize> {
    reshape.fact(1)?.contents()?.iter().position(|entry| *entry == -1)
}

fn constant_reshape(found: &mut Match<'_, '_>) -> Option<Patch> {
    let x = found.input(0);
    if found.tensor(found.input(1)).is_some() {
        return None;
    }
    let (from, to) = (found.dims(x).unwrap_or_default(), found.dims(found.output())?);
    let Some(target) = reshape_target(from, to, wildcard_of(found.root())) else {
        return found.decline(format_args!("no constant target takes {from:?} to {to:?} for every size"));
    };
    let target = found.ints(&target);
    found.replace(ops::Reshape::default(), [x, Some(target)])
}

/// An axis that an `Expand` leaves as it is can be given as 1.
fn constant_expand(found: &mut Match<'_, '_>) -> Option<Patch> {
    let x = found.input(0);
    if found.tensor(found.input(1)).is_some() {
        return None;
    }
    let (from, to) = (found.dims(x)?, found.dims(found.output())?);
    let is_kept =
        |axis: usize| (axis + from.len()).checked_sub(to.len()).is_some_and(|k| from[k].same_as(&to[axis]));
    let entry = |axis| if is_kept(axis) { Some(1) } else { to[axis].as_i64() };
    let target: Vec<_> = (0..to.len()).map(entry).collect::<Option<_>>()?;
    let target = found.ints(&target);
    found.replace(ops::Expand, [x, Some(target)])
}
