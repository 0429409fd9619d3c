//! The `Reduce` operators.

use smallvec::SmallVec;

use super::formula::Formula;
use crate::ops::elementwise::{Class, tracked};
use crate::ops::prelude::*;

/// For each axis, whether a reduction that lists `axes` runs over it.
pub fn reduced_axes(axes: &[i64], noop_with_empty_axes: bool, rank: usize) -> Result<SmallVec<[bool; 8]>> {
    let listed = resolve_axes(axes, rank)?;
    Ok((0..rank).map(|axis| listed.contains(&axis) || (axes.is_empty() && !noop_with_empty_axes)).collect())
}

pub(super) fn reduced_shape(dims: &[Dim], is_reduced: impl Fn(usize) -> bool, keepdims: bool) -> Shape {
    let result = |(axis, dim): (usize, &Dim)| {
        if is_reduced(axis) { keepdims.then_some(Dim::ONE) } else { Some(dim.clone()) }
    };
    dims.iter().enumerate().filter_map(result).collect()
}

fn listed_axes(operands: &Operands<'_>) -> Inferred<Vec<i64>> {
    if operands.has(1) { operands.ints(1) } else { Ok(Vec::new()) }
}

fn shapes(operands: &Operands<'_>, keepdims: bool, noop: bool) -> Inferred {
    let axes = match listed_axes(operands) {
        Err(Stop::Unknown) => return shapes_for_unknown_axes(operands, keepdims),
        axes => axes?,
    };
    if axes.is_empty() && !noop && !keepdims {
        return Ok(Shape::new().into());
    }
    let dims = operands.shape(0)?;
    let reduced = reduced_axes(&axes, noop, dims.len())?;
    Ok(reduced_shape(dims, |axis| reduced[axis], keepdims).into())
}

fn shapes_for_unknown_axes(operands: &Operands<'_>, keepdims: bool) -> Inferred {
    let rank = operands.shape(0)?.len();
    let removed = if keepdims { Some(0) } else { operands.fact(1)?.element_count().as_usize() };
    let rank = removed.and_then(|removed| rank.checked_sub(removed)).ok_or(Stop::Unknown)?;
    Ok(Shape::from_elem(Dim::UNKNOWN, rank).into())
}

/// Each entry gives the operand's class, and perhaps how to combine two symbolic elements or how to decompose it.
macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident: $class:ident $(, |$a:ident, $b:ident| $combine:expr)? $(=> $formula:ident)?;)*) => {$(
        operator! {
            $(#[$doc])*
            $name(since 1, inputs 1..=2) { keepdims: bool = true, noop_with_empty_axes: bool = false }
        }

        impl Operator for $name {
            fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
                draft.attribute_to_input("axes", 1)
            }

            fn types(&self, operands: &Operands<'_>) -> Result<Types> {
                Ok([Class::$class.check(operands, 0..1)?.into()].into())
            }

            fn shapes(&self, operands: &Operands<'_>) -> Inferred {
                shapes(operands, self.keepdims, self.noop_with_empty_axes)
            }

            $(fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
                // This has the right number of elements only if all of them are reduced to one.
                Some(vec![tracked(operands, 0)?.iter().cloned().reduce(|$a, $b| $combine)?])
            })?

            $(fn is_composite(&self) -> bool {
                true
            }

            fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
                let (keepdims, noop_with_empty_axes) = (self.keepdims, self.noop_with_empty_axes);
                Ok(vec![Formula::$formula.build(graph, node, ReduceSum { keepdims, noop_with_empty_axes })?])
            })?
        }
    )*};
}

reductions! {
    /// The sum over the axes that the second operand lists.
    ReduceSum: Numbers, |a, b| a + b;
    /// The mean.
    ReduceMean: Numbers;
    /// The product.
    ReduceProd: Numbers, |a, b| a * b;
    /// The greatest element, or NaN if there is one.
    ReduceMax: NumbersOrBooleans, |a, b| a.maximum(b);
    /// The least element, or NaN if there is one.
    ReduceMin: NumbersOrBooleans, |a, b| a.minimum(b);
    /// The sum of the magnitudes.
    ReduceL1: Numbers => L1;
    /// The square root of the sum of the squares.
    ReduceL2: Numbers => L2;
    /// The sum of the squares.
    ReduceSumSquare: Numbers => SumSquare;
    /// The logarithm of the sum.
    ReduceLogSum: Numbers => LogSum;
    /// The logarithm of the sum of the exponentials.
    ReduceLogSumExp: Numbers => LogSumExp;
}
