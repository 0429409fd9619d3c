//! Elementwise nodes as formulas.

use sardonyx_ir::ops::{Argument, Formula, Function, Step};

use crate::prelude::*;

macro_rules! steps {
    ($($name:ident $({ $($parameter:ident),+ })?)*) => {
        /// Whether [`formula_of`] takes at least some nodes of an operator.
        pub(super) fn has_formula(kind: OpKind) -> bool {
            use OpKind::*;
            matches!(kind, $($name)|* | Gelu | Clip | Pow | Sum | Chain)
        }

        /// The function and the parameters of an operator that has a function of its own name.
        fn namesake(op: &Op) -> Option<(Function, Vec<f32>)> {
            match op {
                $(Op::$name(_op) => Some((Function::$name, vec![$($(_op.$parameter),+)?])),)*
                _ => None,
            }
        }
    };
}

steps! {
    Relu Sigmoid Tanh HardSwish Erf Exp Log Sqrt Reciprocal Neg Abs Floor Ceil Round Softplus Mish Sin Cos
    LeakyRelu { alpha } Swish { alpha } Elu { alpha } HardSigmoid { alpha, beta } Add Sub Mul Div Max Min PRelu
}

fn number(node: NodeRef<'_>, input: usize) -> Option<f32> {
    Some(node.constant(input).filter(|tensor| tensor.len() == 1)?.to_f64().ok()? as f32)
}

/// The steps that compute a node's result from its inputs: one, unless the node is a chain.
pub(super) fn formula_of(node: NodeRef<'_>) -> Option<Formula> {
    // A constant can become a number unless its axes are what gives the result its rank.
    let adds_no_axes = |input| {
        let rank = |input| node.fact(input).and_then(Fact::rank);
        node.constant(1 - input).is_none() && rank(input) <= rank(1 - input).or(Some(0))
    };
    let bound = |input, default| {
        node.input(input).map_or(Some(default), |_| number(node, input)).filter(|bound: &f32| !bound.is_nan())
    };
    let (function, parameters) = match &node.op {
        Op::Chain(chain) => return Some(chain.steps.clone()),
        Op::Gelu(op) if op.approximate == ops::Approximate::Tanh => (Function::GeluTanh, vec![]),
        Op::Gelu(_) => (Function::Gelu, vec![]),
        Op::Clip(_) => (Function::Clip, vec![bound(1, f32::NEG_INFINITY)?, bound(2, f32::INFINITY)?]),
        Op::Pow(_) if node.constant(1)?.to_f64().ok()? == 2.0 && adds_no_axes(1) => {
            (Function::Square, vec![])
        }
        Op::Sum(_) => (Function::Add, vec![]),
        op => namesake(op)?,
    };
    let values = function.arity().0;
    if values == 2 && node.operands().len() != 2 {
        return None;
    }
    let value = |input| {
        number(node, input)
            .filter(|_| values == 2 && adds_no_axes(input))
            .map_or(Argument::Input(input), Argument::Constant)
    };
    Some(Formula(vec![Step::new(
        function,
        (0..values).map(value).chain(parameters.into_iter().map(Argument::Constant)),
    )]))
}

/// The argument that reads `value`, which joins `inputs` after the first `reserved` unless it is there.
pub(super) fn read(inputs: &mut Vec<Option<ValueId>>, reserved: usize, value: Option<ValueId>) -> Argument {
    inputs.resize(inputs.len().max(reserved), None);
    Argument::Input((reserved..inputs.len()).find(|&index| inputs[index] == value).unwrap_or_else(|| {
        inputs.push(value);
        inputs.len() - 1
    }))
}
