//! Changes of element type.

use super::symbolic::{unequal, zip};
use crate::ops::prelude::*;

keywords! {
    /// How a number is rounded to a power of two, for `f8e8m0`.
    RoundMode { Up = "up", Down = "down", Nearest = "nearest" }
}

operator! {
    /// Each element converted to another type. `saturate` concerns the 8-bit floats only.
    Cast(since 1, inputs 1..=1) { to: DType, saturate: bool = true, round_mode: RoundMode = RoundMode::Up }
}

impl Cast {
    /// The cast to a type, with the default rounding and saturation.
    pub fn to(to: DType) -> Self {
        Self { to, saturate: true, round_mode: RoundMode::Up }
    }
}

/// The names of the first types in ONNX's enumeration, by which opset 1 refers to them.
const TYPE_NAMES: [&str; 14] = [
    "UNDEFINED",
    "FLOAT",
    "UINT8",
    "INT8",
    "UINT16",
    "INT16",
    "INT32",
    "INT64",
    "STRING",
    "BOOL",
    "FLOAT16",
    "DOUBLE",
    "UINT32",
    "UINT64",
];

impl Operator for Cast {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        if let Some(Attribute::String(name)) = draft.attributes.get("to")
            && let Some(code) = TYPE_NAMES.iter().position(|known| known.eq_ignore_ascii_case(name))
        {
            draft.set("to", code);
        }
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let from = operands.dtype(0)?;
        let is_complex = |dtype| matches!(dtype, DType::Complex64 | DType::Complex128);
        ensure!(
            from == self.to || !(is_complex(from) || is_complex(self.to)),
            "cannot cast {from} to {}",
            self.to
        );
        Ok([self.to.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(operands.shape(0)?.into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        zip(operands, |x| if self.to == DType::Bool { unequal(&x[0], &Dim::ZERO) } else { x[0].clone() })
    }
}

operator! {
    /// [`Cast`] to the type of the second operand. Import turns it into one.
    CastLike(since 15, inputs 2..=2) { saturate: bool = true, round_mode: RoundMode = RoundMode::Up }
}

impl Operator for CastLike {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        draft.set("to", draft.graph.dtype(draft.required(1)?)?);
        draft.inputs.remove(1);
        draft.kind = OpKind::Cast;
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Cast::to(operands.dtype(1)?).types(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(operands.shape(0)?.into())
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        let cast = Cast {
            to: graph.dtype(node.required(1)?)?,
            saturate: self.saturate,
            round_mode: self.round_mode,
        };
        Ok(vec![graph.apply(cast, [node.input(0)])?])
    }
}

operator! {
    /// The same bits as another type of the same width.
    BitCast(since 26, inputs 1..=1) { to: DType }
}

impl Operator for BitCast {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let (from, to) = (operands.dtype(0)?, self.to);
        ensure!(from != DType::String, "strings have no bits to reinterpret");
        ensure!(
            from.bits() == to.bits(),
            "cannot reinterpret {from} as {to}: {} bits are not {}",
            from.bits(),
            to.bits()
        );
        Ok([to.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(operands.shape(0)?.into())
    }
}

impl Graph {
    /// A value as another type, which adds a [`Cast`] unless it has that type already.
    #[doc(hidden)]
    pub fn cast(&mut self, value: ValueId, to: DType) -> Result<ValueId> {
        if self.dtype(value)? == to { Ok(value) } else { self.apply(Cast::to(to), [value]) }
    }
}
