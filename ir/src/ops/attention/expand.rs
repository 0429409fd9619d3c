//! Attention written with basic operators.

use super::heads::{self, cast, length, positions, transpose, unsqueeze};
use super::{FusedAttention, MaskedRows};
use crate::ops::prelude::*;

pub(super) struct Expansion {
    /// The result, and the present key and value.
    pub(super) outputs: [ValueId; 3],
    /// The scores: scaled, then capped, then masked, then normalized.
    pub(super) stages: [ValueId; 4],
}

impl FusedAttention {
    /// The query (0), key (1) or value (2) as `[batch, heads, positions, size]`.
    pub(super) fn split(&self, graph: &mut Graph, operand: usize, x: ValueId) -> Result<ValueId> {
        if graph.dims(x)?.len() != 3 {
            return Ok(x);
        }
        let x = heads::columns(graph, x, self.columns(operand))?;
        heads::split_heads(graph, x, self.head_count(operand)?)
    }
}

/// `precision` is the type in which the softmax is taken.
pub(super) fn expand(
    graph: &mut Graph,
    op: &FusedAttention,
    node: &Node,
    precision: Option<DType>,
) -> Result<Expansion> {
    let query = op.split(graph, 0, node.required(0)?)?;
    let dtype = graph.dtype(query)?;
    let mut present = |operand| {
        let new = op.split(graph, operand, node.required(operand)?)?;
        node.input(operand + 3).map_or(Ok(new), |past| graph.apply(Concat { axis: 2 }, [past, new]))
    };
    let [present_key, present_value] = [present(1)?, present(2)?];
    let [key, value] = [repeat_heads(graph, present_key, query)?, repeat_heads(graph, present_value, query)?];

    let scaled = scaled_product(graph, query, key, op.scoring.scale)?;
    let mut capped = scaled;
    if op.scoring.softcap > 0.0 {
        let cap = graph.scalar(dtype, op.scoring.softcap.into())?;
        capped = graph.apply(Div, [capped, cap])?;
        capped = graph.apply(Tanh, [capped])?;
        capped = graph.apply(Mul, [capped, cap])?;
    }
    let bias = bias(graph, op, node, query, key)?;
    let mut masked = bias.map_or(Ok(capped), |bias| graph.apply(Add, [capped, bias]))?;
    if let Some(bias) = bias.filter(|_| op.mask_fills) {
        let highest = graph.scalar(dtype, FusedAttention::HIGHEST_FILL)?;
        let fills = graph.apply(LessOrEqual, [bias, highest])?;
        masked = graph.apply(Where, [fills, bias, masked])?;
    }
    let logits = cast(graph, masked, precision.unwrap_or(dtype))?;
    let weights = graph.apply(Softmax::default(), [logits])?;
    let mut weights = cast(graph, weights, dtype)?;
    let undefined = match (op.masked_rows, bias) {
        (MaskedRows::Guarded, _) => Some(graph.apply(IsNaN, [weights])?),
        (MaskedRows::Zero, Some(bias)) => Some(hides_every_key(graph, bias)?),
        _ => None,
    };
    if let Some(undefined) = undefined {
        let zero = graph.scalar(dtype, 0.0)?;
        weights = graph.apply(Where, [undefined, zero, weights])?;
    }
    let value = cast(graph, value, dtype)?;
    let result = graph.apply(MatMul, [weights, value])?;
    let result = if op.merge_heads { heads::merge_heads(graph, result)? } else { result };
    Ok(Expansion { outputs: [result, present_key, present_value], stages: [scaled, capped, masked, weights] })
}

/// Gives each head of the query its own copy of the head of `x` that it shares.
fn repeat_heads(graph: &mut Graph, x: ValueId, query: ValueId) -> Result<ValueId> {
    let [shared, heads] = [&graph.dims(x)?[1], &graph.dims(query)?[1]];
    let sources = match (shared.as_i64(), heads.as_i64()) {
        _ if shared.same_as(heads) || *shared == 1 => return Ok(x),
        (Some(shared), Some(heads)) => {
            graph.ints(&(0..heads).map(|head| head * shared / heads).collect::<Vec<_>>())
        }
        _ => {
            let counts = [length(graph, query, 1)?, length(graph, x, 1)?];
            let operands = [positions(graph, counts[0])?, graph.apply(Div, counts)?];
            graph.apply(Div, operands)?
        }
    };
    graph.apply(Gather { axis: 1 }, [x, sources])
}

