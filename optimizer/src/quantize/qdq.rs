//! Which activations stay in bytes between the layers of a statically quantized graph.
//!
//! A convolution's result is quantized, and so are sums, poolings and rearrangements of such results. A product's result
//! stays in float until the next layer reads it, which spares a transformer's residuals. Nothing after the last layer
//! is quantized, so a detector's scores never share a scale with its boxes.

use rustc_hash::FxHashSet;

use super::layers::Layer;
use super::observe::Observations;
use super::{Mode, Options};
use crate::prelude::*;

/// How many times wider a result's range may be than that of each operand, for one scale to serve them all.
const SPREAD_LIMIT: f32 = 16.0;

fn only_moves(node: NodeRef<'_>) -> bool {
    use OpKind::*;
    matches!(node.op.kind(), MaxPool | Reshape | Flatten | Squeeze | Unsqueeze | Transpose)
}

/// Whether a node computes on bytes when its operands are bytes.
pub(super) fn may_follow(node: NodeRef<'_>) -> bool {
    use OpKind::*;
    let computes = matches!(node.op.kind(), Add | Concat | AveragePool | GlobalAveragePool);
    node.outputs.len() == 1 && (computes || only_moves(node))
}

/// The upper limit of a node that clamps from zero, as the saturation of an unsigned byte also does.
pub(super) fn rectifier_limit(node: NodeRef<'_>) -> Option<f64> {
    let bound = |slot| node.constant(slot)?.to_f64().ok();
    match node.op.kind() {
        OpKind::Relu => Some(f64::INFINITY),
        OpKind::Clip if bound(1) == Some(0.0) => bound(2).filter(|&limit| limit > 0.0),
        _ => None,
    }
}

/// The values that all nodes read quantized if these of the layers are, in the order of the graph.
pub(super) fn carried(
    graph: &Graph,
    chosen: &[&Layer],
    layers: &[Layer],
    seen: &Observations,
    options: &Options,
) -> Vec<ValueId> {
    let is_static = |layer: &&Layer| layer.mode == Some(Mode::Static);
    let is_real = |value: &ValueId| graph.fact(*value).dtype() == Some(DType::F32);
    let nodes: Vec<_> = graph.order().into_iter().map(|id| graph.node(id)).collect();
    let mut before_a_layer: FxHashSet<_> = layers.iter().filter(is_static).map(|layer| layer.input).collect();
    for node in nodes.iter().rev() {
        if node.outputs.iter().any(|value| is_real(value) && before_a_layer.contains(value)) {
            before_a_layer.extend(node.inputs.iter().flatten());
        }
    }

    let convolutions = chosen.iter().copied().filter(is_static).filter(|layer| layer.kind == OpKind::Conv);
    let convolutions: FxHashSet<_> = convolutions.map(|layer| layer.node).collect();
    let (mut carried, mut in_bytes) = (Vec::new(), FxHashSet::default());
    for node in nodes {
        let rectifier = graph.sole_consumer(node.output()).filter(|&next| rectifier_limit(next).is_some());
        let result = rectifier.unwrap_or(node).output();
        let Some(range) = seen.ranges.get(&result).filter(|range| range.is_finite()) else { continue };
        let is_ready = |operand: ValueId| {
            in_bytes.contains(&operand)
                && (node.op.kind() != OpKind::Concat
                    || seen.ranges[&operand].span() * SPREAD_LIMIT >= range.span())
        };
        let follows = may_follow(node)
            && !options.excludes(node)
            && node.inputs.iter().flatten().copied().filter(is_real).all(is_ready);
        if (follows || convolutions.contains(&node.id())) && before_a_layer.contains(&result) {
            in_bytes.insert(result);
            carried.push(result);
        }
    }
    carried
}

/// Gives the results of nodes that only move bytes the ranges of their operands, so that none is rounded twice.
pub(super) fn share_ranges(graph: &Graph, carried: &[ValueId], seen: &mut Observations) {
    for &value in carried {
        let operand = graph.producer(value).filter(|&node| only_moves(node)).and_then(|node| node.input(0));
        if let Some(operand) = operand {
            let range = seen.ranges[&operand];
            seen.ranges.insert(value, range);
        }
    }
}
