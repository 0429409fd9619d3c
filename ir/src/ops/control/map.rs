//! `SequenceMap`.

use crate::ops::prelude::*;

operator! {
    /// Runs its region on each position of its sequences. An operand that is a tensor is passed whole.
    SequenceMap(since 17, inputs 1..)
}

fn items(operands: &Operands<'_>) -> Result<Vec<Fact>> {
    let first = operands.fact(0)?;
    ensure!(matches!(first.ty, Type::Sequence(_)), "input 0 is {first}, but must be a sequence");
    let item = |index| {
        let mut fact = operands.fact(index)?.without_contents();
        if let Type::Sequence(item) = fact.ty {
            fact.ty = *item;
        }
        Ok(fact)
    };
    (0..operands.count()).map(item).collect()
}

impl Operator for SequenceMap {
    fn region_names(&self) -> &'static [&'static str] {
        &["body"]
    }

    fn region_inputs(&self, operands: &Operands<'_>, _declared: &[Option<Fact>]) -> Result<Vec<Fact>> {
        items(operands)
    }

    fn infer_regions(&self, operands: &Operands<'_>, regions: &mut [Graph]) -> Result<()> {
        let (body, given) = (&mut regions[0], operands.count());
        let taken = body.inputs().len() - operands.captures().count();
        ensure!(taken == given, Model, "the node has {given} inputs, but its body has {taken}");
        items(operands)?.iter().enumerate().for_each(|(index, fact)| body.set_input_fact(index, fact));
        body.infer_all()
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let body = &operands.regions()[0];
        let sequence_of = |value| Ok(Type::Sequence(Box::new(body.dtype(value)?.into())));
        body.outputs().iter().map(|output| sequence_of(output.value)).collect()
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let body = &operands.regions()[0];
        Ok(body.outputs().iter().map(|output| super::carried::row_shape(body.fact(output.value))).collect())
    }
}
