//! Values that may be absent.

use crate::prelude::*;

fn held<'a>(inputs: Inputs<'a>) -> Option<&'a Value> {
    inputs.optional_value(0).filter(|value| !matches!(value, Value::None))
}

impl Compute for ops::Optional {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        outputs.set(0, held(inputs).cloned().unwrap_or(Value::None));
        Ok(())
    }
}

impl Compute for ops::OptionalGetElement {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        outputs.set(0, held(inputs).ok_or_else(|| error!("the optional is empty"))?.clone());
        Ok(())
    }

    fn view_of(&self) -> Option<usize> {
        Some(0)
    }
}

impl Compute for ops::OptionalHasElement {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        outputs.slice(0)?.fill(held(inputs).is_some());
        Ok(())
    }
}
