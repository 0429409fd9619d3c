//! Classification losses.

use crate::ops::prelude::*;

keywords! {
    /// How the losses of the samples are combined.
    LossReduction { None = "none", Sum = "sum", Mean = "mean" }
}

operator! {
    /// The negated log-probability of each target. The operands are the log-probabilities, targets and class weights.
    NegativeLogLikelihoodLoss(since 12, inputs 2..=3) {
        reduction: LossReduction = LossReduction::Mean,
        ignore_index: Option<i64> = None,
    }
}

impl Operator for NegativeLogLikelihoodLoss {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok([operands.float_dtype([0, 2])?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let mut samples = Shape::from(operands.shape(0)?);
        ensure!(samples.len() >= 2, "the scores' shape {samples:?} has no axis of classes");
        operands.expect_shape("the weights", 2, &[samples.remove(1)])?;
        operands.expect_shape("the targets", 1, &samples)?;
        Ok(if self.reduction == LossReduction::None { samples } else { Shape::new() }.into())
    }
}

operator! {
    /// [`NegativeLogLikelihoodLoss`] of the log-softmax of scores, which is the optional second result.
    SoftmaxCrossEntropyLoss(since 12, inputs 2..=3) { loss: NegativeLogLikelihoodLoss }
}

impl Operator for SoftmaxCrossEntropyLoss {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(smallvec![operands.float_dtype([0, 2])?.into(); 2])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let mut shapes = self.loss.shapes(operands)?;
        shapes.0.push(Some(operands.shape(0)?.into()));
        Ok(shapes)
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        let dtype = graph.dtype(node.output())?;
        let wide = if dtype.is_half() { DType::F32 } else { dtype };
        let scores = graph.cast(node.required(0)?, wide)?;
        let weights = node.input(2).map(|weights| graph.cast(weights, wide)).transpose()?;
        let logarithms = graph.apply(LogSoftmax { axis: 1 }, [scores])?;
        let loss = graph.apply(self.loss.clone(), [Some(logarithms), node.input(1), weights])?;
        [loss, logarithms]
            .into_iter()
            .take(node.outputs.len())
            .map(|result| graph.cast(result, dtype))
            .collect()
    }
}
