//! The type and shape rules that elementwise operators share.

use crate::ops::prelude::*;

/// A set of element types that an operator takes.
#[derive(Clone, Copy)]
pub(in crate::ops) enum Class {
    Floats,
    /// Also those of a byte or less.
    AllFloats,
    Integers,
    Numbers,
    NumbersOrBooleans,
    Booleans,
    Comparable,
}

impl Class {
    /// The one element type of these operands, which must be in the class.
    pub(in crate::ops) fn check(
        self,
        operands: &Operands<'_>,
        indices: std::ops::Range<usize>,
    ) -> Result<DType> {
        let (first, dtype) = (indices.start, operands.common_dtype(indices)?);
        let (float, integer) =
            (dtype.is_float() && dtype.bits() >= 16, dtype.is_integer() && dtype.bits() >= 8);
        let (number, boolean) = (float || integer, dtype == DType::Bool);
        let (admitted, expected) = match self {
            Self::Floats => (float, "floats of at least 16 bits"),
            Self::AllFloats => (dtype.is_float(), "floats"),
            Self::Integers => (integer, "integers of at least 8 bits"),
            Self::Numbers => (number, "integers of at least 8 bits or floats of at least 16"),
            Self::NumbersOrBooleans => (number || boolean, "numbers or Booleans"),
            Self::Booleans => (boolean, "Booleans"),
            Self::Comparable => (number || boolean || dtype == DType::String, "numbers, Booleans or strings"),
        };
        ensure!(admitted, "input {first} is {}, but must hold {expected}", operands.fact(first)?);
        Ok(dtype)
    }

    /// The type of a result that is of the same type as all the operands.
    pub(in crate::ops) fn same(self, operands: &Operands<'_>) -> Result<Types> {
        Ok([self.check(operands, 0..operands.count())?.into()].into())
    }

    /// The type of a result that is of the same type as the first of two operands, which may differ.
    pub(super) fn first(self, operands: &Operands<'_>) -> Result<Types> {
        self.check(operands, 1..2)?;
        Ok([self.check(operands, 0..1)?.into()].into())
    }

    /// The type of a result that says something of operands of one type.
    pub(super) fn predicate(self, operands: &Operands<'_>) -> Result<Types> {
        self.same(operands).map(|_| [DType::Bool.into()].into())
    }
}

/// The shape that all the operands broadcast to.
pub(super) fn broadcast_all(operands: &Operands<'_>) -> Inferred {
    let mut shape = Shape::from(operands.shape(0)?);
    for index in 1..operands.count() {
        let dims = operands.shape(index)?;
        let Some(wider) = broadcast(&shape, dims) else {
            let clashes =
                |&earlier: &usize| operands.shape(earlier).is_ok_and(|own| broadcast(own, dims).is_none());
            let culprit = (0..index).find(clashes).unwrap_or(0);
            bail!("cannot broadcast {} with {}", operands.fact(culprit)?, operands.fact(index)?);
        };
        shape = wider;
    }
    Ok(shape.into())
}

/// Before opset 7 the second operand is broadcast only on request, and from any axis of the first.
pub(super) fn upgrade_broadcast(draft: &mut Draft<'_>) -> Result<()> {
    if draft.opset >= 7 {
        return Ok(());
    }
    match (draft.take("broadcast")?, draft.take("axis")?) {
        (Some(true), Some(axis)) => align_second_operand(draft, axis),
        _ => Ok(()),
    }
}

/// Appends axes of length 1 to the second operand, so that it starts at this axis of the first.
pub(super) fn align_second_operand(draft: &mut Draft<'_>, axis: i64) -> Result<()> {
    let (a, b) = (draft.required(0)?, draft.required(1)?);
    if draft.graph.fact(b).element_count() == 1 {
        return Ok(());
    }
    let (long, short) = (draft.graph.dims(a)?.len(), draft.graph.dims(b)?.len());
    let Some(missing) = long.checked_sub(resolve_axis(axis, long)? + short) else {
        bail!("cannot broadcast {} with {} from axis {axis}", draft.graph.fact(a), draft.graph.fact(b));
    };
    if missing > 0 {
        let axes = draft.graph.ints(&(short as i64..(short + missing) as i64).collect::<Vec<_>>());
        let aligned = draft.graph.apply(Unsqueeze, [b, axes])?;
        draft.set_input(1, aligned);
    }
    Ok(())
}
