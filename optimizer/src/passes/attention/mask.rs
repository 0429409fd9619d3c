//! The masks of attention.

use sardonyx_ir::ops::{self, FusedAttention, Variant, heads};
use smallvec::{SmallVec, smallvec};

use super::replace_root;
use crate::prelude::*;

/// How far back the computation of a mask is followed.
const DEPTH: usize = 6;

/// Something that is added to the scores.
#[derive(Clone, Copy)]
pub(super) enum Term {
    Added(ValueId),
    /// `fill` where the condition is `hides`, and zero elsewhere.
    Filled {
        condition: ValueId,
        hides: bool,
        fill: f64,
    },
}

fn number(graph: &Graph, value: ValueId) -> Option<f64> {
    graph.fact(value).constant().filter(|tensor| tensor.len() == 1)?.to_f64().ok()
}

impl Term {
    /// The ways to read a node as scores and a term.
    pub(super) fn readings(node: NodeRef<'_>) -> SmallVec<[(ValueId, Self); 2]> {
        match (node.op.kind(), node.operands()) {
            (OpKind::Add, &[Some(a), Some(b)]) => smallvec![(a, Self::Added(b)), (b, Self::Added(a))],
            (OpKind::Where, &[Some(condition), Some(a), Some(b)]) => {
                let reading = |(scores, fill, hides)| {
                    let fill =
                        number(node.graph(), fill).filter(|&fill| fill <= FusedAttention::HIGHEST_FILL)?;
                    Some((scores, Self::Filled { condition, hides, fill }))
                };
                [(a, b, false), (b, a, true)].into_iter().filter_map(reading).collect()
            }
            _ => SmallVec::new(),
        }
    }

    /// One mask for terms that are applied in this order.
    pub(super) fn sum(graph: &mut Graph, terms: &[Self], dtype: DType) -> Result<Option<ValueId>> {
        terms.iter().try_fold(None, |sum: Option<ValueId>, term| match *term {
            Self::Added(term) => sum.map_or(Ok(term), |sum| graph.apply(ops::Add, [sum, term])).map(Some),
            Self::Filled { condition, hides, fill } => {
                let (fill, rest) =
                    (graph.scalar(dtype, fill)?, sum.map_or_else(|| graph.scalar(dtype, 0.0), Ok)?);
                graph
                    .apply(ops::Where, if hides { [condition, fill, rest] } else { [condition, rest, fill] })
                    .map(Some)
            }
        })
    }
}

/// The numbers that a mask can hold, if they are known.
pub(super) fn entries(graph: &Graph, mask: ValueId) -> Option<Vec<f64>> {
    let of = |value: ValueId| graph.fact(value).constant()?.to_f64s().ok();
    match graph.producer(mask).filter(|node| node.op.kind() == OpKind::Where) {
        Some(choice) => Some([of(choice.input(1)?)?, of(choice.input(2)?)?].concat()),
        None => of(mask),
    }
}

/// Whether a number is the lowest of its type, which ONNX Runtime's `Attention` takes for -inf.
pub(super) fn is_lowest(entry: f64, dtype: DType) -> bool {
    match dtype {
        DType::F16 => entry == -65504.0,
        DType::BF16 => entry == f64::from(f32::from_bits(0xff7f_0000)),
        _ => entry == f64::from(f32::MIN),
    }
}

/// The mask with a row for each query: ONNX Runtime's `Attention` refuses one that broadcasts over them.
pub(super) fn with_rows(graph: &mut Graph, mask: ValueId, query: ValueId) -> Result<ValueId> {
    let lengths = graph.dims(mask)?.iter().nth_back(1).zip(graph.dims(query)?.iter().nth_back(1));
    if lengths.is_some_and(|(rows, queries)| rows.same_as(queries)) {
        return Ok(mask);
    }
    let axis = graph.dims(query)?.len() - 2;
    let queries = heads::length(graph, query, axis)?;
    let parts = [heads::unsqueeze(graph, queries, &[0])?, graph.ints(&[1])];
    let shape = graph.apply(ops::Concat { axis: 0 }, parts)?;
    graph.apply(ops::Expand, [mask, shape])
}

/// What a value is before it is given further axes.
fn origin(graph: &Graph, value: ValueId) -> ValueId {
    let is_view =
        |node: &NodeRef<'_>| matches!(node.op.kind(), OpKind::Unsqueeze | OpKind::Reshape | OpKind::Expand);
    let source = |&value: &ValueId| graph.producer(value).filter(is_view)?.input(0);
    std::iter::successors(Some(value), source).take(DEPTH).last().unwrap_or(value)
}

/// The number that every element of a value is.
fn uniform(graph: &Graph, value: ValueId) -> Option<f64> {
    let value = origin(graph, value);
    if let Some(tensor) = graph.fact(value).constant() {
        let (bytes, width) = (tensor.as_bytes().ok()?, tensor.dtype().size());
        let first = tensor.part(0, &[]).and_then(|first| first.to_f64()).ok()?;
        return (bytes[width..] == bytes[..bytes.len() - width]).then_some(first);
    }
    // PyTorch starts every mask from `arange(n) >= 0`.
    let test = graph.producer(value).filter(|node| node.op.kind() == OpKind::GreaterOrEqual)?;
    let range =
        graph.producer(origin(graph, test.input(0)?)).filter(|node| node.op.kind() == OpKind::Range)?;
    let [start, step, bound] =
        [range.input(0), range.input(2), test.input(1)].map(|value| number(graph, value?));
    (start? >= bound? && step? > 0.0).then_some(1.0)
}

/// A value that broadcasts to this one, without the axes along which that is known to repeat.
fn narrowed(graph: &mut Graph, value: ValueId, depth: usize) -> Result<ValueId> {
    let Some(node) = graph.producer(value).filter(|_| depth > 0) else { return Ok(value) };
    match (node.op.kind(), node.operands()) {
        (OpKind::Expand, &[Some(x), _]) => narrowed(graph, x, depth - 1),
        (OpKind::And, &[Some(a), Some(b)]) => match (uniform(graph, a), uniform(graph, b)) {
            (Some(1.0), _) => narrowed(graph, b, depth - 1),
            (_, Some(1.0)) => narrowed(graph, a, depth - 1),
            _ => Ok(value),
        },
        (OpKind::Where, &[Some(condition), Some(a), Some(b)]) => {
            let narrow = narrowed(graph, condition, depth - 1)?;
            match uniform(graph, narrow) {
                Some(holds) => Ok(if holds == 0.0 { b } else { a }),
                None if narrow == condition => Ok(value),
                None => graph.apply(ops::Where, [narrow, a, b]),
            }
        }
        _ => Ok(value),
    }
}

/// Drops a mask of zeros, and the expansion of any other: the kernel is faster when queries share a row.
pub(super) fn narrow() -> Rule {
    Rule::new("attention-mask", node_of([OpKind::FusedAttention]), |found| {
        let op = FusedAttention::of(&found.root().op).filter(|op| !op.short_mask)?.clone();
        let (mut inputs, mask) = (found.root().inputs.clone(), found.input(3)?);
        let narrow = found.build(|graph| narrowed(graph, mask, DEPTH))?;
        inputs[3] = match uniform(found.graph(), narrow) {
            Some(0.0) if found.dtype(mask)? != DType::Bool => None,
            // The standard operator does not broadcast a mask over the keys.
            _ if narrow == mask || found.context.is_export() => return None,
            _ => Some(narrow),
        };
        replace_root(found, op, &inputs)
    })
}
