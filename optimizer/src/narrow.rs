//! Moving a compiled graph's tensors to 16 bits, for a back end whose kernels sum and normalize in `f32`.
//!
//! Products and convolutions lead, and harmless nodes follow once their operands are narrow. Inputs and outputs keep
//! their types.

use rustc_hash::{FxHashMap, FxHashSet};
use sardonyx_ir::backend::{Backend, Evaluator};
use sardonyx_ir::{Value, ensure, error};

use crate::prelude::*;

/// A narrower table more likely holds coordinates than embeddings.
const TABLE_WIDTH: usize = 32;
/// The position of attention's mask, whose lowest values would become infinite.
const MASK: usize = 3;

/// Makes the `f32` products of a [compiled](crate::compile) graph read and write `f16` or `bf16`.
///
/// A node stays as it is if a constant of its own is out of range, or if the back end lacks the narrow kernel.
#[doc(hidden)]
pub fn narrow(
    graph: &mut Graph,
    dtype: DType,
    backend: &dyn Backend,
    evaluator: &dyn Evaluator,
) -> Result<()> {
    ensure!(dtype.is_half(), Options, "{dtype} is not a float of 16 bits");
    for_each_graph(graph, &mut |graph| {
        let mut narrowing = Narrowing {
            dtype,
            backend,
            evaluator,
            halves: FxHashMap::default(),
            computed: FxHashSet::default(),
        };
        graph.order().into_iter().try_for_each(|id| narrowing.visit(graph, id))?;
        graph.remove_dead();
        Ok(())
    })
}

fn leads(node: NodeRef<'_>) -> bool {
    use OpKind::*;
    match node.op.kind() {
        Product | ChannelsLastConv | ChannelsLastConvTranspose | FusedAttention => true,
        MatMul | Gemm | Conv | ConvTranspose => true,
        Gather => matches!(node.constant(0).map(Tensor::shape), Some(&[_, width]) if width >= TABLE_WIDTH),
        _ => false,
    }
}

/// Whether a node's results are of the size of its operands.
fn follows(node: NodeRef<'_>) -> bool {
    use OpKind::*;
    use ops::Function::{Exp, Reciprocal, Square};
    match (&node.op, node.op.kind()) {
        (Op::Chain(op), _) => {
            op.steps.0.last().is_some_and(|last| !matches!(last.function, Exp | Reciprocal | Square))
        }
        // A square is the start of a variance.
        (_, Mul) => node.input(0) != node.input(1),
        (
            _,
            Add | Sub | Relu | LeakyRelu | Clip | Sigmoid | HardSigmoid | HardSwish | Swish | Tanh | Gelu,
        ) => true,
        (_, LayerNormalization | RMSNormalization | GroupNormalization | RotaryEmbedding | Softmax) => true,
        (_, ChannelsLastPool | MaxPool | AveragePool | GlobalAveragePool | ReduceMean | Resize) => true,
        (
            _,
            Concat | Split | Slice | Gather | Transpose | Expand | Pad | Reshape | Flatten | Squeeze
            | Unsqueeze,
        ) => true,
        (_, ShapeOf) => true,
        _ => false,
    }
}

/// The positions of the operands that take the narrow type.
fn real_operands(node: NodeRef<'_>) -> Vec<usize> {
    let is_data = |&index: &usize| match node.op.kind() {
        OpKind::Resize => index == 0,
        OpKind::FusedAttention => index != MASK,
        _ => true,
    };
    (0..node.inputs.len()).filter(|&index| node.dtype(index) == Some(DType::F32)).filter(is_data).collect()
}

struct Narrowing<'a> {
    dtype: DType,
    backend: &'a dyn Backend,
    evaluator: &'a dyn Evaluator,
    /// The narrow form of each value that has one.
    halves: FxHashMap<ValueId, ValueId>,
    /// The values that are only a widened form of theirs.
    computed: FxHashSet<ValueId>,
}

impl Narrowing<'_> {
    fn visit(&mut self, graph: &mut Graph, id: NodeId) -> Result<()> {
        let (found, operands) = (graph.node(id), real_operands(graph.node(id)));
        let mut activations = operands.iter().filter(|&&index| found.constant(index).is_none());
        let is_narrow =
            |index: &usize| found.input(*index).is_some_and(|value| self.computed.contains(&value));
        // Sines and cosines lose nothing.
        let are_ready = activations.next().is_some_and(is_narrow)
            && (found.op.kind() == OpKind::RotaryEmbedding || activations.all(is_narrow));
        // The epilogue of a product of two activations may add a mask, whose lowest values would become infinite.
        let is_wide_term =
            |index: &usize| *index > 1 && found.constant(*index).is_none() && !is_narrow(index);
        let may_mask = found.op.kind() == OpKind::Product
            && found.constant(1).is_none()
            && operands.iter().any(is_wide_term);
        let is_chosen = !operands.is_empty() && !may_mask && (leads(found) || (follows(found) && are_ready));
        if !is_chosen
            || !operands.iter().filter_map(|&index| found.constant(index)).all(|tensor| self.holds(tensor))
        {
            return Ok(());
        }
        let mut node = found.get().clone();
        graph.set_origin(Some(node.origin.clone()));
        for index in operands {
            node.inputs[index] = Some(self.half_of(graph, node.required(index)?)?);
        }
        let copy = graph.add(node.op, node.inputs, node.outputs.len())?;
        if self.backend.supports(graph.node(copy)) {
            for (old, new) in node.outputs.into_iter().zip(graph.node(copy).outputs.clone()) {
                let restored = graph.cast(new, graph.dtype(old)?)?;
                graph.replace_uses(old, restored);
                if restored != new {
                    self.halves.insert(restored, new);
                    self.computed.insert(restored);
                }
            }
        }
        graph.set_origin(None);
        Ok(())
    }

    fn holds(&self, tensor: &Tensor) -> bool {
        let largest = if self.dtype == DType::F16 { 65504.0 } else { f32::from_bits(0x7f7f_0000) };
        tensor
            .read::<f32>()
            .is_ok_and(|values| values.iter().all(|value| !value.is_finite() || value.abs() <= largest))
    }

    fn half_of(&mut self, graph: &mut Graph, value: ValueId) -> Result<ValueId> {
        if let Some(&half) = self.halves.get(&value) {
            return Ok(half);
        }
        let mut half = graph.cast(value, self.dtype)?;
        if let (Some(tensor), Some(cast)) = (graph.fact(value).constant(), graph.producer(half)) {
            let results = self.evaluator.evaluate(cast, &[Some(&Value::from(tensor.detached()))])?;
            tensor.release_pages();
            let result = results.first().ok_or_else(|| error!(Internal, "a cast has no result"))?;
            half = graph.constant(result.as_tensor()?.clone());
        }
        self.halves.insert(value, half);
        Ok(half)
    }
}
