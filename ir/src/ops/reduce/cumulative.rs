//! Running totals along an axis.

use crate::ops::elementwise::Class;
use crate::ops::prelude::*;

macro_rules! running_totals {
    ($($(#[$doc:meta])* $name:ident($since:literal);)*) => {$(
        operator! { $(#[$doc])* $name(since $since, inputs 2..=2) { exclusive: bool = false, reverse: bool = false } }

        impl Operator for $name {
            fn types(&self, operands: &Operands<'_>) -> Result<Types> {
                Class::Integers.check(operands, 1..2)?;
                Ok([Class::Numbers.check(operands, 0..1)?.into()].into())
            }

            fn shapes(&self, operands: &Operands<'_>) -> Inferred {
                along(operands, operands.scalar(1)?.as_i64())
            }
        }
    )*};
}

running_totals! {
    /// The running sum along the axis that the second operand gives.
    CumSum(11);
    /// The running product along the axis that the second operand gives.
    CumProd(26);
}

/// The first operand's shape, which must have this axis.
pub(super) fn along(operands: &Operands<'_>, axis: Option<i64>) -> Inferred {
    let dims = operands.shape(0)?;
    axis.map(|axis| resolve_axis(axis, dims.len())).transpose()?;
    Ok(dims.into())
}

operator! {
    /// The logarithm of the running sum of the exponentials.
    LogCumSumExp(since 29, inputs 1..=1) { axis: i64 = 0 }
}

impl Operator for LogCumSumExp {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Class::Floats.same(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        along(operands, Some(self.axis))
    }
}
