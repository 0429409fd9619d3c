//! `Einsum`.

mod contraction;
mod equation;

use equation::Equation;

use crate::ops::prelude::*;

operator! {
    /// A sum of products in Einstein's notation. Axes that share a label broadcast.
    Einsum(since 12, inputs 1..) { equation: String }
}

impl Operator for Einsum {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok([operands.common_dtype(0..operands.count())?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let facts: Vec<_> = (0..operands.count()).map(|index| operands.fact(index)).collect::<Result<_>>()?;
        let equation = Equation::parse(&self.equation, &facts)?;
        Ok(equation.output.iter().map(|label| equation.lengths[label].clone()).collect::<Shape>().into())
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        let values: Vec<_> = node.inputs.iter().flatten().copied().collect();
        let facts: Vec<_> = values.iter().map(|&value| graph.fact(value)).collect();
        match Equation::parse(&self.equation, &facts) {
            Ok(equation) => Ok(vec![contraction::contract(graph, &equation, &values)?]),
            Err(Stop::Invalid(error)) => Err(error),
            Err(Stop::Unknown) => {
                bail!(Unsupported, "an operand with an ellipsis needs a rank that is known at load time")
            }
        }
    }
}
