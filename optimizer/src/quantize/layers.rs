//! Finding the layers: the products, convolutions and tables that have weights.

use sardonyx_ir::backend::Evaluator;
use sardonyx_ir::{Model, Origin, Value, ensure};

use super::options::names;
use super::{Mode, Options};
use crate::prelude::*;
use crate::{Level, optimize};

/// A narrower table more likely holds coordinates than embeddings, and its scales would eat the gain.
const TABLE_WIDTH: usize = 32;

/// The nodes and their regions that lead from the main graph to a subgraph.
pub(super) type Path = Vec<(NodeId, usize)>;

/// A `MatMul`, `Conv`, `ConvTranspose` or `Gather` with constant weights.
pub(super) struct Layer {
    pub(super) path: Path,
    pub(super) node: NodeId,
    pub(super) kind: OpKind,
    pub(super) origin: Origin,
    /// What becomes of it, unless it stays in float.
    pub(super) mode: Option<Mode>,
    /// The activation, or a table's indices. Smoothing replaces this and the weights, but leaves the node as it is.
    pub(super) input: ValueId,
    pub(super) output: ValueId,
    pub(super) weights: Tensor,
    /// A constant with an element for each channel of the result, and where it is read.
    pub(super) bias: Option<(Use, Tensor)>,
    pub(super) groups: usize,
}

impl Layer {
    fn of(node: NodeRef<'_>, path: &Path, options: &Options) -> Option<Self> {
        let kind = node.op.kind();
        let slot = usize::from(kind != OpKind::Gather);
        let weights =
            node.constant(slot).filter(|tensor| tensor.dtype() == DType::F32 && !tensor.is_empty())?;
        let (groups, bias) = match (&node.op, weights.shape()) {
            (Op::MatMul(_), &[_, columns]) => (1, added_bias(node, columns)),
            (Op::Conv(op), _) => {
                (op.group, node.constant(2).map(|bias| (Use::Node(node.id(), 2), bias.clone())))
            }
            (Op::ConvTranspose(op), _) => (op.group, None),
            (Op::Gather(op), &[_, width]) if op.axis == 0 && width >= TABLE_WIDTH => (1, None),
            _ => return None,
        };
        let takes_mode = match options.mode {
            Mode::Dynamic | Mode::Int4 => kind == OpKind::MatMul,
            // Only the main graph's activations can be observed.
            mode if mode.needs_samples() => matches!(kind, OpKind::MatMul | OpKind::Conv) && path.is_empty(),
            _ => true,
        };
        Some(Self {
            path: path.clone(),
            node: node.id(),
            kind,
            origin: node.origin.clone(),
            mode: options.selects(node).then_some(if takes_mode { options.mode } else { Mode::Weights }),
            input: node.input(1 - slot)?,
            output: node.output(),
            weights: weights.clone(),
            bias,
            groups,
        })
    }

    /// The axis of the weights that has a scale for each position.
    pub(super) fn axis(&self) -> usize {
        usize::from(matches!(self.kind, OpKind::MatMul | OpKind::ConvTranspose))
    }

    /// Whether the channels of the input are observed.
    pub(super) fn has_channels(&self) -> bool {
        self.path.is_empty() && matches!(self.kind, OpKind::MatMul | OpKind::Conv)
    }
}

fn added_bias(product: NodeRef<'_>, columns: usize) -> Option<(Use, Tensor)> {
    let sum = product.graph().sole_consumer(product.output()).filter(|node| node.op.kind() == OpKind::Add)?;
    let slot = usize::from(sum.input(0) == Some(product.output()));
    let bias =
        sum.constant(slot).filter(|bias| bias.len() == columns && bias.shape().last() == Some(&columns))?;
    Some((Use::Node(sum.id(), slot), bias.clone()))
}

