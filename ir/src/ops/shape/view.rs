//! Operators that keep the elements in order and at most add, remove or merge axes.

use crate::ops::prelude::*;
use crate::ops::tracked::{if_known, indexed_by, same_elements, unknown_dims};

operator! {
    /// Its operand, of any type.
    Identity(since 1, inputs 1..=1)
}

impl Operator for Identity {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(smallvec![operands.fact(0)?.ty.clone()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(operands.shape(0)?.into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        same_elements(operands)
    }
}

operator! {
    /// A matrix whose rows run over the axes before `axis`.
    Flatten(since 1, inputs 1..=1) { axis: i64 = 1 }
}

impl Operator for Flatten {
    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let Some(dims) = operands.fact(0)?.dims() else { return Ok(unknown_dims(2).into()) };
        let rank = dims.len();
        let axis = if self.axis == rank as i64 { rank } else { resolve_axis(self.axis, rank)? };
        Ok([dims[..axis].iter().product(), dims[axis..].iter().product()][..].into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        same_elements(operands)
    }
}

operator! {
    /// Removes the given axes, or else all those of length 1.
    Squeeze(since 1, inputs 1..=2)
}

impl Operator for Squeeze {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        match draft.take::<Vec<i64>>("axes")? {
            Some(axes) if !axes.is_empty() => {
                let axes = draft.graph.ints(&axes);
                draft.set_input(1, axes);
            }
            _ => {}
        }
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        indexed_by(operands, &[1])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let dims = operands.shape(0)?;
        if !operands.has(1) {
            let kept: Shape = dims.iter().filter(|&dim| *dim != 1).cloned().collect();
            let is_certain = kept.iter().all(|dim| dim.differs_from(&Dim::ONE));
            return if is_certain { Ok(kept.into()) } else { Err(Stop::Unknown) };
        }
        let Some(axes) = if_known(operands.ints(1))? else {
            let rank = dims.len().checked_sub(operands.contents(1)?.len()).ok_or(Stop::Unknown)?;
            return Ok(unknown_dims(rank).into());
        };
        let axes = resolve_axes(&axes, dims.len())?;
        for &axis in &axes {
            ensure!(!dims[axis].differs_from(&Dim::ONE), "axis {axis} of {dims:?} does not have length 1");
        }
        let kept = (0..dims.len()).filter(|axis| !axes.contains(axis));
        Ok(kept.map(|axis| dims[axis].clone()).collect::<Shape>().into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        same_elements(operands)
    }
}

operator! {
    /// Inserts axes of length 1 at the given positions of the result.
    Unsqueeze(since 1, inputs 2..=2)
}

impl Operator for Unsqueeze {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        draft.attribute_to_input("axes", 1)
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        indexed_by(operands, &[1])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let mut shape = Shape::from(operands.shape(0)?);
        let rank = shape.len() + operands.contents(1)?.len();
        let Some(axes) = if_known(operands.ints(1))? else { return Ok(unknown_dims(rank).into()) };
        let mut axes = resolve_axes(&axes, rank)?;
        axes.sort_unstable();
        axes.into_iter().for_each(|axis| shape.insert(axis, Dim::ONE));
        Ok(shape.into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        same_elements(operands)
    }
}
