//! The products and convolutions that ONNX Runtime's optimizer writes into models.

use super::{number_type, scaled};
use crate::Lengths;
use crate::ops::prelude::*;

operator! {
    /// `alpha` times a [`MatMul`]. `transBatch` moves an operand's first axis to just before its last, and `trans`
    /// then exchanges its last two.
    #[allow(non_snake_case, reason = "the names are the specification's")]
    FusedMatMul(MICROSOFT, since 1, inputs 2..=2) {
        alpha: f32 = 1.0,
        transA: bool = false,
        transB: bool = false,
        transBatchA: bool = false,
        transBatchB: bool = false,
    }
}

impl FusedMatMul {
    /// The permutation of an operand of this rank.
    fn order(&self, input: usize, rank: usize) -> Lengths {
        let (batch, last) = [(self.transBatchA, self.transA), (self.transBatchB, self.transB)][input];
        let mut order: Lengths = (0..rank).collect();
        if rank >= 2 {
            order[..rank - 1].rotate_left(batch.into());
            order[rank - 2..].rotate_left(last.into());
        }
        order
    }
}

impl Operator for FusedMatMul {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        number_type(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let permuted = |input, dims: &[Dim]| -> Shape {
            self.order(input, dims.len()).iter().map(|&axis| dims[axis].clone()).collect()
        };
        Ok(product_shape(&permuted(0, operands.shape(0)?), &permuted(1, operands.shape(1)?), [false; 2])?
            .into())
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        let mut factors = [node.required(0)?, node.required(1)?];
        for (input, factor) in
            factors.iter_mut().enumerate().filter(|(input, _)| !self.order(*input, 3).is_sorted())
        {
            let order = self.order(input, graph.dims(*factor)?.len());
            *factor = graph.apply(Transpose::new(&order), [*factor])?;
        }
        let product = graph.apply(MatMul, factors)?;
        Ok(vec![scaled(graph, product, self.alpha)?])
    }
}

operator! {
    /// A [`Conv`], plus an optional fourth input, then an activation.
    FusedConv(MICROSOFT, since 1, inputs 2..=4) {
        conv: Conv,
        activation: String = String::new(),
        activation_params: Vec<f32> = Vec::new(),
    }
}

impl Operator for FusedConv {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        crate::ops::window::shared_float_type(operands, 4)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let shapes = self.conv.shapes(operands)?;
        if let ([Some(shape)], Some(term)) = (&shapes.0[..], operands.fact(3).ok().and_then(Fact::dims)) {
            check_broadcasts_to("input Z", term, shape)?;
        }
        Ok(shapes)
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        let mut sum = graph.apply(self.conv.clone(), (0..3).map(|index| node.input(index)))?;
        if let Some(term) = node.input(3) {
            sum = graph.apply(Add, [sum, term])?;
        }
        let mut operands = vec![sum];
        let activation: Op = match (&*self.activation, &*self.activation_params) {
            ("", _) => return Ok(operands),
            ("Relu", _) => Relu.into(),
            ("Tanh", _) => Tanh.into(),
            ("Sigmoid", _) => Sigmoid.into(),
            ("HardSwish", _) => HardSwish.into(),
            ("LeakyRelu", &[alpha]) => LeakyRelu { alpha }.into(),
            ("HardSigmoid", &[alpha, beta]) => HardSigmoid { alpha, beta }.into(),
            ("Clip", bounds @ [_, _]) => {
                for &bound in bounds {
                    operands.push(graph.scalar(graph.dtype(sum)?, bound.into())?);
                }
                Clip.into()
            }
            (name, parameters) => {
                bail!(Model, "there is no activation {name:?} with the parameters {parameters:?}")
            }
        };
        Ok(vec![graph.apply(activation, operands)?])
    }
}
