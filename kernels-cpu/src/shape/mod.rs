//! Kernels that read a shape, change one without moving elements, or make a tensor from one.

mod generate;

use sardonyx_ir::OpKind;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    for kind in [OpKind::Reshape, OpKind::Flatten, OpKind::Squeeze, OpKind::Unsqueeze] {
        table.enter(kind, Box::new(|_, _| Ok(Box::new(View)))).takes_halves();
    }
    table.direct::<ops::Identity>().takes_halves();
    table.direct::<ops::ShapeOf>().takes_halves();
    table.direct::<ops::Size>().takes_halves();
    table.direct::<ops::ConstantOfShape>().takes_halves();
    table.direct::<ops::Range>().takes_halves();
}

/// The operand under the result's shape.
struct View;

impl Compute for View {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let view = inputs.tensor(0)?.reshaped(&outputs.shape(0)?)?;
        outputs.set(0, view);
        Ok(())
    }

    fn view_of(&self) -> Option<usize> {
        Some(0)
    }
}

impl Compute for ops::Identity {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        outputs.set(0, inputs.value(0)?.clone());
        Ok(())
    }

    fn view_of(&self) -> Option<usize> {
        Some(0)
    }
}

impl Compute for ops::ShapeOf {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let shape = inputs.tensor(0)?.shape();
        for (entry, &length) in outputs.slice::<i64>(0)?.iter_mut().zip(&shape[self.axes(shape.len())]) {
            *entry = length as i64;
        }
        Ok(())
    }
}

impl Compute for ops::Size {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        outputs.slice(0)?.fill(inputs.tensor(0)?.len() as i64);
        Ok(())
    }
}
