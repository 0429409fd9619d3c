//! Operators that take or give positions.

use super::prelude::*;

pub(super) const RULES: Rules = &[
    ("Gather", One(|n| n.same(Gather::default()))),
    ("GatherV2", One(gather)),
    ("GatherNd", One(|n| n.apply(GatherND::default(), &[n.input(0)?, n.cast(n.input(1)?, DType::I64)?]))),
    ("OneHot", One(one_hot)),
    ("Where", One(|n| n.transpose(n.same(NonZero)?, [1, 0]))),
    ("MatrixBandPart", One(band)),
];

/// The part of `x` at one position along an axis, without that axis.
pub(super) fn pick(n: &Node, x: ValueId, axis: i64, index: i64) -> Result<ValueId> {
    n.apply(Gather { axis }, &[x, n.constant(Tensor::scalar(index))])
}

fn gather(n: &Node) -> Result<ValueId> {
    let [x, indices, axis] = n.operands()?;
    let (axis, batch) = (n.axis(axis)?, n.attribute::<i64>("batch_dims", 0)?);
    if batch == 0 {
        return n.apply(Gather { axis }, &[x, indices]);
    }
    let (rank, index_rank) = (n.rank(x)?, n.rank(indices)?);
    let batch = if batch < 0 { resolve_axis(batch, index_rank)? } else { batch as usize };
    let axis = resolve_axis(axis, rank)?;
    ensure!(
        batch <= axis.min(index_rank),
        "{batch} batch axes are too many for axis {axis} and {}",
        n.fact(indices)
    );
    // `GatherND` indexes the axis that follows the batch, so those in between go behind it and come back.
    let x = n.transpose(x, (0..batch).chain([axis]).chain(batch..axis).chain(axis + 1..rank))?;
    let indices = n.unsqueeze(n.cast(indices, DType::I64)?, [-1])?;
    let found = n.apply(GatherND { batch_dims: batch }, &[x, indices])?;
    let (between, end) = (index_rank..index_rank + axis - batch, index_rank + rank - batch - 1);
    n.transpose(found, (0..batch).chain(between.clone()).chain(batch..index_rank).chain(between.end..end))
}

fn one_hot(n: &Node) -> Result<ValueId> {
    let [indices, depth, on, off] = n.operands()?;
    let (indices, depth) = (n.cast(indices, DType::I64)?, n.cast(depth, DType::I64)?);
    // A negative index is out of range, where ONNX would count it from the end.
    let is_negative = n.apply(Less, &[indices, n.like(indices, 0.0)?])?;
    let indices = n.apply(Where, &[is_negative, depth, indices])?;
    let values = n.apply(Concat { axis: 0 }, &[n.unsqueeze(off, [0])?, n.unsqueeze(on, [0])?])?;
    let op = OneHot { axis: n.attribute("axis", -1)? };
    if n.dtype(values)? == DType::F32 {
        return n.apply(op, &[indices, depth, values]);
    }
    // ONNX Runtime has the operator for few other types.
    n.apply(Gather::default(), &[values, n.apply(op, &[indices, depth, n.ints(&[0, 1])])?])
}

/// Keeps so many diagonals below and above the main one, or all on a side whose number is negative.
fn band(n: &Node) -> Result<ValueId> {
    let [mut x, below, above] = n.operands()?;
    for (count, upper) in [(below, true), (above, false)] {
        if let [count @ (0..)] = n.fixed("number of diagonals", count)?[..] {
            let diagonal = n.constant(Tensor::scalar(if upper { -count } else { count }));
            x = n.apply(Trilu { upper }, &[x, diagonal])?;
        }
    }
    Ok(x)
}
