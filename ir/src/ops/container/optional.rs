//! Values that may be absent.

use crate::ops::prelude::*;

operator! {
    /// An optional that holds the operand, or an empty one of the given `type`.
    Optional(since 15, inputs 0..=1) { r#type: Option<Fact> = None }
}

impl Operator for Optional {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let held = operands.fact(0).ok().or(self.r#type.as_ref());
        let held = held.ok_or_else(|| error!(Model, "an empty optional needs the attribute `type`"))?;
        Ok(smallvec![Type::Optional(Box::new(held.ty.unwrapped().clone()))])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        if operands.has(0) { Ok(operands.shape(0)?.into()) } else { Err(Stop::Unknown) }
    }
}

operator! {
    /// What an optional holds. Any other value is passed on.
    OptionalGetElement(since 15, inputs 1..=1)
}

impl Operator for OptionalGetElement {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(smallvec![operands.fact(0)?.ty.unwrapped().clone()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(operands.shape(0)?.into())
    }
}

operator! {
    /// Whether the operand is given and is not an empty optional.
    OptionalHasElement(since 15, inputs 0..=1)
}

impl Operator for OptionalHasElement {
    fn types(&self, _: &Operands<'_>) -> Result<Types> {
        Ok(smallvec![DType::Bool.into()])
    }

    fn shapes(&self, _: &Operands<'_>) -> Inferred {
        Ok(Shape::new().into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        let is_optional = operands.fact(0).is_ok_and(|fact| matches!(fact.ty, Type::Optional(_)));
        (!is_optional).then(|| vec![i64::from(operands.has(0)).into()])
    }
}
