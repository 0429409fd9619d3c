//! Maths, comparisons, activations and casts.

use super::prelude::*;

pub(super) const RULES: Rules = &[
    ("Abs", One(|n| n.same(Abs))),
    ("Neg", One(|n| n.same(Neg))),
    ("Sign", One(|n| n.same(Sign))),
    ("Ceil", One(|n| n.same(Ceil))),
    ("Floor", One(|n| n.same(Floor))),
    ("Round Rint", One(|n| if n.dtype(n.input(0)?)?.is_integer() { n.input(0) } else { n.same(Round) })),
    ("Reciprocal Inv", One(|n| n.same(Reciprocal))),
    ("Square", One(|n| square(n, n.input(0)?))),
    ("Sqrt", One(|n| n.same(Sqrt))),
    ("Rsqrt", One(|n| n.apply(Reciprocal, &[n.same(Sqrt)?]))),
    ("Exp", One(|n| n.same(Exp))),
    ("Expm1", One(expm1)),
    ("Log", One(|n| n.same(Log))),
    ("Log1p", One(log1p)),
    ("Erf", One(|n| n.same(Erf))),
    ("Erfc", One(|n| n.apply(Sub, &[n.like(n.input(0)?, 1.0)?, n.same(Erf)?]))),
    ("Sin", One(|n| n.same(Sin))),
    ("Cos", One(|n| n.same(Cos))),
    ("Tan", One(|n| n.same(Tan))),
    ("Asin", One(|n| n.same(Asin))),
    ("Acos", One(|n| n.same(Acos))),
    ("Atan", One(|n| n.same(Atan))),
    ("Sinh", One(|n| n.same(Sinh))),
    ("Cosh", One(|n| n.same(Cosh))),
    ("Tanh", One(|n| n.same(Tanh))),
    ("Asinh", One(|n| n.same(Asinh))),
    ("Acosh", One(|n| n.same(Acosh))),
    ("Atanh", One(|n| n.same(Atanh))),
    // Activations.
    ("Relu", One(|n| n.same(Relu))),
    ("Relu6", One(relu6)),
    ("LeakyRelu", One(|n| n.same(LeakyRelu { alpha: n.attribute("alpha", 0.2)? }))),
    ("Elu", One(|n| n.same(Elu::default()))),
    ("Selu", One(|n| n.same(Selu::default()))),
    ("Sigmoid", One(|n| n.same(Sigmoid))),
    ("Softplus", One(|n| n.same(Softplus))),
    ("Softsign", One(|n| n.same(Softsign))),
    // Arithmetic.
    ("Add AddV2", One(|n| n.same(Add))),
    ("AddN", One(|n| n.inputs.iter().skip(1).try_fold(n.input(0)?, |sum, &term| n.apply(Add, &[sum, term])))),
    ("Sub", One(|n| n.same(Sub))),
    ("Mul", One(|n| n.same(Mul))),
    ("Div RealDiv", One(|n| n.same(Div))),
    ("DivNoNan", One(divide_or_zero)),
    ("FloorDiv", One(floor_div)),
    ("FloorMod", One(floor_mod)),
    ("Mod TruncateMod", One(|n| n.same(Mod { fmod: true }))),
    ("Pow", One(|n| n.same(Pow))),
    ("Minimum", One(|n| n.same(Min))),
    ("Maximum", One(|n| n.same(Max))),
    ("SquaredDifference", One(|n| square(n, n.same(Sub)?))),
    ("ClipByValue", One(clip)),
    // Comparisons and logic.
    ("Equal", One(|n| n.same(Equal))),
    ("NotEqual", One(|n| n.apply(Not, &[n.same(Equal)?]))),
    ("Less", One(|n| n.same(Less))),
    ("LessEqual", One(|n| n.same(LessOrEqual))),
    ("Greater", One(|n| n.same(Greater))),
    ("GreaterEqual", One(|n| n.same(GreaterOrEqual))),
    ("IsNan", One(|n| n.same(IsNaN))),
    ("IsInf", One(|n| n.same(IsInf::default()))),
    ("IsFinite", One(|n| n.apply(Less, &[n.same(Abs)?, n.like(n.input(0)?, f64::INFINITY)?]))),
    ("LogicalNot", One(|n| n.same(Not))),
    ("LogicalAnd", One(|n| n.same(And))),
    ("LogicalOr", One(|n| n.same(Or))),
    ("Invert", One(|n| n.same(BitwiseNot))),
    ("BitwiseAnd", One(|n| n.same(BitwiseAnd))),
    ("BitwiseOr", One(|n| n.same(BitwiseOr))),
    ("BitwiseXor", One(|n| n.same(BitwiseXor))),
    ("Select", One(select)),
    ("SelectV2", One(|n| n.same(Where))),
    ("Cast", One(cast)),
];

