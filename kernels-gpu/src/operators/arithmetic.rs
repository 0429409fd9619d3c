//! Functions of two or more tensors that broadcast together.

use sardonyx_ir::ops::ShiftDirection;
use sardonyx_ir::{Op, OpKind};

use super::map::{Expression, Input, Map, can_broadcast, can_map, map_node};
use super::misplaced;
use super::types::{opaque, widened};
use crate::prelude::*;

pub(super) fn register(table: &mut Table) {
    use OpKind::*;
    let numeric = [Add, Sub, Mul, Div, Mod, Min, Max, Sum, Mean, PRelu, Clip];
    let comparisons = [Equal, Less, LessOrEqual, Greater, GreaterOrEqual];
    let bitwise = [And, Or, Xor, BitwiseAnd, BitwiseOr, BitwiseXor, BitShift];
    for kind in [&numeric[..], &comparisons, &bitwise].concat() {
        table.enter(kind, fold_operands).only_if(|node, _| can_map(node));
    }
    table.add(power).only_if(|node, _| can_map(node));
    table
        .add(select)
        .only_if(|node, _| can_broadcast(node) && node.dtype(1).is_some_and(|of| opaque(of).is_ok()));
}

/// What an operator makes of the result so far, `a`, and its input at this position, `b`.
fn combination(op: &Op, is_integer: bool, position: usize, a: &str, b: &str) -> Option<String> {
    let infix = |operator| format!("({a} {operator} {b})");
    let call = |function| format!("maths::{function}({a}, {b})");
    Some(match op {
        Op::Add(_) | Op::Sum(_) | Op::Mean(_) => call("plus"),
        Op::Sub(_) => call("minus"),
        Op::Mul(_) => call("times"),
        Op::Div(_) if is_integer => call("quotient"),
        Op::Div(_) => infix("/"),
        Op::Mod(op) => call(if op.fmod { "rest" } else { "modulo" }),
        Op::Min(_) => call("minimum"),
        Op::Max(_) => call("maximum"),
        Op::Clip(_) => call(if position == 1 { "maximum" } else { "minimum" }),
        Op::PRelu(_) => format!("({a} < 0 ? {} : {a})", call("times")),
        Op::Equal(_) => infix("=="),
        Op::Less(_) => infix("<"),
        Op::LessOrEqual(_) => infix("<="),
        Op::Greater(_) => infix(">"),
        Op::GreaterOrEqual(_) => infix(">="),
        Op::And(_) | Op::BitwiseAnd(_) => infix("&"),
        Op::Or(_) | Op::BitwiseOr(_) => infix("|"),
        Op::Xor(_) | Op::BitwiseXor(_) => infix("^"),
        Op::BitShift(op) => {
            call(if op.direction == ShiftDirection::Left { "shift_left" } else { "shift_right" })
        }
        _ => return None,
    })
}

fn fold_operands(setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let (node, is_integer) = (setup.node, setup.input_type(0)?.is_integer());
    let mut given = (1..node.inputs.len()).filter(|&position| node.input(position).is_some());
    let next = |so_far: String, at| combination(&node.op, is_integer, at, &so_far, &format!("x{at}"));
    let mut result = given.try_fold("x0".to_owned(), next).ok_or_else(|| misplaced(node))?;
    if let Op::Mean(_) = node.op {
        result += &format!(" / {}", node.inputs.len());
    }
    let expression = Expression::new(Input::numbered(node), setup.output_type(0)?, result);
    if !(is_integer && matches!(node.op, Op::Div(_) | Op::Mod(_))) {
        return map_node(setup, &expression);
    }
    Map::new(setup, &expression.after("if (x1 == 0) report(fault, index);"))?
        .of_fallible_node(1, |divisor, at| {
            error!("integer division by zero: element {at} of the divisor {divisor} is 0")
        })
}

fn power(_: &ops::Pow, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let (node, base, exponent) = (setup.node, setup.input_type(0)?, setup.input_type(1)?);
    let expression = |result| Expression::new(Input::numbered(node), base, result);
    if base.is_integer() && exponent.is_integer() {
        let checked =
            expression("maths::power(x0, x1)").after("if (x0 == 0 && x1 < 0) report(fault, index);");
        return Map::new(setup, &checked)?.of_fallible_node(0, |base, _| {
            error!("integer division by zero: a 0 in {base} is raised to a negative power")
        });
    }
    let result = match (widened(base), node.constant(1).and_then(|exponent| exponent.to_f64().ok())) {
        (DType::F32, Some(2.0)) => "x0 * x0",
        (DType::F32, Some(3.0)) => "x0 * x0 * x0",
        (DType::F32, Some(-1.0)) => "1.0f / x0",
        // Unlike the square root, the power is positive at -0 and at negative infinity.
        (DType::F32, Some(0.5)) => "x0 == -INFINITE ? INFINITE : fabsf(sqrtf(x0))",
        (DType::F32, _) if widened(exponent) == DType::F32 => "powf(x0, x1)",
        (DType::F32, _) => "float(pow(double(x0), double(x1)))",
        (DType::F64, _) => "pow(x0, double(x1))",
        _ => "maths::whole<Output>(maths::real_power(x0, x1))",
    };
    map_node(setup, &expression(result))
}

fn select(_: &ops::Where, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let inputs = Input::numbered(setup.node).into_iter().map(Input::opaque).collect::<Result<_>>()?;
    map_node(setup, &Expression::new(inputs, opaque(setup.output_type(0)?)?, "x0 ? x1 : x2"))
}
