//! Computing in `f16`.
//!
//! Layers do, and so do the harmless nodes whose operands are all in `f16` already. Everything else, such as a
//! normalization, a softmax or a mask, stays in `f32`, whether it is one node or spelled out.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Options;
use super::layers::Layer;
use super::observe::Observations;
use super::ranges::Range;
use super::weights::Encoded;
use crate::prelude::*;

/// From the least normal `f16` to half of the greatest, which leaves room for inputs beyond the samples.
const SAFE_PEAKS: std::ops::RangeInclusive<f32> = 6.1e-5..=32752.0;

pub(super) fn may_follow(node: NodeRef<'_>) -> bool {
    use OpKind::*;
    match node.op.kind() {
        // A square is the start of a variance.
        Mul => node.input(0) != node.input(1),
        Add | MatMul | Relu | LeakyRelu | Clip | Sigmoid | HardSigmoid | HardSwish | Tanh | Gelu => true,
        MaxPool | AveragePool | Concat | Split | Slice | Gather | Transpose | Expand => true,
        Reshape | Flatten | Squeeze | Unsqueeze | ShapeOf => true,
        _ => false,
    }
}

/// Whether `f16` holds a node's constants and, as far as the samples tell, its activations.
pub(super) fn fits(node: NodeRef<'_>, seen: &Observations) -> bool {
    node.inputs.iter().flatten().chain(&node.outputs).all(|value| {
        let mut range = seen.ranges.get(value).copied().unwrap_or_else(Range::default);
        if let Some(elements) =
            node.graph().fact(*value).constant().and_then(|tensor| tensor.read::<f32>().ok())
        {
            range.extend(&elements);
        }
        range.peak() == 0.0 || SAFE_PEAKS.contains(&range.peak())
    })
}

pub(super) fn convert(
    graph: &mut Graph,
    chosen: &[(&Layer, &Encoded)],
    seen: &Observations,
    options: &Options,
) -> Result<()> {
    let mut halves = FxHashMap::default();
    for (layer, encoded) in chosen {
        let weights = graph.node(layer.node).required(usize::from(layer.kind != OpKind::Gather))?;
        halves.entry(weights).or_insert_with(|| graph.constant(encoded.codes.clone()));
    }
    let layers: FxHashSet<_> = chosen.iter().map(|(layer, _)| layer.node).collect();
    let mut computed = FxHashSet::default();
    for id in graph.order() {
        let found = graph.node(id);
        let is_real = |value: &ValueId| graph.fact(*value).dtype() == Some(DType::F32);
        let operands: Vec<_> = found.inputs.iter().flatten().copied().filter(is_real).collect();
        let (constants, activations): (Vec<ValueId>, Vec<ValueId>) =
            operands.iter().partition(|&&value| graph.fact(value).constant().is_some());
        // A product with weights is a layer, which is either chosen or meant to stay.
        let follows = may_follow(found)
            && (found.op.kind() != OpKind::MatMul || constants.is_empty())
            && !activations.is_empty()
            && activations.iter().all(|value| computed.contains(value));
        if !(layers.contains(&id) || (follows && !options.excludes(found) && fits(found, seen))) {
            continue;
        }
        let node = found.get().clone();
        for operand in operands {
            if let std::collections::hash_map::Entry::Vacant(entry) = halves.entry(operand) {
                entry.insert(narrowed(graph, operand)?);
            }
        }
        graph.set_origin(Some(node.origin.clone()));
        let inputs =
            node.inputs.iter().map(|input| input.map(|value| halves.get(&value).copied().unwrap_or(value)));
        let copy = graph.add(node.op.clone(), inputs, node.outputs.len())?;
        graph.set_origin(None);
        for (&old, new) in node.outputs.iter().zip(graph.node(copy).outputs.clone()) {
            let is_half = graph.dtype(new)? == DType::F16;
            let restored = if is_half { graph.cast(new, DType::F32)? } else { new };
            graph.replace_uses(old, restored);
            if is_half {
                halves.insert(restored, new);
                computed.insert(restored);
            }
        }
    }
    Ok(())
}

fn narrowed(graph: &mut Graph, value: ValueId) -> Result<ValueId> {
    match graph.fact(value).constant() {
        Some(tensor) => {
            let tensor = Tensor::from_f64s(DType::F16, tensor.shape(), &tensor.to_f64s()?)?;
            Ok(graph.constant(tensor))
        }
        None => graph.cast(value, DType::F16),
    }
}
