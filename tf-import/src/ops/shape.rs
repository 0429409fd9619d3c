//! Constants, shapes, views, and tensors made from a shape.

use super::prelude::*;

pub(super) const RULES: Rules = &[
    ("Const", One(crate::tensor::constant)),
    ("Identity Snapshot StopGradient PreventGradient CheckNumerics EnsureShape", One(|n| n.input(0))),
    ("IdentityN", Several(|n| Ok(n.inputs.clone()))),
    ("Shape", One(|n| measured(n, n.same(ShapeOf::default())?))),
    (
        "ShapeN",
        Several(|n| n.inputs.iter().map(|&x| measured(n, n.apply(ShapeOf::default(), &[x])?)).collect()),
    ),
    ("Size", One(|n| measured(n, n.same(Size)?))),
    ("Rank", One(|n| measured(n, n.apply(Size, &[n.same(ShapeOf::default())?])?))),
    ("Reshape", One(|n| n.reshape(n.input(0)?, &[n.list(n.input(1)?)?]))),
    ("Squeeze", One(squeeze)),
    ("ExpandDims", One(|n| n.unsqueeze(n.input(0)?, [n.axis(n.input(1)?)?]))),
    ("Fill", One(|n| n.apply(Expand, &[n.input(1)?, n.list(n.input(0)?)?]))),
    ("BroadcastTo", One(|n| n.apply(Expand, &[n.input(0)?, n.list(n.input(1)?)?]))),
    ("ZerosLike", One(|n| filled_like(n, 0.0))),
    ("OnesLike", One(|n| filled_like(n, 1.0))),
    ("Range", One(|n| n.same(Range::default()))),
];

fn measured(n: &Node, lengths: ValueId) -> Result<ValueId> {
    n.cast(lengths, n.attribute("out_type", DType::I32)?)
}

fn squeeze(n: &Node) -> Result<ValueId> {
    match n.attribute::<&[i64]>("squeeze_dims", &[])? {
        [] => n.apply(Squeeze, &[n.input(0)?]),
        axes => n.apply(Squeeze, &[n.input(0)?, n.ints(axes)]),
    }
}

fn filled_like(n: &Node, number: f64) -> Result<ValueId> {
    n.apply(Expand, &[n.like(n.input(0)?, number)?, n.same(ShapeOf::default())?])
}
