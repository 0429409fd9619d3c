//! Matrix products.

mod fused;

pub use fused::{FusedConv, FusedMatMul};

use crate::ops::prelude::*;

operator! {
    /// The matrix product of NumPy: leading axes broadcast, and a vector is a row on the left or a column on the right.
    MatMul(since 1, inputs 2..=2)
}

operator! {
    /// `alpha * A * B + beta * C`, where the matrices `A` and `B` may be transposed first.
    #[allow(non_snake_case, reason = "the names are the specification's")]
    Gemm(since 1, inputs 2..=3) { alpha: f32 = 1.0, beta: f32 = 1.0, transA: bool = false, transB: bool = false }
}

/// The shape of a [`MatMul`] whose operands, unless they are vectors, may have their last two axes exchanged.
pub fn product_shape(a: &[Dim], b: &[Dim], [transpose_a, transpose_b]: [bool; 2]) -> Result<Shape> {
    /// The batch axes, the axis that is kept, and the one that is summed over.
    fn parts(dims: &[Dim], sums_last: bool) -> Option<(&[Dim], Option<&Dim>, &Dim)> {
        match dims {
            [] => None,
            [depth] => Some((&[], None, depth)),
            [batch @ .., kept, depth] if sums_last => Some((batch, Some(kept), depth)),
            [batch @ .., depth, kept] => Some((batch, Some(kept), depth)),
        }
    }
    let fail = |cause: &str| error!("cannot multiply matrices of shapes {a:?} and {b:?}: {cause}");
    let ((a_batch, rows, a_depth), (b_batch, columns, b_depth)) =
        parts(a, !transpose_a).zip(parts(b, transpose_b)).ok_or_else(|| fail("one is a scalar"))?;
    if a_depth.differs_from(b_depth) {
        return Err(fail(&format!("the inner sizes are {a_depth} and {b_depth}")));
    }
    let mut shape = broadcast(a_batch, b_batch).ok_or_else(|| fail("the leading axes do not broadcast"))?;
    shape.extend(rows.into_iter().chain(columns).cloned());
    Ok(shape)
}

fn number_type(operands: &Operands<'_>) -> Result<Types> {
    let dtype = operands.common_dtype(0..operands.count())?;
    ensure!(dtype.is_float() || dtype.is_integer(), "cannot multiply matrices of type {dtype}");
    Ok([dtype.into()].into())
}

impl Operator for MatMul {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        number_type(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(product_shape(operands.shape(0)?, operands.shape(1)?, [false; 2])?.into())
    }
}

impl Operator for Gemm {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        if draft.opset < 7 {
            draft.take::<bool>("broadcast")?;
        }
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        number_type(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let shape =
            product_shape(&operands.dims::<2>(0)?, &operands.dims::<2>(1)?, [self.transA, self.transB])?;
        if let Some(term) = operands.fact(2).ok().and_then(Fact::dims) {
            check_broadcasts_to("input C", term, &shape)?;
        }
        Ok(shape.into())
    }
}
