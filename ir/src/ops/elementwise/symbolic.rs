//! Elementwise arithmetic on the symbolic contents of small integer tensors.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::rules::broadcast_all;
use crate::fact::tracks_contents;
use crate::ops::prelude::*;

/// The elements of an operand, if it is small and of a type that carries symbolic contents.
pub(in crate::ops) fn tracked<'a>(operands: &Operands<'a>, index: usize) -> Option<Cow<'a, [Dim]>> {
    let fact = operands.fact(index).ok()?;
    let small = fact.element_count().as_usize()? <= crate::CONTENTS_LIMIT;
    (small && tracks_contents(fact.dtype()?)).then(|| operands.contents(index).ok())?
}

/// Applies `function` to the elements of the operands at each position of their broadcast.
pub(super) fn zip(operands: &Operands<'_>, function: impl Fn(&[Dim]) -> Dim) -> Option<Vec<Dim>> {
    let shape = broadcast_all(operands).ok()?.0.pop()??;
    let shape: Vec<usize> = shape.iter().map(Dim::as_usize).collect::<Option<_>>()?;
    let sources: Vec<_> = (0..operands.count())
        .map(|index| Some((tracked(operands, index)?, operands.fact(index).ok()?.fixed_shape()?)))
        .collect::<Option<_>>()?;
    let at = |position: usize| {
        let elements = sources.iter().map(|(elements, own)| {
            let (mut rest, mut offset, mut stride) = (position, 0, 1);
            for (&length, &own_length) in shape.iter().rev().zip(own.iter().rev()) {
                offset += rest % length % own_length * stride;
                (rest, stride) = (rest / length, stride * own_length);
            }
            elements[offset].clone()
        });
        function(&elements.collect::<SmallVec<[_; 3]>>())
    };
    Some((0..shape.iter().product()).map(at).collect())
}

/// A Boolean, from whether it certainly holds and whether it certainly does not.
pub(super) fn truth(holds: bool, fails: bool) -> Dim {
    match (holds, fails) {
        (true, _) => Dim::ONE,
        (_, true) => Dim::ZERO,
        _ => Dim::UNKNOWN,
    }
}

pub(super) fn less(a: &Dim, b: &Dim) -> Dim {
    truth(a.is_less_than(b), b.is_at_most(a))
}

pub(super) fn at_most(a: &Dim, b: &Dim) -> Dim {
    truth(a.is_at_most(b), b.is_less_than(a))
}

pub(super) fn unequal(a: &Dim, b: &Dim) -> Dim {
    truth(a.differs_from(b), a.same_as(b))
}

/// The quotient, rounded towards zero.
pub(super) fn truncated_quotient(a: &Dim, b: &Dim) -> Dim {
    let signed = |dim: &Dim| [1, -1].into_iter().find(|&sign| (dim * sign).is_non_negative());
    match (signed(a), signed(b)) {
        (Some(of_a), Some(of_b)) => (a * of_a).div_floor(b * of_b) * (of_a * of_b),
        _ => a.div_exact(b).unwrap_or(Dim::UNKNOWN),
    }
}

/// What is left of `a` after a division that rounds towards zero if `truncates`, and else down.
pub(super) fn remainder(a: &Dim, b: &Dim, truncates: bool) -> Dim {
    let quotient = if truncates { truncated_quotient(a, b) } else { a.div_floor(b) };
    if quotient.is_unknown() { quotient } else { a - quotient * b }
}

pub(super) fn power(base: &Dim, exponent: &Dim) -> Dim {
    let count = exponent.as_usize().filter(|&count| count < 64);
    count.map_or(Dim::UNKNOWN, |count| std::iter::repeat_n(base, count).product())
}
