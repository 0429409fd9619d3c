//! `MatMul` and `Gemm` as a `Product`, which takes over the transpositions and scalings of their operands.

use super::applies;
use crate::prelude::*;

/// A factor outside this range may be all that keeps the sums from overflowing or vanishing, so it stays in front.
const MOVABLE_FACTORS: std::ops::RangeInclusive<f64> = 1e-4..=1e4;

pub(crate) fn rules() -> Vec<Rule> {
    vec![Rule::new("product", node_of([OpKind::MatMul, OpKind::Gemm]), lower)]
}

/// An operand, as a matrix that may be transposed, times a number.
struct Factor {
    matrix: ValueId,
    is_transposed: bool,
    scale: f64,
}

impl Factor {
    fn of(found: &Match<'_, '_>, matrix: ValueId, is_transposed: bool, may_transpose: bool) -> Self {
        let mut factor = Self { matrix, is_transposed, scale: 1.0 };
        while let Some(earlier) = factor
            .before_scaling(found)
            .or_else(|| factor.before_transposition(found).filter(|_| may_transpose))
        {
            factor = earlier;
        }
        factor
    }

    fn before_scaling(&self, found: &Match<'_, '_>) -> Option<Self> {
        let node = found.node(self.matrix).filter(|_| found.graph().uses(self.matrix).len() == 1)?;
        let (matrix, scale) = match (node.op.kind(), node.operands()) {
            (OpKind::Mul, &[a, b]) if found.number(b).is_none() => (b?, self.scale * found.number(a)?),
            (OpKind::Mul, &[a, b]) => (a?, self.scale * found.number(b)?),
            (OpKind::Div, &[a, b]) => (a?, self.scale / found.number(b)?),
            _ => return None,
        };
        let is_movable =
            MOVABLE_FACTORS.contains(&scale.abs()) && found.rank(matrix)? == found.rank(self.matrix)?;
        is_movable.then_some(Self { matrix, scale, ..*self })
    }

    fn before_transposition(&self, found: &Match<'_, '_>) -> Option<Self> {
        let rank = found.rank(self.matrix).filter(|&rank| rank >= 2)?;
        let mut order = found.op::<ops::Transpose>(self.matrix)?.permutation(rank).ok()?;
        order.swap(rank - 2, rank - 1);
        let matrix = found.node(self.matrix)?.input(0).filter(|&matrix| found.rank(matrix).is_some())?;
        order.is_sorted().then_some(Self { matrix, is_transposed: !self.is_transposed, ..*self })
    }
}

/// The constant matrix of `f16` or `bf16` that `value` is in `f32`, if the back end's products take it as it is.
pub(crate) fn narrow_matrix(found: &Match<'_, '_>, value: ValueId) -> Option<ValueId> {
    found.context.backend?.capabilities().single_precision.then_some(())?;
    let narrow = found.node(value).filter(|node| node.op.kind() == OpKind::Cast)?.input(0)?;
    let matrix = found.tensor(narrow)?;
    (matrix.dtype().is_half() && matrix.rank() == 2 && found.dtype(value)? == DType::F32).then_some(narrow)
}

fn lower(found: &mut Match<'_, '_>) -> Option<Patch> {
    use ops::Argument::{Constant, Running};
    applies(found, |wanted| wanted.epilogues)?;
    let gemm = found.op::<ops::Gemm>(found.output()).cloned().unwrap_or_default();
    let (a, b) = (found.input(0)?, found.input(1)?);
    let (a_rank, b_rank) = (found.rank(a)?, found.rank(b)?);
    if b_rank < 2 {
        return None;
    }
    let b = narrow_matrix(found, b).unwrap_or(b);
    // Only a batch that is one tall matrix can use packed weights.
    let a = Factor::of(found, a, gemm.transA, a_rank == 2 || found.tensor(b).is_none());
    let b = Factor::of(found, b, gemm.transB, true);
    let mut product =
        ops::Product { transpose_a: a.is_transposed, transpose_b: b.is_transposed, ..Default::default() };
    let scale = (f64::from(gemm.alpha) * a.scale * b.scale) as f32;
    if scale != 1.0 {
        product.epilogue.0.push(ops::Step::new(ops::Function::Mul, [Running, Constant(scale)]));
    }
    let product = found.apply(product, [a.matrix, b.matrix])?;
    add_term(found, product)
}

/// Replaces the root by `product`, plus the term that the root adds if it is a `Gemm`.
pub(super) fn add_term(found: &mut Match<'_, '_>, product: ValueId) -> Option<Patch> {
    let gemm = found.op::<ops::Gemm>(found.output()).cloned().unwrap_or_default();
    let Some(mut term) = found.input(2).filter(|_| gemm.beta != 0.0) else {
        return found.replace_by(product);
    };
    if gemm.beta != 1.0 {
        term = found.build(|graph| {
            let beta = graph.scalar(graph.dtype(term)?, gemm.beta.into())?;
            graph.apply(ops::Mul, [term, beta])
        })?;
    }
    found.replace(ops::Add, [product, term])
}
