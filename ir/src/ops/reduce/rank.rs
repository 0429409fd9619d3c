//! Operators that find the greatest or least elements along an axis. A NaN counts as the extreme that is sought, except
//! in [`TopK`], where it is greater than every number.

use super::cumulative::along;
use super::fold::reduced_shape;
use crate::ops::elementwise::Class;
use crate::ops::prelude::*;

macro_rules! positions {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        operator! {
            $(#[$doc])*
            $name(since 1, inputs 1..=1) { axis: i64 = 0, keepdims: bool = true, select_last_index: bool = false }
        }

        impl Operator for $name {
            fn types(&self, operands: &Operands<'_>) -> Result<Types> {
                Class::Numbers.same(operands).map(|_| [DType::I64.into()].into())
            }

            fn shapes(&self, operands: &Operands<'_>) -> Inferred {
                position_shape(operands, self.axis, self.keepdims)
            }
        }
    )*};
}

positions! {
    /// The position of the greatest element.
    ArgMax;
    /// The position of the least element.
    ArgMin;
}

fn position_shape(operands: &Operands<'_>, axis: i64, keepdims: bool) -> Inferred {
    let dims = operands.shape(0)?;
    let axis = resolve_axis(axis, dims.len())?;
    let shape = reduced_shape(dims, |other| other == axis, keepdims);
    let needs_a_position = Dim::ZERO.is_less_than(&shape.iter().product());
    ensure!(
        dims[axis] != 0 || !needs_a_position,
        "axis {axis} of {} has no elements to choose from",
        operands.fact(0)?
    );
    Ok(shape.into())
}

operator! {
    /// 1 at the first greatest element along an axis, and 0 elsewhere.
    Hardmax(since 1, inputs 1..=1) { axis: i64 = -1 }
}

impl Operator for Hardmax {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        crate::ops::normalize::flatten_from_axis(draft)
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Class::Floats.same(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        along(operands, Some(self.axis))
    }
}

operator! {
    /// The `k` greatest or least elements along an axis, and their positions. Of equal elements the first wins.
    TopK(since 1, inputs 2..=2) { axis: i64 = -1, largest: bool = true, sorted: bool = true }
}

impl Operator for TopK {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        if let Some(k) = draft.take("k")? {
            let k = draft.graph.ints(&[k]);
            draft.set_input(1, k);
        }
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Class::Integers.check(operands, 1..2)?;
        Ok(smallvec![Class::Numbers.check(operands, 0..1)?.into(), DType::I64.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (mut shape, k) = (Shape::from(operands.shape(0)?), operands.scalar(1)?);
        let axis = resolve_axis(self.axis, shape.len())?;
        let impossible = k.is_less_than(&Dim::ZERO) || shape[axis].is_less_than(&k);
        ensure!(!impossible, "cannot take the top {k} elements along axis {axis} of {}", operands.fact(0)?);
        shape[axis] = k;
        Ok([shape.clone(), shape].into_iter().collect())
    }
}
