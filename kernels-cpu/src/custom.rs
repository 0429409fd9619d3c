//! Calling an operator that a user defined.

use std::borrow::Cow;

use sardonyx_ir::{Dim, Fact};

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.direct::<ops::Custom>().takes_halves();
}

impl Compute for ops::Custom {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let inputs: Vec<_> = (0..inputs.count()).map(|index| inputs.tensor(index)).collect::<Result<_>>()?;
        let (mut results, mut expected) = (Vec::new(), Vec::new());
        for (index, destination) in outputs.0.iter_mut().enumerate() {
            let dtype =
                destination.dtype.ok_or_else(|| error!(Internal, "output {index} is not a tensor"))?;
            results.push(match (self.view_of().filter(|_| index == 0), &destination.shape) {
                (Some(alias), shape) => {
                    inputs[alias].reshaped(shape.as_deref().unwrap_or(inputs[alias].shape()))?
                }
                (None, shape) => {
                    Tensor::recycle(destination.spare.take(), dtype, shape.as_deref().unwrap_or(&[0]))?
                }
            });
            expected.push((dtype, destination.shape.clone()));
        }
        self.definition
            .compute(&inputs, &self.attributes, &mut results)
            .map_err(|error| self.blame(error))?;
        for (index, (result, (dtype, shape))) in results.into_iter().zip(expected).enumerate() {
            if shape.is_none() {
                check_open(self, &inputs, index, &result).map_err(|error| self.blame(error))?;
            }
            let shape = shape.as_deref().unwrap_or(result.shape());
            if (result.dtype(), result.shape()) != (dtype, shape) {
                return Err(
                    self.blame(error!("output {index} is {result}, but was inferred as {dtype}{shape:?}"))
                );
            }
            outputs.set(index, result);
        }
        Ok(())
    }

    fn name(&self) -> Cow<'static, str> {
        self.definition.name().to_owned().into()
    }

    fn view_of(&self) -> Option<usize> {
        self.definition.alias()
    }
}

/// Checks a result whose shape depends on the elements against what is known of it: later nodes rely on that.
fn check_open(op: &ops::Custom, inputs: &[&Tensor], index: usize, result: &Tensor) -> Result<()> {
    let facts: Vec<_> =
        inputs.iter().map(|input| Fact::new(input.dtype(), input.shape().iter().copied())).collect();
    let inferred = op.definition.infer(&facts, &op.attributes)?;
    let Some((fact, dims)) = inferred.get(index).and_then(|fact| Some((fact, fact.dims()?))) else {
        return Ok(());
    };
    let admits = |(dim, &length): (&Dim, &usize)| dim.as_usize().is_none_or(|fixed| fixed == length);
    let fits = dims.len() == result.rank() && dims.iter().zip(result.shape()).all(admits);
    ensure!(fits, "output {index} is {result}, but was inferred as {fact}");
    Ok(())
}
