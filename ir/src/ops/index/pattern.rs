//! Tensors whose elements depend on their own coordinates.

use crate::ops::prelude::*;
use crate::ops::tracked::{if_known, indexed_by};

operator! {
    /// Inserts an axis of a given depth that holds the second of two values at each index, and the first elsewhere.
    OneHot(since 9, inputs 3..=3) { axis: i64 = -1 }
}

impl Operator for OneHot {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(smallvec![operands.dtype(2)?.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let values = operands.fact(2)?;
        ensure!(!values.element_count().differs_from(&2.into()), "the values are {values}, not a pair");
        let depth = if operands.dtype(1)?.is_integer() {
            operands.scalar(1)?
        } else {
            let depth = if_known(operands.constant(1))?.map(Tensor::to_f64).transpose()?;
            depth.map_or(Dim::UNKNOWN, |depth| (depth as i64).into())
        };
        let mut shape = Shape::from(operands.shape(0)?);
        shape.insert(resolve_axis(self.axis, shape.len() + 1)?, depth);
        Ok(shape.into())
    }
}

operator! {
    /// The upper or lower triangle of each matrix, from a given diagonal on, and zeros elsewhere.
    Trilu(since 14, inputs 1..=2) { upper: bool = true }
}

impl Operator for Trilu {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        indexed_by(operands, &[1])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let dims = operands.shape(0)?;
        ensure!(dims.len() >= 2, "{} is not a stack of matrices", operands.fact(0)?);
        Ok(dims.into())
    }
}

operator! {
    /// A matrix of the operand's shape with ones on diagonal `k`.
    EyeLike(since 9, inputs 1..=1) { dtype: Option<DType> = None, k: i64 = 0 }
}

impl Operator for EyeLike {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(smallvec![self.dtype.unwrap_or(operands.dtype(0)?).into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(operands.dims::<2>(0)?[..].into())
    }
}
