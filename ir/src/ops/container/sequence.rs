//! Sequences of tensors.

use crate::ops::prelude::*;
use crate::ops::tracked::indexed_by;

fn sequence_of(item: impl Into<Type>) -> Types {
    smallvec![Type::Sequence(Box::new(item.into()))]
}

/// The type of the items of the first operand.
fn item_type(operands: &Operands<'_>) -> Result<Type> {
    let fact = operands.fact(0)?;
    let Type::Sequence(item) = &fact.ty else { bail!("input 0 is {fact}, but must be a sequence") };
    Ok((**item).clone())
}

/// The shape that covers the first `count` operands.
fn covering(operands: &Operands<'_>, count: usize) -> Inferred {
    let mut covered = operands.fact(0)?.without_contents();
    for index in 1..count {
        covered.shape = covered.common_shape(operands.fact(index)?);
    }
    Ok([covered.shape].into_iter().collect())
}

operator! {
    /// A sequence of no tensors.
    SequenceEmpty(since 11, inputs 0..=0) { dtype: DType = DType::F32 }
}

impl Operator for SequenceEmpty {
    fn types(&self, _: &Operands<'_>) -> Result<Types> {
        Ok(sequence_of(self.dtype))
    }

    fn shapes(&self, _: &Operands<'_>) -> Inferred {
        Err(Stop::Unknown)
    }
}

operator! {
    /// The sequence of its operands.
    SequenceConstruct(since 11, inputs 1..)
}

impl Operator for SequenceConstruct {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(sequence_of(operands.common_dtype(0..operands.count())?))
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        covering(operands, operands.count())
    }
}

operator! {
    /// A sequence with one more item, at a position or else at the end.
    SequenceInsert(since 11, inputs 2..=3)
}

impl Operator for SequenceInsert {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let (item, new) = (item_type(operands)?, operands.fact(1)?);
        ensure!(new.ty == item, "cannot insert {new} in a sequence of {item}");
        Ok(sequence_of(item))
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        covering(operands, 2)
    }
}

operator! {
    /// A sequence without the item at a position, or else without its last.
    SequenceErase(since 11, inputs 1..=2)
}

impl Operator for SequenceErase {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        item_type(operands).map(sequence_of)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        covering(operands, 1)
    }
}

operator! {
    /// The item at a position.
    SequenceAt(since 11, inputs 2..=2)
}

impl Operator for SequenceAt {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(smallvec![item_type(operands)?])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        covering(operands, 1)
    }
}

operator! {
    /// The number of items.
    SequenceLength(since 11, inputs 1..=1)
}

impl Operator for SequenceLength {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        item_type(operands).map(|_| smallvec![DType::I64.into()])
    }

    fn shapes(&self, _: &Operands<'_>) -> Inferred {
        Ok(Shape::new().into())
    }
}

operator! {
    /// Cuts a tensor along an axis: into the given lengths, into parts of one given length, or else into single slices,
    /// which keep that axis only with `keepdims`.
    SplitToSequence(since 11, inputs 1..=2) { axis: i64 = 0, keepdims: bool = true }
}

impl Operator for SplitToSequence {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(sequence_of(indexed_by(operands, &[1])?.remove(0)))
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let mut shape = Shape::from(operands.shape(0)?);
        let axis = resolve_axis(self.axis, shape.len())?;
        if operands.has(1) {
            shape[axis] = Dim::UNKNOWN;
        } else if self.keepdims {
            shape[axis] = Dim::ONE;
        } else {
            shape.remove(axis);
        }
        Ok(shape.into())
    }
}

operator! {
    /// Joins the items along an axis of theirs, or stacks them along a new one.
    ConcatFromSequence(since 11, inputs 1..=1) { axis: i64, new_axis: bool = false }
}

impl Operator for ConcatFromSequence {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(smallvec![item_type(operands)?.dtype()?.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let mut shape = Shape::from(operands.shape(0)?);
        let axis = resolve_axis(self.axis, shape.len() + usize::from(self.new_axis))?;
        if self.new_axis {
            shape.insert(axis, Dim::UNKNOWN);
        } else {
            shape[axis] = Dim::UNKNOWN;
        }
        Ok(shape.into())
    }
}
