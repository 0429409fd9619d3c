//! `Loop`.

use super::carried::{infer_carried, outer_shape, row_shape};
use crate::ops::prelude::*;

operator! {
    /// Runs its region until a trip count is reached or a condition fails.
    ///
    /// The body takes the trip number, the condition and the carried values. It gives the condition, the carried
    /// values, and the rows of the outputs that are stacked.
    Loop(since 1, inputs 0..)
}

fn carried<'a>(operands: &Operands<'a>) -> Result<Vec<&'a Fact>> {
    (2..operands.count()).map(|index| operands.fact(index)).collect()
}

impl Operator for Loop {
    fn region_names(&self) -> &'static [&'static str] {
        &["body"]
    }

    fn region_inputs(&self, operands: &Operands<'_>, declared: &[Option<Fact>]) -> Result<Vec<Fact>> {
        // Some exporters declare the trip number and the condition as vectors of one.
        let control = |index: usize, dtype| {
            let rank = declared.get(index).and_then(|fact| fact.as_ref()?.rank()).unwrap_or(0);
            Fact::new(dtype, vec![1; rank.min(1)])
        };
        let carried = carried(operands)?.into_iter().enumerate().map(|(k, fact)| match declared.get(k + 2) {
            Some(Some(declared)) if *declared.ty.unwrapped() == fact.ty => Fact::of_type(declared.ty.clone()),
            _ => Fact::of_type(fact.ty.clone()),
        });
        Ok([control(0, DType::I64), control(1, DType::Bool)].into_iter().chain(carried).collect())
    }

    fn infer_regions(&self, operands: &Operands<'_>, regions: &mut [Graph]) -> Result<()> {
        let (body, initial) = (&mut regions[0], carried(operands)?);
        let (inputs, outputs) = (body.inputs().len() - operands.captures().count(), body.outputs().len());
        let count = initial.len();
        let fits = inputs == count + 2 && outputs > count;
        ensure!(
            fits,
            Model,
            "the loop carries {count} values, but its body has {inputs} inputs and {outputs} outputs"
        );
        infer_carried(body, 2, 1, &initial)
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let (body, initial) = (&operands.regions()[0], carried(operands)?);
        let mut results = body.outputs().iter().map(|output| body.fact(output.value));
        for condition in results.next().into_iter().chain(operands.fact(1).ok()) {
            ensure!(condition.dtype() == Some(DType::Bool), "the condition is {condition}, not a Boolean");
        }
        let result_type = |(k, result): (usize, &Fact)| match initial.get(k) {
            Some(first) if first.ty.unwrapped() == result.ty.unwrapped() => Ok(result.ty.clone()),
            Some(first) => bail!("carried value {k} starts as {first} and becomes {result}"),
            None => Ok(result.ty.dtype()?.into()),
        };
        results.enumerate().map(result_type).collect()
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (body, count) = (&operands.regions()[0], carried(operands)?.len());
        let last =
            body.inputs()[2..][..count].iter().map(|input| outer_shape(operands, body.fact(input.value)));
        let stacked = body.outputs()[1 + count..].iter().map(|output| {
            Some([Dim::UNKNOWN].into_iter().chain(row_shape(body.fact(output.value))?).collect())
        });
        Ok(last.chain(stacked).collect())
    }
}
