//! Slices and reversals.

use super::index::pick;
use super::prelude::*;

pub(super) const RULES: Rules = &[
    ("Slice", One(sized_slice)),
    ("StridedSlice", One(strided_slice)),
    ("ReverseV2", One(|n| reversed(n, n.input(0)?, &n.fixed("axes", n.input(1)?)?))),
];

pub(super) fn slice(n: &Node, x: ValueId, axis: i64, start: i64, end: i64) -> Result<ValueId> {
    n.apply(Slice, &[x, n.ints(&[start]), n.ints(&[end]), n.ints(&[axis])])
}

pub(super) fn reversed(n: &Node, x: ValueId, axes: &[i64]) -> Result<ValueId> {
    let each = |value| n.ints(&vec![value; axes.len()]);
    if axes.is_empty() {
        Ok(x)
    } else {
        n.apply(Slice, &[x, each(-1), each(i64::MIN), n.ints(axes), each(-1)])
    }
}

/// A size of -1 takes the rest of its axis.
fn sized_slice(n: &Node) -> Result<ValueId> {
    let [x, starts, sizes] = n.operands()?;
    let (starts, sizes) = (n.list(starts)?, n.list(sizes)?);
    let is_open = n.apply(Less, &[sizes, n.ints(&[0])])?;
    let ends = n.apply(Where, &[is_open, n.ints(&[i64::MAX]), n.apply(Add, &[starts, sizes])?])?;
    n.apply(Slice, &[x, starts, ends])
}

/// An entry `begin:end:stride` of a subscript.
struct Span {
    /// Its position in the operands `begin`, `end` and `strides`.
    entry: usize,
    axis: i64,
    stride: i64,
}

/// What the entries of a subscript such as `[1:, None, ..., 0]` do to the axes.
#[derive(Default)]
struct Subscript {
    spans: Vec<Span>,
    /// The entries that are one index, each with the axis that it removes.
    indices: Vec<(usize, i64)>,
    /// The positions of new axes in the result.
    new_axes: Vec<i64>,
}

/// An attribute with a bit for each entry. There are at most 64, since the strides are known.
fn mask(n: &Node, name: &str) -> Result<impl Fn(usize) -> bool + use<>> {
    let bits = n.attribute::<i64>(name, 0)?;
    Ok(move |entry: usize| entry < 64 && bits >> entry & 1 == 1)
}

impl Subscript {
    fn of(n: &Node, x: ValueId, strides: &[i64]) -> Result<Self> {
        let (is_ellipsis, is_new) = (mask(n, "ellipsis_mask")?, mask(n, "new_axis_mask")?);
        let (is_index, entries) = (mask(n, "shrink_axis_mask")?, 0..strides.len());
        let (from_start, to_end) = (mask(n, "begin_mask")?, mask(n, "end_mask")?);
        ensure!(
            entries.clone().filter(|&k| is_ellipsis(k)).count() <= 1,
            Model,
            "the slice has several ellipses"
        );
        let named = entries.filter(|&k| !is_ellipsis(k) && !is_new(k)).count();
        ensure!(
            n.fact(x).rank().is_none_or(|rank| named <= rank),
            "{named} axes of {} are sliced",
            n.fact(x)
        );

        let (mut subscript, mut axis, mut result_axis) = (Self::default(), 0, 0);
        for (entry, &stride) in strides.iter().enumerate() {
            let (taken, given) = if is_ellipsis(entry) {
                let skipped = (n.rank(x)? - named) as i64;
                (skipped, skipped)
            } else if is_new(entry) {
                subscript.new_axes.push(result_axis);
                (0, 1)
            } else if is_index(entry) {
                subscript.indices.push((entry, axis));
                (1, 0)
            } else {
                let is_whole = stride == 1 && from_start(entry) && to_end(entry);
                subscript.spans.extend((!is_whole).then_some(Span { entry, axis, stride }));
                (1, 1)
            };
            (axis, result_axis) = (axis + taken, result_axis + given);
        }
        Ok(subscript)
    }
}

fn strided_slice(n: &Node) -> Result<ValueId> {
    let [mut x, begin, end, strides] = n.operands()?;
    let Subscript { spans, indices, new_axes } = Subscript::of(n, x, &n.fixed("strides", strides)?)?;
    let (begin, end) = (n.list(begin)?, n.list(end)?);
    if !spans.is_empty() {
        // Walking backwards, ONNX moves a start before the axis onto its first element, where TensorFlow takes
        // nothing. Walking forwards they agree, so such an axis is reversed first.
        let backwards: Vec<_> = spans.iter().filter(|span| span.stride < 0).map(|span| span.axis).collect();
        let starts = bounds(n, &spans, begin, "begin_mask", 0)?;
        let ends = bounds(n, &spans, end, "end_mask", i64::MAX)?;
        let (axes, steps): (Vec<_>, Vec<_>) =
            spans.iter().map(|span| (span.axis, span.stride.saturating_abs())).unzip();
        x = n.apply(Slice, &[reversed(n, x, &backwards)?, starts, ends, n.ints(&axes), n.ints(&steps)])?;
    }
    for &(entry, axis) in indices.iter().rev() {
        x = n.apply(Gather { axis }, &[x, pick(n, begin, 0, entry as i64)?])?;
    }
    n.unsqueeze(x, new_axes)
}

/// The starts or the ends of the spans, in the direction of each. Those that the mask leaves out are `open`.
fn bounds(n: &Node, spans: &[Span], given: ValueId, mask_name: &str, open: i64) -> Result<ValueId> {
    let is_open = mask(n, mask_name)?;
    let bound = |span: &Span| {
        if is_open(span.entry) {
            return Ok(n.ints(&[open]));
        }
        let bound = n.apply(Gather::default(), &[given, n.ints(&[span.entry as i64])])?;
        if span.stride < 0 { n.apply(Sub, &[n.ints(&[-1]), bound]) } else { Ok(bound) }
    };
    n.apply(Concat { axis: 0 }, &spans.iter().map(bound).collect::<Result<Vec<_>>>()?)
}
