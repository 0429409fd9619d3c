//! Identities that hold for every value, NaN and the sign of zero included.

use OpKind::*;

use crate::prelude::*;

pub(super) fn rules() -> Vec<Rule> {
    let (x, y, z) = (any(), any(), any());
    let twice = |kind| op(kind, [op(kind, [x])]);
    vec![
        neutral("times-one", 1.0, |x, one| either([x * one, x / one, op(Pow, [x, one]), op(And, [x, one])])),
        neutral("plus-zero", 0.0, |x, zero| {
            either([x + zero, x - zero, op(Or, [x, zero]), op(Xor, [x, zero])])
        }),
        Rule::new("involution", either([Neg, Not, BitwiseNot].map(twice)), move |found| found.replace_by(x)),
        Rule::new("idempotent", either([Relu, Abs, Sign, Floor, Ceil, Round].map(twice)), |found| {
            found.replace_by(found.input(0))
        }),
        Rule::new("plus-negated", x + -y, move |found| {
            found.require_unshared()?;
            found.replace(ops::Sub, [x, y])
        }),
        Rule::new("where-not", op(Where, [op(Not, [x]), y, z]), move |found| {
            found.replace(ops::Where, [x, z, y])
        }),
        Rule::new("decided-where", op(Where, [x, y, z]), move |found| {
            let is_true = found[y] == found[z] || uniform(found, found[x])? != 0.0;
            let chosen = if is_true { y } else { z };
            found.has_output_shape(chosen).then(|| found.replace_by(chosen))?
        }),
        clipped_relu(),
        Rule::new("implicit-broadcast", node_where(broadcasts), implicit_broadcast),
    ]
}

/// The number that every element of a constant is.
pub(super) fn uniform(found: &Match<'_, '_>, value: ValueId) -> Option<f64> {
    let tensor = found.tensor(value)?;
    let first = tensor.part(0, &[]).ok()?.to_f64().ok()?;
    // Weights are not read beyond their first element.
    let is_uniform =
        matches!(first, 0.0 | 1.0) && tensor.to_f64s().ok()?.iter().all(|x| x.to_bits() == first.to_bits());
    is_uniform.then_some(first)
}

fn neutral(name: &'static str, element: f64, formula: fn(Pattern, Pattern) -> Pattern) -> Rule {
    let (x, other) = (any(), constant());
    Rule::new(name, formula(x, other), move |found| {
        let number = uniform(found, found[other]).filter(|&number| number == element)?;
        found.require(
            found.rank(other) == Some(0) || found.has_output_shape(x),
            "the constant may widen the result",
        )?;
        // `-0 + 0` is `+0`. The sign of a zero that is a sum of products depends on the order of summation anyway.
        let adds_positive_zero =
            number == 0.0 && (found.root().op.kind() == Sub) == number.is_sign_negative();
        let is_sum =
            found.node(x).is_some_and(|node| matches!(node.op.kind(), MatMul | Gemm | Conv | ConvTranspose));
        found
            .require(!(found.dtype(x)?.is_float() && adds_positive_zero) || is_sum, "it turns -0 into +0")?;
        found.replace_by(x)
    })
}

/// `clip(relu(x), low, high)` → `clip(x, max(low, 0), high)`.
fn clipped_relu() -> Rule {
    let x = any();
    Rule::new("clipped-relu", op(Clip, [op(Relu, [x])]), move |found| {
        let (low, high) = (found.input(1), found.input(2));
        let low = match low.map_or(Some(-1.0), |low| found.number(low))? {
            0.0.. => low,
            ..0.0 => {
                let dtype = found.dtype(x)?;
                Some(found.build(|graph| graph.scalar(dtype, 0.0))?)
            }
            _ => return None,
        };
        found.replace(ops::Clip, [Some(found[x]), low, high])
    })
}

fn broadcasts(kind: OpKind) -> bool {
    matches!(
        kind,
        Add | Sub | Mul | Div | Where | And | Or | Equal | Less | LessOrEqual | Greater | GreaterOrEqual
    )
}

/// An `Expand` is not needed where the other operands have the whole shape.
fn implicit_broadcast(found: &mut Match<'_, '_>) -> Option<Patch> {
    let root = found.root();
    let without = |slot: usize| {
        let mut operands = root.inputs.clone();
        operands[slot] = found.node(operands[slot]).filter(|node| node.op.kind() == Expand)?.input(0);
        let shape = operands.iter().try_fold(Default::default(), |shape: sardonyx_ir::Shape, &operand| {
            ops::broadcast(&shape, found.dims(operand)?)
        })?;
        (Some(&shape[..]) == found.dims(found.output())).then_some(operands)
    };
    let operands = (0..root.inputs.len()).find_map(without)?;
    found.replace(root.op.clone(), operands)
}
