//! Functions of one tensor, and chains of functions.

use sardonyx_ir::ops::Approximate;
use sardonyx_ir::{Op, OpKind};

use super::map::{Expression, Input, Map, can_map, map_node};
use super::misplaced;
use super::types::{stored, widened};
use crate::formula::{application, expression, literal};
use crate::prelude::*;

pub(super) fn register(table: &mut Table) {
    use OpKind::*;
    let powers = [Abs, Neg, Sign, Ceil, Floor, Round, Reciprocal, Sqrt, Exp, Expm1, Log, Log1p, Erf];
    let angles = [Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh];
    let ramps = [Relu, LeakyRelu, ThresholdedRelu, Elu, Selu, Celu, Gelu, Mish, Softplus, Shrink];
    let gates = [Sigmoid, HardSigmoid, HardSwish, Swish, Softsign];
    let tests = [Not, BitwiseNot, IsNaN, IsInf];
    for kind in [&powers[..], &angles, &ramps, &gates, &tests].concat() {
        table.enter(kind, unary).only_if(|node, _| can_map(node));
    }
    table.add(chain).only_if(|node, _| can_map(node) && node.dtype(0).map(widened) == Some(DType::F32));
}

fn unary(setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let (node, dtype) = (setup.node, setup.input_type(0)?);
    let real = stored(if dtype.is_float() { widened(dtype) } else { DType::F64 })?;
    let of_reals = || real_function(&node.op).ok_or_else(|| misplaced(node));
    let result = match &node.op {
        Op::Not(_) => "!x0".to_owned(),
        Op::BitwiseNot(_) => "~x0".to_owned(),
        Op::IsNaN(_) => "maths::is_nan(x)".to_owned(),
        Op::IsInf(op) => {
            format!("({} && x == -INFINITE) || ({} && x == INFINITE)", op.detect_negative, op.detect_positive)
        }
        _ if dtype.is_float() => of_reals()?,
        // These are exact in the operand's own type, which `double` is not for 64-bit integers.
        Op::Abs(_) => "maths::magnitude(x0)".to_owned(),
        Op::Neg(_) => "maths::minus(Output(0), x0)".to_owned(),
        Op::Relu(_) => "maths::relu(x0)".to_owned(),
        _ => format!("maths::whole<Output>({})", of_reals()?),
    };
    let expression = Expression::new(Input::numbered(node), setup.output_type(0)?, result);
    map_node(setup, &expression.after(format!("typedef {real} Real;\nReal x = x0;")))
}

/// An operator's function of `x`, which is of the floating-point type `Real`.
fn real_function(op: &Op) -> Option<String> {
    let number = |value: f32| format!("Real({})", literal(value));
    let step = |function, parameters: &[f32]| {
        let arguments = ["x".to_owned()].into_iter().chain(parameters.iter().copied().map(number));
        application(function, &arguments.collect::<Vec<_>>())
    };
    macro_rules! functions {
        ($($step:ident $({ $($parameter:ident),+ })?)*; $($library:ident)*; $($arm:pat $(if $guard:expr)? => $text:expr,)*) => {
            match op {
                $($arm $(if $guard)? => $text,)*
                $(Op::$step(_op) => step(ops::Function::$step, &[$($(_op.$parameter),+)?]),)*
                $(Op::$library(_) => format!("{}(x)", stringify!($library).to_lowercase()),)*
                _ => return None,
            }
        };
    }
    Some(functions! {
        Abs Neg Ceil Floor Round Reciprocal Sqrt Exp Log Erf Sin Cos Tanh Relu Sigmoid HardSwish Gelu Mish Softplus
        LeakyRelu { alpha } Elu { alpha } Swish { alpha } HardSigmoid { alpha, beta };
        Expm1 Log1p Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh;
        Op::Gelu(op) if op.approximate == Approximate::Tanh => step(ops::Function::GeluTanh, &[]),
        Op::Sign(_) => "x > 0 ? Real(1) : x < 0 ? Real(-1) : x == 0 ? Real(0) : x".to_owned(),
        Op::Softsign(_) => "x / (1 + fabs(x))".to_owned(),
        Op::ThresholdedRelu(op) => format!("x > {} ? x : Real(0)", number(op.alpha)),
        Op::Selu(op) => format!("{} * {}", step(ops::Function::Elu, &[op.alpha]), number(op.gamma)),
        Op::Celu(op) => format!("x < 0 ? {0} * expm1(x / {0}) : x", number(op.alpha)),
        Op::Shrink(op) => format!("x < -{0} ? x + {1} : x > {0} ? x - {1} : Real(0)", number(op.lambd), number(op.bias)),
    })
}

fn chain(op: &ops::Chain, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let variable = |argument| match argument {
        ops::Argument::Input(index) => format!("x{index}"),
        ops::Argument::Step(index) => format!("step{index}"),
        other => format!("{other:?}"),
    };
    let (mut statements, mut name) = (String::new(), "map".to_owned());
    for (index, step) in op.steps.0.iter().enumerate() {
        statements += &format!("float step{index} = {};\n", expression(step, &variable));
        name += &format!(" + {:?}", step.function);
    }
    let last = format!("step{}", op.steps.0.len() - 1);
    let expression = Expression::new(Input::numbered(setup.node), setup.output_type(0)?, last);
    Map::new(setup, &expression.after(statements))?.of_node(name)
}
