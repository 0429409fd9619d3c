//! `Expand` and `Tile`.

use crate::ops::prelude::*;
use crate::ops::tracked::{Tracked, if_known, indexed_by, unknown_dims};

/// The elements of a result that repeats the operand along each axis.
fn repeated(op: &dyn Operator, operands: &Operands<'_>) -> Option<Vec<Dim>> {
    let input = Tracked::of(operands, 0)?;
    input.rearranged(op, operands, &|at| {
        at[at.len() - input.shape.len()..].iter().zip(&input.shape).map(|(k, &n)| k.checked_rem(n)).collect()
    })
}

operator! {
    /// Broadcasts a tensor with a shape.
    Expand(since 8, inputs 2..=2)
}

impl Operator for Expand {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        indexed_by(operands, &[1])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (fact, target) = (operands.fact(0)?, operands.contents(1)?);
        let shape = broadcast(operands.shape(0)?, &target);
        Ok(shape.ok_or_else(|| error!("cannot expand {fact} to {target:?}"))?.into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        repeated(self, operands)
    }
}

operator! {
    /// Repeats a tensor a given number of times along each axis.
    Tile(since 1, inputs 2..=2)
}

impl Operator for Tile {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        // The first version repeats along one axis, and takes that and the count in the type of the data.
        if draft.opset >= 6 || draft.inputs.len() != 3 {
            return Ok(());
        }
        let number = |index| {
            let constant = draft.graph.fact(draft.required(index)?).constant();
            constant
                .ok_or_else(|| error!(Unsupported, "before opset 6, input {index} must be a constant"))?
                .to_f64()
        };
        let rank = draft.graph.dims(draft.required(0)?)?.len();
        let mut repeats = vec![1; rank];
        repeats[resolve_axis(number(2)? as i64, rank)?] = number(1)? as i64;
        draft.inputs.truncate(1);
        draft.inputs.push(Some(draft.graph.ints(&repeats)));
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        indexed_by(operands, &[1])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let Some(repeats) = if_known(operands.contents(1))? else {
            return Ok(unknown_dims(operands.shape(0)?.len()).into());
        };
        let Some(dims) = operands.fact(0)?.dims() else { return Ok(unknown_dims(repeats.len()).into()) };
        let fit = repeats.len() == dims.len() && !repeats.iter().any(|count| count.is_less_than(&Dim::ZERO));
        ensure!(fit, "cannot repeat the axes of {dims:?} {repeats:?} times");
        Ok(dims.iter().zip(&*repeats).map(|(dim, count)| dim * count).collect::<Shape>().into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        repeated(self, operands)
    }
}