/// The layers of a graph and its regions, each after those that it depends on.
pub(super) fn find(graph: &Graph, options: &Options) -> Result<Vec<Layer>> {
    let mut layers = Vec::new();
    let mut unmatched = [&options.include, &options.exclude].map(|patterns| patterns.clone());
    let mut pending = vec![(graph, Path::new())];
    while let Some((graph, path)) = pending.pop() {
        for node in graph.order().into_iter().map(|id| graph.node(id)) {
            let layer = Layer::of(node, &path, options);
            unmatched[0].retain(|pattern| !(layer.is_some() && names(pattern, node)));
            unmatched[1].retain(|pattern| !names(pattern, node));
            layers.extend(layer);
            let inner = |(index, region)| (region, [&path[..], &[(node.id(), index)]].concat());
            pending.extend(node.get().regions.iter().enumerate().map(inner));
        }
    }
    ensure!(
        !layers.is_empty(),
        Unsupported,
        "there is nothing to quantize: no product, convolution or table has constant f32 weights"
    );
    for (patterns, what) in unmatched.iter().zip(["layer to include", "node to exclude"]) {
        let first = &layers[0].origin;
        ensure!(
            patterns.is_empty(),
            Options,
            "no {what} has the type or name {:?}; the first layer is {} {:?}",
            patterns[0],
            first.operator,
            first.name
        );
    }
    ensure!(layers.iter().any(|layer| layer.mode.is_some()), Options, "every layer is excluded");
    Ok(layers)
}

/// Folds normalizations and other constant work into the weights, and leaves one form of matrix product.
pub(super) fn prepare(model: &Model, evaluator: &dyn Evaluator) -> Result<Graph> {
    let mut graph = model.graph.clone();
    graph.freeze_inputs(|input| {
        input.default.clone().filter(|tensor| tensor.dtype() == DType::F32 && tensor.rank() > 0)
    });
    graph.infer_all()?;
    for_each_graph(&mut graph, &mut split_gemms)?;
    let options =
        crate::Options { skip: vec!["gemm".into()], opset: Some(model.opset()), ..Level::Extended.into() };
    optimize(&mut graph, &options, Some(evaluator))?;
    for_each_graph(&mut graph, &mut |graph| fold_transpositions(graph, evaluator))?;
    Ok(graph)
}

fn split_gemms(graph: &mut Graph) -> Result<()> {
    for id in graph.order() {
        let found = graph.node(id);
        let are_matrices = (0..2).all(|slot| found.fact(slot).and_then(Fact::rank) == Some(2));
        if found.op.kind() != OpKind::Gemm || !are_matrices || found.dtype(0) != Some(DType::F32) {
            continue;
        }
        let node = found.get().clone();
        let Op::Gemm(op) = &node.op else { continue };
        graph.set_origin(Some(node.origin.clone()));
        let mut factor = |slot, is_transposed| {
            let value = node.required(slot)?;
            if is_transposed { graph.apply(ops::Transpose::default(), [value]) } else { Ok(value) }
        };
        let factors = [factor(0, op.transA)?, factor(1, op.transB)?];
        let product = graph.apply(ops::MatMul, factors)?;
        let mut result = times(graph, product, op.alpha)?;
        if let Some(term) = node.input(2).filter(|_| op.beta != 0.0) {
            let term = times(graph, term, op.beta)?;
            result = graph.apply(ops::Add, [result, term])?;
        }
        graph.set_origin(None);
        graph.replace_uses(node.output(), result);
        graph.remove(id);
    }
    Ok(())
}

fn times(graph: &mut Graph, value: ValueId, factor: f32) -> Result<ValueId> {
    if factor == 1.0 {
        return Ok(value);
    }
    let factor = graph.constant(Tensor::scalar(factor));
    graph.apply(ops::Mul, [value, factor])
}

/// The optimizer does not copy weights that a table and a product share, but two small copies beat one large one.
fn fold_transpositions(graph: &mut Graph, evaluator: &dyn Evaluator) -> Result<()> {
    for id in graph.order() {
        let node = graph.node(id);
        if node.op.kind() == OpKind::Transpose
            && let Some(weights) = node.constant(0)
        {
            let results = evaluator.evaluate(node, &[Some(&Value::from(weights.detached()))])?;
            let (old, new) = (node.output(), results[0].as_tensor()?.clone());
            let new = graph.constant(new);
            graph.replace_uses(old, new);
            graph.remove(id);
        }
    }
    Ok(())
}
