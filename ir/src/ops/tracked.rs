//! The symbolic elements of small tensors, for the operators that only move them about.

use super::prelude::*;
use crate::{CONTENTS_LIMIT, Lengths};

/// A small integer tensor of fixed shape.
pub(super) struct Tracked {
    pub(super) shape: Lengths,
    pub(super) elements: Vec<Dim>,
}

impl Tracked {
    pub(super) fn of(operands: &Operands<'_>, index: usize) -> Option<Self> {
        let shape = operands.fact(index).ok()?.fixed_shape()?;
        // The other axes of an empty tensor must be short too.
        let span = shape.iter().try_fold(1usize, |span, &length| span.checked_mul(length.max(1)));
        span.filter(|&span| span <= CONTENTS_LIMIT)?;
        Some(Self { shape, elements: operands.contents(index).ok()?.into_owned() })
    }

    /// The elements of the first result of `op`, where `source` turns each one's coordinates into those in this tensor.
    pub(super) fn rearranged(
        &self,
        op: &dyn Operator,
        operands: &Operands<'_>,
        source: &dyn Fn(&[usize]) -> Option<Lengths>,
    ) -> Option<Vec<Dim>> {
        let dims = op.shapes(operands).ok()?.0.into_iter().next()??;
        let shape: Lengths = dims.iter().map(Dim::as_usize).collect::<Option<_>>()?;
        let element = |mut position: usize| {
            let mut at = shape.clone();
            for coordinate in at.iter_mut().rev() {
                (*coordinate, position) = (position % *coordinate, position / *coordinate);
            }
            let from = source(&at)?.iter().zip(&self.shape).fold(0, |from, (k, length)| from * length + k);
            self.elements.get(from).cloned()
        };
        (0..shape.iter().product()).map(element).collect()
    }
}

/// The elements of the first operand, for an operator that keeps them in order.
pub(super) fn same_elements(operands: &Operands<'_>) -> Option<Vec<Dim>> {
    Some(operands.fact(0).ok()?.contents()?.into_owned())
}

/// The types of an operator whose result has the first operand's, and whose operands at `indices` are integers.
pub(super) fn indexed_by(operands: &Operands<'_>, indices: &[usize]) -> Result<Types> {
    for &index in indices.iter().filter(|&&index| operands.has(index)) {
        let fact = operands.fact(index)?;
        ensure!(fact.ty.dtype()?.is_integer(), "input {index} is {fact}, but must hold integers");
    }
    Ok(smallvec![operands.dtype(0)?.into()])
}

/// A shape of which only the rank is known.
pub(super) fn unknown_dims(rank: usize) -> Shape {
    smallvec![Dim::UNKNOWN; rank]
}

/// What a step of a shape rule found, or `None` if that is not known yet.
pub(super) fn if_known<T>(step: Inferred<T>) -> Result<Option<T>> {
    match step {
        Ok(found) => Ok(Some(found)),
        Err(Stop::Unknown) => Ok(None),
        Err(Stop::Invalid(error)) => Err(error),
    }
}
