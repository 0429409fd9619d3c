//! Reductions, running totals and the search for extremes.

use super::prelude::*;

/// An operator of ONNX over the node's axes.
macro_rules! reduction {
    ($op:ident) => {
        |keepdims, noop_with_empty_axes| $op { keepdims, noop_with_empty_axes }.into()
    };
}

pub(super) const RULES: Rules = &[
    ("Sum", One(|n| reduce(n, n.input(0)?, reduction!(ReduceSum)))),
    ("Mean", One(|n| reduce(n, n.input(0)?, reduction!(ReduceMean)))),
    ("Prod", One(|n| reduce(n, n.input(0)?, reduction!(ReduceProd)))),
    ("Max", One(|n| reduce(n, n.input(0)?, reduction!(ReduceMax)))),
    ("Min", One(|n| reduce(n, n.input(0)?, reduction!(ReduceMin)))),
    ("EuclideanNorm", One(|n| reduce(n, n.input(0)?, reduction!(ReduceL2)))),
    ("Any", One(|n| any(n, n.input(0)?))),
    ("All", One(|n| n.apply(Not, &[any(n, n.apply(Not, &[n.input(0)?])?)?]))),
    (
        "ArgMax",
        One(|n| position(n, |axis| ArgMax { axis, keepdims: false, select_last_index: false }.into())),
    ),
    (
        "ArgMin",
        One(|n| position(n, |axis| ArgMin { axis, keepdims: false, select_last_index: false }.into())),
    ),
    (
        "Cumsum",
        One(|n| {
            n.same(CumSum {
                exclusive: n.attribute("exclusive", false)?,
                reverse: n.attribute("reverse", false)?,
            })
        }),
    ),
    ("TopKV2", Several(top_k)),
];

fn reduce(n: &Node, x: ValueId, op: fn(bool, bool) -> Op) -> Result<ValueId> {
    let axes = n.list(n.input(1)?)?;
    let may_be_empty = !n.fact(axes).element_count().differs_from(&Dim::ZERO);
    n.apply(op(n.attribute("keep_dims", false)?, may_be_empty), &[x, axes])
}

/// Counting also gives the right answer for no elements.
fn any(n: &Node, x: ValueId) -> Result<ValueId> {
    let count = reduce(n, n.cast(x, DType::I64)?, reduction!(ReduceSum))?;
    n.cast(count, DType::Bool)
}

fn position(n: &Node, op: fn(i64) -> Op) -> Result<ValueId> {
    let [mut x, axis] = n.operands()?;
    if n.dtype(x)? == DType::Bool {
        x = n.cast(x, DType::I32)?;
    }
    n.cast(n.apply(op(n.axis(axis)?), &[x])?, n.attribute("output_type", DType::I64)?)
}

fn top_k(n: &Node) -> Result<Vec<ValueId>> {
    let [x, k] = n.operands()?;
    let found = n.apply_for(TopK::default().into(), &[x, n.list(k)?], 2)?;
    Ok(vec![found[0], n.cast(found[1], n.attribute("index_type", DType::I32)?)?])
}
