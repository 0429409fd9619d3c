//! `Pad`.

use crate::ops::prelude::*;
use crate::ops::tracked::{if_known, indexed_by, unknown_dims};

keywords! {
    /// What the margins of a [`Pad`] hold.
    PadMode { Constant = "constant", Reflect = "reflect", Edge = "edge", Wrap = "wrap" }
}

operator! {
    /// Adds margins before and after each axis, or removes them where the amount is negative.
    Pad(since 1, inputs 2..=4) { mode: PadMode = PadMode::Constant }
}

impl Pad {
    fn padded(&self, operands: &Operands<'_>, dims: &[Dim]) -> Inferred<Shape> {
        let axes = if operands.has(3) { operands.ints(3)? } else { (0..dims.len() as i64).collect() };
        let (axes, pads) = (resolve_axes(&axes, dims.len())?, operands.contents(1)?);
        ensure!(pads.len() == 2 * axes.len(), "the pads {pads:?} are not two for each of the axes {axes:?}");
        let mut shape = Shape::from(dims);
        for (k, &axis) in axes.iter().enumerate() {
            let (before, after) = (&pads[k], &pads[axes.len() + k]);
            shape[axis] = &dims[axis] + before + after;
        }
        Ok(shape)
    }
}

impl Operator for Pad {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        draft.attribute_to_input(if draft.opset == 1 { "paddings" } else { "pads" }, 1)?;
        if let Some(value) = draft.take::<f32>("value")? {
            let dtype = draft.graph.dtype(draft.required(0)?)?;
            let value = draft.graph.scalar(dtype, value.into())?;
            draft.set_input(2, value);
        }
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        operands.common_dtype([0, 2])?;
        indexed_by(operands, &[1, 3])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        if let Ok(value) = operands.fact(2) {
            ensure!(
                !Dim::ONE.is_less_than(&value.element_count()),
                "cannot pad with {value}: it is not one value"
            );
        }
        let dims = operands.shape(0)?;
        Ok(if_known(self.padded(operands, dims))?.unwrap_or_else(|| unknown_dims(dims.len())).into())
    }
}

operator! {
    /// Crops or pads with zeros about the centre, so that `axes` have the given lengths.
    CenterCropPad(since 18, inputs 2..=2) { axes: Option<Vec<i64>> = None }
}

impl Operator for CenterCropPad {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        indexed_by(operands, &[1])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let mut shape = Shape::from(operands.shape(0)?);
        let axes = match &self.axes {
            Some(axes) => resolve_axes(axes, shape.len())?,
            None => (0..shape.len()).collect(),
        };
        let lengths =
            if_known(operands.contents(1))?.unwrap_or_else(|| vec![Dim::UNKNOWN; axes.len()].into());
        ensure!(
            lengths.len() == axes.len(),
            "the lengths {lengths:?} are not one for each of the axes {axes:?}"
        );
        axes.into_iter().zip(lengths.iter()).for_each(|(axis, length)| shape[axis] = length.clone());
        Ok(shape.into())
    }
}
