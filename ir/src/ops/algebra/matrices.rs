//! `Det` and `GroupedMatMul`.

use crate::ops::prelude::*;

operator! {
    /// The determinants of a batch of square matrices.
    Det(since 11, inputs 1..=1)
}

impl Operator for Det {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok([operands.float_dtype([0])?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        match operands.shape(0)? {
            [batch @ .., rows, columns] if !rows.differs_from(columns) => Ok(batch.into()),
            other => bail!("the shape {other:?} is not that of square matrices"),
        }
    }
}

operator! {
    /// Multiplies each row by the matrices that are selected for it, as a mixture of experts does.
    ///
    /// The operands are the rows, the stack of matrices, the selections and a bias for each matrix.
    #[allow(non_snake_case, reason = "the name is the specification's")]
    GroupedMatMul(since 29, inputs 3..=4) { transB: bool = false }
}

impl Operator for GroupedMatMul {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok([operands.float_dtype([0, 1, 3])?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let ([rows, depth], [groups, a, b], [selected, selections]) =
            (operands.dims(0)?, operands.dims(1)?, operands.dims(2)?);
        let (inner, columns) = if self.transB { (b, a) } else { (a, b) };
        unify("the inner lengths of the input and the weights", &depth, &inner)?;
        operands.expect_shape("the bias", 3, &[groups, columns.clone()])?;
        Ok([unify("the rows of the input and of the indices", &rows, &selected)?, selections, columns][..]
            .into())
    }
}