fn scaled_product(graph: &mut Graph, query: ValueId, key: ValueId, scale: Option<f32>) -> Result<ValueId> {
    let dtype = graph.dtype(query)?;
    let mut key = transpose(graph, key, &[0, 1, 3, 2])?;
    let size = graph.dims(query)?[3].as_i64();
    let query = match scale.map(f64::from).or(size.map(|size| (size as f64).sqrt().recip())) {
        Some(1.0) => query,
        // Half of the scale on each side keeps both in the range of a narrow type.
        Some(scale) if dtype.is_half() && scale > 0.0 => {
            let root = graph.scalar(dtype, scale.sqrt())?;
            key = graph.apply(Mul, [key, root])?;
            graph.apply(Mul, [query, root])?
        }
        Some(scale) => {
            let scale = graph.scalar(dtype, scale)?;
            graph.apply(Mul, [query, scale])?
        }
        None => {
            let size = length(graph, query, 3)?;
            let size = cast(graph, size, dtype)?;
            let root = graph.apply(Sqrt, [size])?;
            graph.apply(Div, [query, root])?
        }
    };
    graph.apply(MatMul, [query, key])
}

/// What is added to the scores for the mask, the window and the padding.
fn bias(
    graph: &mut Graph,
    op: &FusedAttention,
    node: &Node,
    query: ValueId,
    key: ValueId,
) -> Result<Option<ValueId>> {
    let dtype = graph.dtype(query)?;
    let conditions = conditions(graph, op, node, query, key)?;
    if conditions.is_empty() && node.input(3).is_none() {
        return Ok(None);
    }
    let (mut bias, hidden) = (graph.scalar(dtype, 0.0)?, graph.scalar(dtype, f64::NEG_INFINITY)?);
    if let Some(mask) = node.input(3) {
        let is_boolean = graph.dtype(mask)? == DType::Bool;
        bias = if is_boolean { graph.apply(Where, [mask, bias, hidden])? } else { cast(graph, mask, dtype)? };
        let (dims, keys) = (graph.dims(bias)?, &graph.dims(key)?[2]);
        if op.short_mask && dims.last().is_some_and(|last| !last.same_as(keys)) {
            let rank = dims.len();
            let lengths = [length(graph, key, 2)?, length(graph, bias, rank - 1)?];
            let missing = graph.apply(Sub, lengths)?;
            let pads = [graph.ints(&vec![0; 2 * rank - 1]), unsqueeze(graph, missing, &[0])?];
            let pads = graph.apply(Concat { axis: 0 }, pads)?;
            bias = graph.apply(Pad::default(), [bias, pads, hidden])?;
        }
    }
    conditions.into_iter().try_fold(bias, |bias, seen| graph.apply(Where, [seen, bias, hidden])).map(Some)
}

/// The tests of position that a key must pass for a query to see it.
fn conditions(
    graph: &mut Graph,
    op: &FusedAttention,
    node: &Node,
    query: ValueId,
    key: ValueId,
) -> Result<Vec<ValueId>> {
    let ([left, right], mut conditions) = (op.scoring.reach(), Vec::new());
    if left.or(right).is_none() && node.input(6).is_none() {
        return Ok(conditions);
    }
    let [queries, keys] = [length(graph, query, 2)?, length(graph, key, 2)?];
    let [own, other] = [positions(graph, queries)?, positions(graph, keys)?];
    let mut own = unsqueeze(graph, own, &[1])?;
    if let Some(past) = node.input(4) {
        let offset = length(graph, past, 2)?;
        own = graph.apply(Add, [own, offset])?;
    } else if let Some(lengths) = node.input(6) {
        let lengths = unsqueeze(graph, lengths, &[1, 2, 3])?;
        conditions.push(graph.apply(Less, [other, lengths])?);
        let offset = graph.apply(Sub, [lengths, queries])?;
        own = graph.apply(Add, [own, offset])?;
    }
    for (reach, difference) in [(left, [own, other]), (right, [other, own])] {
        let Some(reach) = reach else { continue };
        let operands = [graph.apply(Sub, difference)?, graph.constant(Tensor::scalar(reach))];
        conditions.push(graph.apply(LessOrEqual, operands)?);
    }
    Ok(conditions)
}

fn hides_every_key(graph: &mut Graph, bias: ValueId) -> Result<ValueId> {
    let mut highest = bias;
    if !graph.dims(bias)?.is_empty() {
        let last = graph.ints(&[-1]);
        highest = graph.apply(ReduceMax::default(), [bias, last])?;
    }
    let hidden = graph.scalar(graph.dtype(bias)?, f64::NEG_INFINITY)?;
    graph.apply(Equal, [highest, hidden])
}
