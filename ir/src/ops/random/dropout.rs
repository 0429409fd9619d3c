//! `Dropout`.

use crate::ops::prelude::*;

operator! {
    /// In training mode, zeroes elements at random and scales up the others; otherwise does nothing. The second
    /// result says which elements were kept.
    Dropout(since 1, inputs 1..=3) { seed: Option<i64> = None }
}

impl Operator for Dropout {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        draft.attribute_to_input("ratio", 1)?;
        if draft.opset < 7 && draft.take("is_test")? != Some(true) {
            let training = draft.graph.constant(Tensor::scalar(true));
            draft.set_input(2, training);
        }
        // Before opset 10 the mask has the type of the data.
        if draft.opset < 10 && draft.outputs == 2 {
            let op = draft.kind.with(std::mem::take(&mut draft.attributes))?;
            let id = draft.graph.add(op, draft.inputs.iter().copied(), 2)?;
            let [output, mask] = [0, 1].map(|index| draft.graph.node(id).outputs[index]);
            let mask = draft.graph.apply(Cast::to(draft.graph.dtype(output)?), [mask])?;
            draft.replacement = Some(vec![output, mask]);
        }
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        if let Ok(mode) = operands.fact(2) {
            ensure!(mode.dtype() == Some(DType::Bool), "the training mode is {mode}, not a Boolean");
        }
        Ok(smallvec![operands.dtype(0)?.into(), DType::Bool.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok([operands.shape(0)?; 2].into_iter().map(Shape::from).collect())
    }

    /// Whether the node may be in training mode.
    fn is_random(&self, node: NodeRef<'_>) -> bool {
        node.input(2).is_some() && node.constant(2).and_then(|mode| mode.to_i64().ok()) != Some(0)
    }
}
