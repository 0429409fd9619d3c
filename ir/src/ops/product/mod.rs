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

/// `value`, times a factor unless that is one.
fn scaled(graph: &mut Graph, value: ValueId, factor: f32) -> Result<ValueId> {
    if factor == 1.0 {
        return Ok(value);
    }
    let dtype = graph.dtype(value)?;
    ensure!(
        dtype.is_float() || factor.fract() == 0.0,
        Unsupported,
        "cannot scale a batch of {dtype} products by {factor}"
    );
    let factor = graph.scalar(dtype, factor.into())?;
    graph.apply(Mul, [value, factor])
}

impl Gemm {
    /// From opset 29, `A` may have any rank. As a [`MatMul`], that can be exported at every opset.
    fn of_any_rank(&self, draft: &mut Draft<'_>) -> Result<ValueId> {
        let mut factors = [draft.required(0)?, draft.required(1)?];
        let graph = &mut *draft.graph;
        let b = graph.fact(factors[1]);
        ensure!(b.rank().is_none_or(|rank| rank == 2), "input 1 is {b}, but must have rank 2");
        if self.transA
            && let rank @ 2.. = graph.dims(factors[0])?.len()
        {
            let order: Vec<_> = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
            factors[0] = graph.apply(Transpose::new(&order), [factors[0]])?;
        }
        if self.transB {
            factors[1] = graph.apply(Transpose::new(&[1, 0]), [factors[1]])?;
        }
        let product = graph.apply(MatMul, factors)?;
        let product = scaled(graph, product, self.alpha)?;
        let Some(&Some(term)) = draft.inputs.get(2).filter(|_| self.beta != 0.0) else { return Ok(product) };
        if let (Some(dims), Some(shape)) = (graph.fact(term).dims(), graph.fact(product).dims()) {
            check_broadcasts_to("input C", dims, shape)?;
        }
        let term = scaled(graph, term, self.beta)?;
        graph.apply(Add, [product, term])
    }
}

impl Operator for Gemm {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        if draft.opset < 7 {
            draft.take::<bool>("broadcast")?;
        }
        if draft.opset >= 29 && draft.graph.fact(draft.required(0)?).rank() != Some(2) {
            let gemm = draft.take::<Self>("")?.unwrap_or_default();
            if let Some(name) = draft.attributes.keys().next() {
                bail!(Model, "Gemm has no attribute `{name}`");
            }
            draft.replacement = Some(vec![gemm.of_any_rank(draft)?]);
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
