//! `softmax(cap(scale * Q Kᵀ) + mask) V`.

use sardonyx_ir::ops::{self, FusedAttention, MaskedRows, Scoring, heads};

use super::mask::{Term, entries, is_lowest};
use super::scaling;
use crate::prelude::*;

/// More masks than any exporter applies, which bounds the search.
const MASK_LIMIT: usize = 3;

/// How the input of the softmax is computed.
struct Scores {
    product: ValueId,
    scale: f64,
    softcap: f64,
    masks: Vec<Term>,
    /// The values on the way from the product.
    steps: Vec<ValueId>,
}

impl Scores {
    fn of(graph: &Graph, value: ValueId, masks_left: usize) -> Option<Self> {
        let node = graph.producer(value)?;
        let masked = |(scores, term): (ValueId, Term)| {
            let mut scores = Self::of(graph, scores, masks_left.checked_sub(1)?)?;
            scores.masks.push(term);
            scores.steps.push(value);
            Some(scores)
        };
        Term::readings(node).into_iter().find_map(masked).or_else(|| Self::unmasked(graph, value))
    }

    fn unmasked(graph: &Graph, value: ValueId) -> Option<Self> {
        let mut steps = vec![value];
        let outer = unscale(graph, &mut steps)?;
        let mut factors = (outer, 0.0);
        let mut last = graph.producer(*steps.last()?)?;
        if last.op.kind() == OpKind::Tanh {
            steps.push(last.input(0)?);
            factors = (outer * unscale(graph, &mut steps)?, outer);
            last = graph.producer(*steps.last()?)?;
        }
        let scores =
            Self { product: last.output(), scale: factors.0, softcap: factors.1, masks: Vec::new(), steps };
        (last.op.kind() == OpKind::MatMul).then_some(scores)
    }
}

/// Follows the last of `steps` back through constant factors, and gives their product.
fn unscale(graph: &Graph, steps: &mut Vec<ValueId>) -> Option<f64> {
    let mut scale = 1.0;
    for _ in 0..3 {
        let Some((x, factor)) = scaling(graph.producer(*steps.last()?)?) else { break };
        steps.push(x);
        scale *= factor;
    }
    Some(scale)
}

pub(super) fn attention() -> Rule {
    let (logits, value) = (any(), any());
    // Half-precision models take the softmax in `f32`, as the kernel does.
    let widened = op(OpKind::Cast, [logits]);
    let softmax = op(OpKind::Softmax, [either([widened, logits])]);
    let plain = either([op(OpKind::Cast, [softmax]), softmax]);
    let guarded = op(OpKind::Where, [op(OpKind::IsNaN, [plain]), number(0.0), plain]);
    Rule::new("attention", op(OpKind::MatMul, [either([guarded, plain]), value]), move |found| {
        let scores = Scores::of(found.graph(), found[logits], MASK_LIMIT)?;
        let (dtype, rank) = (found.dtype(value)?, found.rank(logits)?);
        let is_export = found.context.is_export();
        let has_operator = found.context.options.opset.is_none_or(|opset| OpKind::Attention.exists_at(opset));
        found.require(has_operator, "Attention needs opset 23")?;
        let one_type = found.dtype(logits)? == dtype && [dtype, DType::F32].contains(&found.dtype(softmax)?);
        found
            .require(one_type && dtype != DType::F64, "the scores are not computed in f32 or a half type")?;
        let axis = found.op::<ops::Softmax>(softmax)?.axis;
        found.require(axis == -1 || axis == rank as i64 - 1, "the softmax is not over the keys")?;
        found.require_unshared()?;
        let is_private = |&step: &ValueId| found.graph().uses(step).len() == 1;
        found.require(scores.steps.iter().all(is_private), "the scores are also used elsewhere")?;
        let keeps_shape = found.fact(scores.product)?.same_shape_as(found.fact(logits)?);
        found.require(keeps_shape, "the mask may be larger than the scores")?;

        let product = found.node(scores.product)?;
        let (query, key, value) = (product.input(0)?, product.input(1)?, found[value]);
        let [q, k, v] = [found.dims(query)?, found.dims(key)?, found.dims(value)?];
        let ranks_fit = matches!(rank, 3 | 4) && [q, k, v].iter().all(|dims| dims.len() == rank);
        found.require(ranks_fit, "the query, key and value do not all have rank 3 or 4")?;
        let aligned =
            q[0].same_as(&k[0]) && k[..rank - 2] == v[..rank - 2] && (rank == 3 || q[1] == k[1] || k[1] == 1);
        found.require(aligned, "the batch or the heads may broadcast")?;

        let is_guarded = found.get(guarded).is_some();
        found.require(!(is_export && is_guarded), "the guard hides a NaN score, and Attention does not")?;
        let mask_fills = scores.masks.iter().any(|term| matches!(term, Term::Filled { .. }));
        let can_fill = !is_export && !is_guarded;
        found.require(can_fill || !mask_fills, "adding the mask would not hide a score that is NaN")?;

        let keys = k[rank - 1].clone();
        let mut mask = found.build(|graph| Term::sum(graph, &scores.masks, dtype))?;
        let known = mask.filter(|_| is_export).and_then(|mask| entries(found.graph(), mask));
        found.require(
            !known.iter().flatten().any(|&entry| is_lowest(entry, dtype)),
            "ONNX Runtime's Attention gives zeros for a row of the lowest float",
        )?;
        let masked_rows = match known {
            _ if is_guarded => MaskedRows::Guarded,
            Some(known) if known.iter().all(|entry| entry.is_finite()) => MaskedRows::Zero,
            _ => MaskedRows::Nan,
        };
        if is_export && mask.is_some() {
            found.require(
                masked_rows != MaskedRows::Nan,
                "a row may be masked fully, and Attention gives zeros for that",
            )?;
            found.require(found.dims(mask)?.last() == Some(&keys), "the mask may broadcast over the keys")?;
        }
        let scoring = Scoring {
            scale: Some(scores.scale as f32),
            softcap: scores.softcap as f32,
            ..Scoring::default()
        };
        let mut fused = FusedAttention { scoring, masked_rows, mask_fills, ..FusedAttention::default() };
        if rank == 3 {
            (fused.q_num_heads, fused.kv_num_heads, fused.merge_heads) = (Some(1), Some(1), true);
            if let Some(flat) = mask.filter(|&mask| found.rank(mask) == Some(3)) {
                mask = Some(found.build(|graph| heads::unsqueeze(graph, flat, &[1]))?);
            }
        }
        let key = found.build(|graph| {
            heads::transpose(graph, key, if rank == 3 { &[0, 2, 1] } else { &[0, 1, 3, 2] })
        })?;
        found.replace(fused, [Some(query), Some(key), Some(value), mask])
    })
}
