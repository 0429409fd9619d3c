//! Functions of two or more tensors that broadcast against each other.

use super::rules::{Class, align_second_operand, broadcast_all, upgrade_broadcast};
use super::symbolic::{at_most, less, power, remainder, truncated_quotient, truth, unequal, zip};
use crate::ops::prelude::*;

/// Each entry gives the operands' class, the rule for the result's type and perhaps the function on symbolic elements,
/// which is folded over the operands.
macro_rules! broadcasting {
    ($(
        $(#[$doc:meta])* $name:ident($($signature:tt)+) $({ $($fields:tt)+ })?: $class:ident.$types:ident
        $(, |$op:pat_param, $a:ident, $b:ident| $contents:expr)?;
    )*) => {$(
        operator! { $(#[$doc])* $name($($signature)+) $({ $($fields)+ })? }

        impl Operator for $name {
            fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
                upgrade_broadcast(draft)
            }

            fn types(&self, operands: &Operands<'_>) -> Result<Types> {
                Class::$class.$types(operands)
            }

            fn shapes(&self, operands: &Operands<'_>) -> Inferred {
                broadcast_all(operands)
            }

            $(fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
                let function = |$op: &Self, $a: &Dim, $b: &Dim| $contents;
                zip(operands, |all| all[1..].iter().fold(all[0].clone(), |a, b| function(self, &a, b)))
            })?
        }
    )*};
}

keywords! {
    /// Which way [`BitShift`] moves the bits.
    ShiftDirection { Left = "LEFT", Right = "RIGHT" }
}

broadcasting! {
    /// `a + b`.
    Add(since 1, inputs 2..=2): Numbers.same, |_, a, b| a + b;
    /// `a - b`.
    Sub(since 1, inputs 2..=2): Numbers.same, |_, a, b| a - b;
    /// `a * b`.
    Mul(since 1, inputs 2..=2): Numbers.same, |_, a, b| a * b;
    /// `a / b`, rounded towards zero for integers.
    Div(since 1, inputs 2..=2): Numbers.same, |_, a, b| truncated_quotient(a, b);
    /// The remainder, with the sign of `a` if `fmod` is set and else that of `b`.
    Mod(since 10, inputs 2..=2) { fmod: bool = false }: Numbers.same, |op, a, b| remainder(a, b, op.fmod);
    /// `a` to the power `b`, which may be of another type.
    Pow(since 1, inputs 2..=2): Numbers.first, |_, a, b| power(a, b);

    /// The least operand, or NaN if any is.
    Min(since 1, inputs 1..): Numbers.same, |_, a, b| a.minimum(b);
    /// The greatest operand, or NaN if any is.
    Max(since 1, inputs 1..): Numbers.same, |_, a, b| a.maximum(b);
    /// The sum of the operands.
    Sum(since 1, inputs 1..): Numbers.same, |_, a, b| a + b;
    /// The mean of the operands.
    Mean(since 1, inputs 1..): Floats.same;

    /// `a == b`.
    Equal(since 1, inputs 2..=2): Comparable.predicate, |_, a, b| Dim::ONE - unequal(a, b);
    /// `a < b`.
    Less(since 1, inputs 2..=2): Numbers.predicate, |_, a, b| less(a, b);
    /// `a <= b`.
    LessOrEqual(since 12, inputs 2..=2): Numbers.predicate, |_, a, b| at_most(a, b);
    /// `a > b`.
    Greater(since 1, inputs 2..=2): Numbers.predicate, |_, a, b| less(b, a);
    /// `a >= b`.
    GreaterOrEqual(since 12, inputs 2..=2): Numbers.predicate, |_, a, b| at_most(b, a);

    /// Whether both hold.
    And(since 1, inputs 2..=2): Booleans.same, |_, a, b| a * b;
    /// Whether either holds.
    Or(since 1, inputs 2..=2): Booleans.same, |_, a, b| truth(*a == 1 || *b == 1, *a == 0 && *b == 0);
    /// Whether exactly one holds.
    Xor(since 1, inputs 2..=2): Booleans.same, |_, a, b| unequal(a, b);
    /// The bits that both have.
    BitwiseAnd(since 18, inputs 2..=2): Integers.same;
    /// The bits that either has.
    BitwiseOr(since 18, inputs 2..=2): Integers.same;
    /// The bits that exactly one has.
    BitwiseXor(since 18, inputs 2..=2): Integers.same;
    /// `a` shifted by `b` bits. A count that is negative or too large shifts every bit out.
    BitShift(since 11, inputs 2..=2) { direction: ShiftDirection }: Integers.same;
}

operator! {
    /// `x`, times a slope that broadcasts to it if it is negative.
    PRelu(since 1, inputs 2..=2)
}

impl Operator for PRelu {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        if draft.opset >= 7 {
            return Ok(());
        }
        // A vector of slopes has one for each channel.
        let (x, slope) = (draft.graph.fact(draft.required(0)?), draft.graph.fact(draft.required(1)?));
        if x.rank() > Some(2) && slope.rank() == Some(1) { align_second_operand(draft, 1) } else { Ok(()) }
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Class::Numbers.same(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        broadcast_all(operands)
    }
}
