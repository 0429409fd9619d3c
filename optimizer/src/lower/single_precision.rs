//! Arithmetic in `f32` for a back end that has none in `f16` or `bf16`.
//!
//! Such a back end would widen the operands of each node and round its result, which takes time, keeps nodes from
//! merging, and adds up rounding errors. Instead, values stay in `f32` from one computation to the next, and are
//! rounded only for the graph's outputs and for nodes that may depend on the rounding, such as a comparison.

use rustc_hash::FxHashMap;

use crate::prelude::*;

/// Whether a slight change of the operands changes the result only slightly.
fn computes(kind: OpKind) -> bool {
    use OpKind::*;
    let families: [&[_]; 6] = [
        &[MatMul, Gemm, Conv, ConvTranspose, MatMulNBits, Einsum, FusedAttention, RotaryEmbedding],
        &[Add, Sub, Mul, Div, Pow, Sum, Min, Max, Clip, Neg, Abs, Sqrt, Reciprocal],
        &[Exp, Log, Erf, Sin, Cos, Tanh, Sigmoid, HardSigmoid, Softplus, Softmax, LogSoftmax],
        &[Relu, LeakyRelu, PRelu, Elu, HardSwish, Swish, Gelu, Mish],
        &[
            LayerNormalization,
            RMSNormalization,
            GroupNormalization,
            InstanceNormalization,
            BatchNormalization,
        ],
        &[ReduceSum, ReduceMean, ReduceL2, Resize, AveragePool, GlobalAveragePool],
    ];
    families.iter().any(|family| family.contains(&kind))
}

fn only_moves(node: NodeRef<'_>) -> bool {
    use OpKind::*;
    match node.op.kind() {
        Reshape | Flatten | Squeeze | Unsqueeze | Transpose | Expand | Tile | ShapeOf | DepthToSpace => true,
        Concat | Split | Slice | Gather | Pad | Where | GlobalMaxPool | ReduceMax => true,
        MaxPool => node.outputs.len() == 1,
        _ => false,
    }
}

/// Whether a value is dequantized weights, which a later rule must find next to their product.
fn is_dequantized(graph: &Graph, value: ValueId) -> bool {
    graph.producer(value).is_some_and(|node| match node.op.kind() {
        OpKind::Transpose => {
            node.input(0).and_then(|matrix| graph.producer(matrix)).is_some_and(is_dequantization)
        }
        _ => is_dequantization(node),
    })
}

fn is_dequantization(node: NodeRef<'_>) -> bool {
    node.op.kind() == OpKind::DequantizeLinear && node.constant(0).is_some()
}

pub(crate) fn run(graph: &mut Graph, context: &mut Context<'_>) -> Result<()> {
    if !context.backend.is_some_and(|backend| backend.capabilities().single_precision) {
        return Ok(());
    }
    // For the rounded result of each node that was replaced, the same before rounding.
    let mut unrounded: FxHashMap<ValueId, ValueId> = FxHashMap::default();
    for id in graph.order() {
        let found = graph.node(id);
        let is_half = |value: &ValueId| graph.fact(*value).dtype().is_some_and(DType::is_half);
        let halves: Vec<_> = found.inputs.iter().flatten().copied().filter(is_half).collect();
        let follows = halves.iter().any(|value| unrounded.contains_key(value));
        let is_widening =
            found.op.kind() == OpKind::Cast && graph.fact(found.output()).dtype() == Some(DType::F32);
        let leads = computes(found.op.kind()) && !halves.is_empty();
        let is_chosen = (leads || (follows && (is_widening || only_moves(found))))
            && !halves.iter().any(|&value| is_dequantized(graph, value));
        if !is_chosen || !context.may_step() {
            continue;
        }
        let mut node = found.get().clone();
        for input in node.inputs.iter_mut().flatten().filter(|input| halves.contains(input)) {
            *input = match unrounded.get(input) {
                Some(&wide) => wide,
                None => widened(graph, *input)?,
            };
        }
        graph.set_origin(Some(node.origin.clone()));
        let copy = graph.add(node.op.clone(), node.inputs.iter().copied(), node.outputs.len())?;
        for (&old, new) in node.outputs.iter().zip(graph.node(copy).outputs.clone()) {
            let result = graph.cast(new, graph.dtype(old)?)?;
            graph.replace_uses(old, result);
            if result != new {
                unrounded.insert(result, new);
            }
        }
        graph.set_origin(None);
        context.step("single-precision", Some(node.origin));
    }
    graph.remove_dead();
    Ok(())
}

/// A value that was narrowed only to be computed with is read as it was.
fn widened(graph: &mut Graph, value: ValueId) -> Result<ValueId> {
    let source =
        graph.producer(value).filter(|node| node.op.kind() == OpKind::Cast).and_then(|cast| cast.input(0));
    match source.filter(|&source| graph.fact(source).dtype() == Some(DType::F32)) {
        Some(source) => Ok(source),
        None => graph.cast(value, DType::F32),
    }
}
