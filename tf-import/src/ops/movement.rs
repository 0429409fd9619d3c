//! Joining, splitting, padding, repeating and transposing.

use super::index::pick;
use super::prelude::*;
use super::slice::{reversed, slice};

pub(super) const RULES: Rules = &[
    ("Concat", One(|n| concat(n, n.inputs.split_first()))),
    ("ConcatV2", One(|n| concat(n, n.inputs.split_last()))),
    ("Pack", One(pack)),
    ("Unpack", Several(unpack)),
    ("Split", Several(split_evenly)),
    ("SplitV", Several(split)),
    ("Pad PadV2", One(pad)),
    ("MirrorPad", One(mirror_pad)),
    ("Tile", One(|n| n.apply(Tile, &[n.input(0)?, n.list(n.input(1)?)?]))),
    (
        "Transpose",
        One(|n| n.apply(Transpose { perm: Some(n.fixed("permutation", n.input(1)?)?) }, &[n.input(0)?])),
    ),
];

fn concat(n: &Node, operands: Option<(&ValueId, &[ValueId])>) -> Result<ValueId> {
    let (&axis, parts) = operands.ok_or_else(|| error!(Model, "the node has no inputs"))?;
    n.apply(Concat { axis: n.axis(axis)? }, parts)
}

fn pack(n: &Node) -> Result<ValueId> {
    let axis = n.attribute("axis", 0)?;
    let parts: Vec<_> = n.inputs.iter().map(|&part| n.unsqueeze(part, [axis])).collect::<Result<_>>()?;
    n.apply(Concat { axis }, &parts)
}

/// The length of an axis, as far as it is known.
fn length(n: &Node, x: ValueId, axis: i64) -> Result<Dim> {
    n.fact(x).dims().map_or(Ok(Dim::UNKNOWN), |dims| Ok(dims[resolve_axis(axis, dims.len())?].clone()))
}

fn unpack(n: &Node) -> Result<Vec<ValueId>> {
    let ([x], axis, count) = (n.operands()?, n.attribute("axis", 0)?, n.result_count("num")?);
    let (length, counted) = (length(n, x, axis)?, Dim::from(count));
    ensure!(!length.differs_from(&counted), "axis {axis} of {} does not have length {count}", n.fact(x));
    if length == counted {
        // Unlike the parts of a `Split`, these keep what is known of a shape's elements.
        return (0..count as i64).map(|index| pick(n, x, axis, index)).collect();
    }
    let parts =
        n.apply_for(Split { axis, num_outputs: None }.into(), &[x, n.ints(&vec![1; count])], count)?;
    parts.into_iter().map(|part| n.apply(Squeeze, &[part, n.ints(&[axis])])).collect()
}

fn split_evenly(n: &Node) -> Result<Vec<ValueId>> {
    let ([axis, x], count) = (n.operands()?, n.result_count("num_split")?);
    let axis = n.axis(axis)?;
    let is_even = length(n, x, axis)?.as_usize().is_none_or(|length| length.is_multiple_of(count));
    ensure!(is_even, "axis {axis} of {} cannot be split into {count} equal parts", n.fact(x));
    n.apply_for(Split { axis, num_outputs: Some(count) }.into(), &[x], count)
}

/// One of the lengths may be -1, for what the others leave.
fn split(n: &Node) -> Result<Vec<ValueId>> {
    let [x, lengths, axis] = n.operands()?;
    let (mut lengths, axis) = (n.list(lengths)?, n.axis(axis)?);
    if n.known(lengths).is_none_or(|lengths| lengths.contains(&-1)) {
        let total = n.apply(Gather::default(), &[n.apply(ShapeOf::default(), &[x])?, n.ints(&[axis])])?;
        let stated = n.apply(ReduceSum::default(), &[n.apply(Max, &[lengths, n.ints(&[0])])?])?;
        let is_open = n.apply(Equal, &[lengths, n.ints(&[-1])])?;
        lengths = n.apply(Where, &[is_open, n.apply(Sub, &[total, stated])?, lengths])?;
    }
    n.apply_for(Split { axis, num_outputs: None }.into(), &[x, lengths], n.result_count("num_split")?)
}

/// The two columns of a matrix with a row for each axis: the amounts before, and those after.
pub(super) fn sides(n: &Node, pairs: ValueId) -> Result<[ValueId; 2]> {
    Ok([n.list(pick(n, pairs, 1, 0)?)?, n.list(pick(n, pairs, 1, 1)?)?])
}

pub(super) fn pad_amounts(n: &Node, pairs: ValueId) -> Result<ValueId> {
    n.apply(Concat { axis: 0 }, &sides(n, pairs)?)
}

fn pad(n: &Node) -> Result<ValueId> {
    let mut operands = vec![n.input(0)?, pad_amounts(n, n.input(1)?)?];
    operands.extend(n.inputs.get(2));
    n.apply(Pad::default(), &operands)
}

fn mirror_pad(n: &Node) -> Result<ValueId> {
    let [mut x, pairs] = n.operands()?;
    match n.required::<&str>("mode")? {
        "REFLECT" => return n.apply(Pad { mode: PadMode::Reflect }, &[x, pad_amounts(n, pairs)?]),
        "SYMMETRIC" => {}
        other => bail!(Model, "attribute `mode` is {other:?}, not REFLECT or SYMMETRIC"),
    }
    // ONNX has no mirror that repeats the edge.
    let amounts = n.fixed("paddings", pairs)?;
    for (axis, &[before, after]) in (0..).zip(amounts.as_chunks().0).filter(|(_, pair)| **pair != [0, 0]) {
        let length = length(n, x, axis)?;
        let fits = before.min(after) >= 0 && !length.is_less_than(&before.max(after).into());
        ensure!(fits, "axis {axis} of {} cannot be mirrored by {before} and {after}", n.fact(x));
        let margin = |start, end| reversed(n, slice(n, x, axis, start, end)?, &[axis]);
        let last = if after == 0 { margin(0, 0)? } else { margin(-after, i64::MAX)? };
        x = n.apply(Concat { axis }, &[margin(0, before)?, x, last])?;
    }
    Ok(x)
}
