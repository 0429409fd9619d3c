//! Elementwise arithmetic as C++ expressions.

use sardonyx_ir::ops::{Argument, Function, Step};
use sardonyx_ir::{DType, Minifloat};

/// The functions that an [`expression`] calls.
pub(crate) const MATHS: &str = include_str!("../kernels/maths.h");

/// The types that [`minifloat_type`] names.
pub(crate) const MINIFLOATS: &str = include_str!("../kernels/minifloat.h");

/// The name of a signed float of 8 bits or fewer in a kernel.
pub(crate) fn minifloat_type(dtype: DType) -> Option<&'static str> {
    Minifloat::of(dtype).map(|_| dtype.name())
}

/// Exactly this `float`.
pub(crate) fn literal(value: f32) -> String {
    if value.is_normal() || value == 0.0 {
        format!("({value:?}f)")
    } else {
        format!("float_from_bits({:#x}u)", value.to_bits())
    }
}

/// The `float` that a step computes. `argument` gives the `float` for each argument but the constants.
///
/// Each argument appears once, and the result needs no parentheses.
pub(crate) fn expression(step: &Step, argument: &dyn Fn(Argument) -> String) -> String {
    let text = |&given: &Argument| match given {
        Argument::Constant(value) => literal(value),
        other => format!("({})", argument(other)),
    };
    application(step.function, &step.arguments.iter().map(text).collect::<Vec<_>>())
}

/// A function of values and parameters that are all `float` or all `double`, and need no parentheses.
pub(crate) fn application(function: Function, arguments: &[String]) -> String {
    let infix = |operator| format!("({})", arguments.join(operator));
    let name = match function {
        Function::Add => return infix(" + "),
        Function::Sub => return infix(" - "),
        Function::Mul => return infix(" * "),
        Function::Div => return infix(" / "),
        Function::Neg => return format!("(-{})", arguments.concat()),
        Function::Reciprocal => return format!("(1.0f / {})", arguments.concat()),
        Function::Abs => "fabs",
        Function::Ceil => "ceil",
        Function::Cos => "cos",
        Function::Erf => "erf",
        Function::Exp => "exp",
        Function::Floor => "floor",
        Function::Log => "log",
        Function::Round => "rint",
        Function::Sin => "sin",
        Function::Sqrt => "sqrt",
        Function::Tanh => "tanh",
        Function::Clip => "maths::clip",
        Function::Elu => "maths::elu",
        Function::Gelu => "maths::gelu",
        Function::GeluTanh => "maths::gelu_tanh",
        Function::HardSigmoid => "maths::hard_sigmoid",
        Function::HardSwish => "maths::hard_swish",
        Function::LeakyRelu | Function::PRelu => "maths::leaky_relu",
        Function::Max => "maths::maximum",
        Function::Min => "maths::minimum",
        Function::Mish => "maths::mish",
        Function::Relu => "maths::relu",
        Function::Sigmoid => "maths::sigmoid",
        Function::Softplus => "maths::softplus",
        Function::Square => "maths::square",
        Function::Swish => "maths::swish",
    };
    format!("{name}({})", arguments.join(", "))
}
