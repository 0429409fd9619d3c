//! A fused attention takes over the nodes around it.

use sardonyx_ir::ops::{self, FusedAttention, Variant, heads};

use super::layout::{Allowed, Source};
use super::replace_root;
use crate::prelude::*;

/// Reads the query, key and value from before their reshapes, transpositions, slices, scaling and repetition.
pub(super) fn operands() -> Rule {
    Rule::new("attention-operands", node_of([OpKind::FusedAttention]), |found| {
        let (root, graph) = (found.root(), found.graph());
        let (mut op, mut inputs) = (FusedAttention::of(&root.op)?.clone(), root.inputs.clone());
        // The cache holds the keys and values as they arrive.
        let is_uncached = root.outputs.len() == 1 && root.input(4).is_none();
        let sizes = |operand| op.heads(operand, root.fact(operand)?.dims()?).ok();
        let shared_heads = sizes(1)?[1].clone();
        let source = |operand: usize, repeats: bool| {
            let scaling = op.scoring.scale.is_some() && (operand == 0 || (operand == 1 && is_uncached));
            let value = root.input(operand).filter(|_| op.columns(operand).is_none())?;
            Source::of(graph, value, &sizes(operand)?, Allowed { scaling, repeats })
                .filter(|source| source.value != value)
        };
        let mut sources = [source(0, false), source(1, is_uncached), source(2, is_uncached)];
        let heads_of = |source: &Option<Source>| {
            source.as_ref().map_or(shared_heads.clone(), |source| source.heads.clone())
        };
        if heads_of(&sources[1]) != heads_of(&sources[2]) {
            (sources[1], sources[2]) = (source(1, false), source(2, false));
        }
        sources.iter().flatten().next()?;

        for (operand, source) in
            sources.iter().enumerate().filter_map(|(k, source)| Some((k, source.as_ref()?)))
        {
            let (value, columns) = found.build(|graph| source.read(graph))?;
            inputs[operand] = Some(value);
            *[&mut op.q_columns, &mut op.k_columns, &mut op.v_columns][operand] =
                columns.map(|range| vec![range.start, range.end]);
            if source.flat.is_some() {
                *(if operand == 0 { &mut op.q_num_heads } else { &mut op.kv_num_heads }) =
                    source.heads.as_usize();
            }
            op.scoring.scale = op.scoring.scale.map(|scale| (f64::from(scale) * source.scale) as f32);
        }
        replace_root(found, op, &inputs)
    })
}

/// `Concat(past, new)` of the key and the value, which nothing else reads but the model's outputs.
pub(super) fn cache() -> Rule {
    let [past_key, key, past_value, value] = [any(), any(), any(), any()];
    let presents = [op(OpKind::Concat, [past_key, key]), op(OpKind::Concat, [past_value, value])];
    let attention = op(OpKind::FusedAttention, [any(), presents[0], presents[1]]);
    Rule::new("attention-cache", attention, move |found| {
        let (root, op) = (found.root(), found.op::<FusedAttention>(attention)?.clone());
        // A cache would move the positions of the queries.
        (root.inputs.len() <= 4 && root.outputs.len() == 1 && op.scoring.reach() == [None, None])
            .then_some(())?;
        for present in presents {
            let appends =
                matches!(found.op::<ops::Concat>(present)?.axis, 2 | -2) && found.rank(present)? == 4;
            (appends && found.node(present)?.inputs.len() == 2).then_some(())?;
            found.require(
                found.graph().consumers(found[present]).count() == 1,
                "another node reads the cache",
            )?;
        }
        // The totals are equal, so either pair tells.
        let length = |part| found.dims(part)?.get(2);
        let agree = |key, value| length(key).zip(length(value)).is_some_and(|(a, b)| a.same_as(b));
        found.require(
            agree(past_key, past_value) || agree(key, value),
            "the key and the value may have pasts of different lengths",
        )?;
        let inputs = [
            root.input(0),
            found.get(key),
            found.get(value),
            root.input(3),
            found.get(past_key),
            found.get(past_value),
        ];
        let id = found.build(|graph| graph.add(op, inputs, 3))?;
        let old = [found.output(), found[presents[0]], found[presents[1]]];
        Some(old.into_iter().zip(found.graph().node(id).outputs.clone()).collect())
    })
}

/// Writes the heads side by side, in place of the transposition that follows.
pub(super) fn merged_heads() -> Rule {
    let attention = node_of([OpKind::FusedAttention]);
    let transposed = op(OpKind::Transpose, [attention]);
    Rule::new("attention-result", transposed, move |found| {
        found.op::<ops::Transpose>(transposed)?.perm.as_deref().filter(|perm| *perm == [0, 2, 1, 3])?;
        found.require(
            found.graph().uses(found[attention]).len() == 1,
            "the heads are also read in another order",
        )?;
        let [_, count, _, size] = found.dims(attention)? else { return None };
        let shape =
            [0, 0, count.as_i64().filter(|&count| count > 0)?, size.as_i64().filter(|&size| size > 0)?];
        let op = FusedAttention { merge_heads: true, ..found.op::<FusedAttention>(attention)?.clone() };
        let (inputs, mut old) =
            found.node(attention).map(|node| (node.inputs.clone(), node.outputs.clone()))?;
        let id = found.build(|graph| graph.add(op, inputs, old.len()))?;
        let mut new = found.graph().node(id).outputs.clone();
        (old[0], new[0]) = (found.output(), found.build(|graph| heads::reshape(graph, new[0], &shape))?);
        Some(old.into_iter().zip(new).collect())
    })
}
