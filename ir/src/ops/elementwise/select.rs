//! Operators that choose each element from one of their operands.

use super::rules::{Class, broadcast_all};
use super::symbolic::{tracked, zip};
use crate::ops::prelude::*;

operator! {
    /// `min(max(x, low), high)`, where either bound may be left out.
    Clip(since 1, inputs 1..=3)
}

impl Operator for Clip {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        if draft.opset < 11 {
            let dtype = draft.graph.dtype(draft.required(0)?)?;
            for (index, name, limit) in [(1, "min", f32::MIN), (2, "max", f32::MAX)] {
                if let Some(bound) =
                    draft.take(name)?.or((draft.opset >= 6 && dtype.is_float()).then_some(limit))
                {
                    let bound = draft.graph.scalar(dtype, bound.into())?;
                    draft.set_input(index, bound);
                }
            }
        }
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Class::Numbers.same(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        for bound in (1..3).filter_map(|index| operands.fact(index).ok()) {
            ensure!(
                !bound.element_count().differs_from(&Dim::ONE),
                "a bound is {bound}, but must be a single value"
            );
        }
        Ok(operands.shape(0)?.into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        let mut elements = tracked(operands, 0)?.into_owned();
        for index in (1..3).filter(|&index| operands.has(index)) {
            let bound = operands.scalar(index).ok()?;
            elements
                .iter_mut()
                .for_each(|x| *x = if index == 1 { x.maximum(&bound) } else { x.minimum(&bound) });
        }
        Some(elements)
    }
}

operator! {
    /// The second operand where the first holds, and the third elsewhere.
    Where(since 9, inputs 3..=3)
}

impl Operator for Where {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Class::Booleans.check(operands, 0..1)?;
        Ok([operands.common_dtype([1, 2])?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        broadcast_all(operands)
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        zip(operands, |elements| match elements[0].as_i64() {
            Some(0) => elements[2].clone(),
            None if elements[1] != elements[2] => Dim::UNKNOWN,
            _ => elements[1].clone(),
        })
    }
}