pub(super) fn square(n: &Node, x: ValueId) -> Result<ValueId> {
    n.apply(Mul, &[x, x])
}

/// ONNX has this and `Log1p` only from opset 29 on. Both formulas keep their precision near 0.
fn expm1(n: &Node) -> Result<ValueId> {
    let [x] = n.operands()?;
    let half = n.apply(Mul, &[x, n.like(x, 0.5)?])?;
    n.apply(Mul, &[n.apply(Tanh, &[half])?, n.apply(Add, &[n.same(Exp)?, n.like(x, 1.0)?])?])
}

fn log1p(n: &Node) -> Result<ValueId> {
    let [x] = n.operands()?;
    let half = n.apply(Atanh, &[n.apply(Div, &[x, n.apply(Add, &[x, n.like(x, 2.0)?])?])?])?;
    let plain = n.apply(Log, &[n.apply(Add, &[x, n.like(x, 1.0)?])?])?;
    let is_small = n.apply(Less, &[n.same(Abs)?, n.like(x, 0.5)?])?;
    n.apply(Where, &[is_small, n.apply(Add, &[half, half])?, plain])
}

fn relu6(n: &Node) -> Result<ValueId> {
    let [x] = n.operands()?;
    n.apply(Clip, &[x, n.like(x, 0.0)?, n.like(x, 6.0)?])
}

fn clip(n: &Node) -> Result<ValueId> {
    let [x, low, high] = n.operands()?;
    n.apply(Max, &[n.apply(Min, &[x, high])?, low])
}

fn divide_or_zero(n: &Node) -> Result<ValueId> {
    let [_, divisor] = n.operands()?;
    let zero = n.like(divisor, 0.0)?;
    n.apply(Where, &[n.apply(Equal, &[divisor, zero])?, zero, n.same(Div)?])
}

fn floor_div(n: &Node) -> Result<ValueId> {
    let (quotient, dtype) = (n.same(Div)?, n.dtype(n.input(0)?)?);
    if dtype.is_float() {
        return n.apply(Floor, &[quotient]);
    }
    // The two remainders differ exactly where the quotient was rounded up.
    let is_floor = n.apply(Equal, &[n.same(Mod { fmod: true })?, n.same(Mod { fmod: false })?])?;
    n.apply(Sub, &[quotient, n.cast(n.apply(Not, &[is_floor])?, dtype)?])
}

fn floor_mod(n: &Node) -> Result<ValueId> {
    let [x, divisor] = n.operands()?;
    if n.dtype(x)?.is_integer() {
        return n.same(Mod { fmod: false });
    }
    let remainder = n.same(Mod { fmod: true })?;
    let signed = n.apply(Mul, &[remainder, n.apply(Sign, &[divisor])?])?;
    let has_wrong_sign = n.apply(Less, &[signed, n.like(x, 0.0)?])?;
    n.apply(Where, &[has_wrong_sign, n.apply(Add, &[remainder, divisor])?, remainder])
}

/// In the first version, a vector of conditions chooses along the first axis.
fn select(n: &Node) -> Result<ValueId> {
    let [mut condition, yes, no] = n.operands()?;
    if n.rank(condition)? == 1 {
        condition = n.unsqueeze(condition, 1..n.rank(yes)? as i64)?;
    }
    n.apply(Where, &[condition, yes, no])
}

fn cast(n: &Node) -> Result<ValueId> {
    let ([x], to) = (n.operands()?, n.required::<DType>("DstT")?);
    let from = n.dtype(x)?;
    let rounds = from != to && from.is_float() && to.is_float() && to.bits() <= from.bits();
    let truncates = rounds && n.attribute("Truncate", false)?;
    ensure!(
        !truncates,
        Unsupported,
        "a cast from {from} to {to} can only round, but attribute `Truncate` is set"
    );
    n.cast(x, to)
}
