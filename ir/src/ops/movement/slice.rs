//! `Slice`.

use crate::ops::prelude::*;
use crate::ops::tracked::{Tracked, if_known, indexed_by, unknown_dims};

operator! {
    /// Takes the elements from `starts` up to `ends` along `axes` in `steps`. Bounds may count from the end, and are
    /// clamped.
    Slice(since 1, inputs 3..=5)
}

/// The elements that a slice takes along one axis.
struct Span {
    start: Dim,
    step: Dim,
    count: Dim,
}

/// A bound counted from the axis's start, and kept within `low..=high`. Unknown if its sign is.
fn clamped(bound: &Dim, length: &Dim, low: i64, high: Dim) -> Dim {
    if high.same_as(length) && (*bound == 0 || bound.same_as(length)) {
        bound.clone()
    } else if bound.is_non_negative() {
        bound.minimum(high)
    } else if bound.is_less_than(&Dim::ZERO) {
        let from_end = (bound + length).maximum(low);
        // Only an empty axis that is walked backwards has `high` below `low`.
        if Dim::from(low).is_at_most(&high) { from_end } else { from_end.minimum(high) }
    } else {
        Dim::UNKNOWN
    }
}

impl Slice {
    /// The position of the first element that is taken from an axis of this length.
    pub fn first(start: &Dim, step: i64, length: &Dim) -> Dim {
        clamped(start, length, 0, length - i64::from(step < 0))
    }

    fn span(start: &Dim, end: &Dim, step: &Dim, length: &Dim) -> Result<Span> {
        ensure!(*step != 0, "the step of a slice cannot be 0");
        let Some(stride) = step.as_i64() else {
            return Ok(Span { start: Dim::UNKNOWN, step: Dim::UNKNOWN, count: Dim::UNKNOWN });
        };
        let first = Self::first(start, stride, length);
        let distance = if stride < 0 {
            &first - clamped(end, length, -1, length - 1)
        } else {
            clamped(end, length, 0, length.clone()) - &first
        };
        let distance = if distance.same_as(length) { distance } else { distance.maximum(0) };
        Ok(Span { start: first, step: step.clone(), count: distance.div_ceil(stride.saturating_abs()) })
    }

    /// A span for each axis of the operand.
    fn spans(operands: &Operands<'_>) -> Inferred<Vec<Span>> {
        let (dims, starts, ends) = (operands.shape(0)?, operands.contents(1)?, operands.contents(2)?);
        let axes = if operands.has(3) { operands.ints(3)? } else { (0..starts.len() as i64).collect() };
        let steps = if operands.has(4) { operands.contents(4)? } else { vec![Dim::ONE; starts.len()].into() };
        ensure!(
            [ends.len(), axes.len(), steps.len()] == [starts.len(); 3],
            "starts {starts:?}, ends {ends:?}, axes {axes:?} and steps {steps:?} differ in length"
        );
        let whole = |dim: &Dim| Span { start: Dim::ZERO, step: Dim::ONE, count: dim.clone() };
        let mut spans: Vec<_> = dims.iter().map(whole).collect();
        for (k, axis) in resolve_axes(&axes, dims.len())?.into_iter().enumerate() {
            spans[axis] = Self::span(&starts[k], &ends[k], &steps[k], &dims[axis])?;
        }
        Ok(spans)
    }
}

impl Operator for Slice {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        draft.attribute_to_input("starts", 1)?;
        draft.attribute_to_input("ends", 2)?;
        draft.attribute_to_input("axes", 3)
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        indexed_by(operands, &[1, 2, 3, 4])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(match if_known(Self::spans(operands))? {
            Some(spans) => spans.into_iter().map(|span| span.count).collect::<Shape>().into(),
            None => unknown_dims(operands.shape(0)?.len()).into(),
        })
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        let spans = Self::spans(operands).ok()?;
        Tracked::of(operands, 0)?.rearranged(self, operands, &|at| {
            at.iter().zip(&spans).map(|(&k, span)| (&span.start + &span.step * k).as_usize()).collect()
        })
    }
}
