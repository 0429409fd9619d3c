//! Nodes whose results can be known before the model runs.

use sardonyx_ir::{Lengths, Limits, Value};

use super::chains::permutation_of;
use crate::context::RUN_GROWTH_LIMIT;
use crate::lower::products::narrow_matrix;
use crate::prelude::*;

/// A longer product is left to the runs, which a caller can time out.
const MOST_MULTIPLY_ADDS: u64 = 1 << 34;

pub(super) fn rules() -> Vec<Rule> {
    vec![
        Rule::new("known-contents", node_where(|_| true), known_contents),
        Rule::new("constant-operands", node_where(|_| true), evaluate),
    ]
}

/// A small integer result whose elements follow from shapes.
fn known_contents(found: &mut Match<'_, '_>) -> Option<Patch> {
    let fact = found.fact(found.output()).filter(|_| found.root().outputs.len() == 1)?;
    let elements: Vec<_> = fact.contents()?.iter().map(Dim::as_i64).collect::<Option<_>>()?;
    let tensor = found.check(Tensor::from_i64s(fact.dtype()?, &fact.fixed_shape()?, &elements))?;
    let constant = found.constant(tensor);
    found.replace_by(constant)
}

fn evaluate(found: &mut Match<'_, '_>) -> Option<Patch> {
    let node = found.root();
    if !has_constant_operands(found) || !node.regions.is_empty() {
        return None;
    }
    found.require(!node.is_random(), "its result is random")?;
    found.require(node.op.kind() != OpKind::DequantizeLinear, "weights stay quantized")?;
    found.require(!is_packed_transposed(found), "the products that read it transpose as they pack")?;
    found.require(!is_packed_narrow(found), "the products that read it widen as they run")?;
    constant_results(found)
}

pub(crate) fn has_constant_operands(found: &Match<'_, '_>) -> bool {
    found.root().inputs.iter().flatten().all(|&value| found.tensor(value).is_some())
}

/// Replaces the root, whose operands are constants, by its results.
pub(crate) fn constant_results(found: &mut Match<'_, '_>) -> Option<Patch> {
    let node = found.root();
    let Some(evaluator) = found.context.evaluator else { return found.decline("there is no evaluator") };
    let (mut bytes, mut limits) = (0usize, Limits::current());
    let operands = || node.inputs.iter().filter_map(|&value| found.tensor(value));
    for &value in &node.outputs {
        let count = found.fact(value)?.element_count().as_usize();
        // A fixed shape without a count is one whose size overflows.
        let count = count.or(found.fact(value)?.fixed_shape().map(|_| usize::MAX));
        if count.is_none() {
            // The data decides the size, so only the kernel's allocation can be refused.
            let read: usize = operands().map(|tensor| tensor.len() * tensor.dtype().size()).sum();
            limits.tensor_bytes = limits.tensor_bytes.min((RUN_GROWTH_LIMIT + 2 * read) as u64);
        }
        bytes =
            bytes.saturating_add(count.unwrap_or(0).saturating_mul(found.dtype(value)?.bits()).div_ceil(8));
    }
    found.require_room(bytes)?;
    found.require(multiply_adds(found) <= MOST_MULTIPLY_ADDS, "it would take too long")?;

    let operands: Vec<_> =
        node.inputs.iter().map(|&value| Some(Value::from(found.tensor(value)?.detached()))).collect();
    let operands: Vec<_> = operands.iter().map(Option::as_ref).collect();
    let results = found.check(limits.apply(|| evaluator.evaluate(node, &operands)))?;
    let tensors: Vec<_> =
        results.iter().map(|result| result.as_tensor().ok().cloned()).collect::<Option<_>>()?;
    let constants: Vec<_> = tensors.into_iter().map(|tensor| found.constant(tensor)).collect();
    found.replace_all(constants)
}

fn multiply_adds(found: &Match<'_, '_>) -> u64 {
    let shape =
        |value: Option<ValueId>| found.fact(value).and_then(|fact| fact.fixed_shape()).unwrap_or_default();
    let operands: Vec<Lengths> = found.root().inputs.iter().map(|&value| shape(value)).collect();
    found.root().op.multiply_adds(&operands, &shape(Some(found.output())))
}

/// Whether the root transposes a matrix only for products that lowering will give the matrix itself.
///
/// Tied embeddings are such a matrix, and a transposed copy would cost their size in time and memory.
fn is_packed_transposed(found: &Match<'_, '_>) -> bool {
    permutation_of(found.root()).is_some_and(|permutation| permutation[..] == [1, 0])
        && is_only_multiplied(found, &[OpKind::MatMul])
}

/// Likewise, whether it widens a matrix only for such products.
fn is_packed_narrow(found: &Match<'_, '_>) -> bool {
    narrow_matrix(found, found.output()).is_some()
        && is_only_multiplied(found, &[OpKind::MatMul, OpKind::Gemm])
}

/// Whether the root's result is in `f32`, and only the right factor of such nodes, which will be lowered.
fn is_only_multiplied(found: &Match<'_, '_>, kinds: &[OpKind]) -> bool {
    let (graph, options) = (found.graph(), found.context.options);
    let is_lowered = options.level == crate::Level::All
        && !["products", "product"].iter().any(|name| options.skips(name))
        && found.context.backend.is_some_and(|backend| backend.capabilities().epilogues);
    let is_right_factor = |at: &Use| match *at {
        Use::Node(id, 1) => {
            kinds.contains(&graph.node(id).op.kind()) && found.rank(graph.node(id).input(0)).is_some()
        }
        _ => false,
    };
    is_lowered
        && found.dtype(found.output()) == Some(DType::F32)
        && graph.uses(found.output()).iter().all(is_right_factor)
}
