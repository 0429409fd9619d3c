//! Operators whose result's size depends on the elements.

use crate::ops::prelude::*;

/// The shape with an unknown length along `axis`; a vector if there is no axis and the operand is flattened.
fn selected(operands: &Operands<'_>, axis: Option<i64>) -> Inferred<Shape> {
    let Some(axis) = axis else { return Ok(smallvec![Dim::UNKNOWN]) };
    let mut shape = Shape::from(operands.shape(0)?);
    let axis = resolve_axis(axis, shape.len())?;
    shape[axis] = Dim::UNKNOWN;
    Ok(shape)
}

operator! {
    /// The coordinates of the elements that are not zero, with a row for each axis.
    NonZero(since 9, inputs 1..=1)
}

impl Operator for NonZero {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        operands.dtype(0).map(|_| smallvec![DType::I64.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok([operands.fact(0)?.rank().map_or(Dim::UNKNOWN, Dim::from), Dim::UNKNOWN][..].into())
    }
}

operator! {
    /// The slices along `axis`, or else the elements, for which a condition holds.
    Compress(since 9, inputs 2..=2) { axis: Option<i64> = None }
}

impl Operator for Compress {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        ensure!(operands.dtype(1)? == DType::Bool, "the condition is {}, not Boolean", operands.fact(1)?);
        Ok(smallvec![operands.dtype(0)?.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        operands.dims::<1>(1)?;
        Ok(selected(operands, self.axis)?.into())
    }
}

operator! {
    /// The distinct slices along `axis`, or else elements; where each first occurs; which one each of the operand's
    /// is; and how often each occurs.
    Unique(since 11, inputs 1..=1) { axis: Option<i64> = None, sorted: bool = true }
}

impl Operator for Unique {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok([operands.dtype(0)?, DType::I64, DType::I64, DType::I64].into_iter().map(Type::from).collect())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let values = selected(operands, self.axis)?;
        let items = match self.axis {
            Some(axis) => operands.shape(0)?[resolve_axis(axis, values.len())?].clone(),
            None => operands.fact(0)?.element_count(),
        };
        Ok([values, smallvec![Dim::UNKNOWN], smallvec![items], smallvec![Dim::UNKNOWN]].into_iter().collect())
    }
}
