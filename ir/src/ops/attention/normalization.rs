//! The normalizations that ONNX Runtime's optimizer writes into transformers.

use super::heads::{cast, length, positions};
use crate::ops::prelude::*;

/// The `f32` mean of `x` over the axes from `axis` on.
fn mean(graph: &mut Graph, x: ValueId, axis: i64) -> Result<ValueId> {
    let end = if axis < 0 { 0 } else { graph.dims(x)?.len() as i64 };
    let operands = [cast(graph, x, DType::F32)?, graph.ints(&(axis..end).collect::<Vec<_>>())];
    graph.apply(ReduceMean::default(), operands)
}

/// `1 / sqrt(mean(x²) + epsilon)`, in `f32`.
fn inverse_rms(graph: &mut Graph, x: ValueId, axis: i64, epsilon: f32) -> Result<ValueId> {
    let x = cast(graph, x, DType::F32)?;
    let squares = graph.apply(Mul, [x, x])?;
    let terms = [mean(graph, squares, axis)?, graph.constant(Tensor::scalar(epsilon))];
    let sum = graph.apply(Add, terms)?;
    let root = graph.apply(Sqrt, [sum])?;
    graph.apply(Reciprocal, [root])
}

/// The shape of a statistic over the axes from `axis` on.
fn statistic_shape(dims: &[Dim], axis: i64) -> Result<Shape> {
    let axis = resolve_axis(axis, dims.len())?;
    Ok(dims.iter().enumerate().map(|(k, dim)| if k < axis { dim.clone() } else { Dim::ONE }).collect())
}

operator! {
    /// The name under which ONNX Runtime had `RMSNormalization` before the standard did.
    SimplifiedLayerNormalization(since 1, inputs 2..=2) { axis: i64 = -1, epsilon: f32 = 1e-5, stash_type: DType = DType::F32 }
}

impl Operator for SimplifiedLayerNormalization {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(smallvec![operands.dtype(1)?.into(), self.stash_type.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let dims = operands.shape(0)?;
        Ok([dims.into(), statistic_shape(dims, self.axis)?].into_iter().collect())
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        let Self { axis, epsilon, stash_type } = *self;
        let mut outputs =
            vec![graph.apply(RMSNormalization { axis, epsilon, stash_type }, node.inputs.clone())?];
        if node.outputs.len() > 1 {
            let inverse = inverse_rms(graph, node.required(0)?, axis, epsilon)?;
            outputs.push(cast(graph, inverse, stash_type)?);
        }
        Ok(outputs)
    }
}

macro_rules! skip_normalizations {
    ($($(#[$doc:meta])* $name:ident(inputs $most:literal, centred $centred:literal))*) => {$(
        operator! { $(#[$doc])* $name(MICROSOFT, since 1, inputs 3..=$most) { epsilon: f32 = 1e-12 } }

        impl Operator for $name {
            fn types(&self, operands: &Operands<'_>) -> Result<Types> {
                let dtype = operands.common_dtype(0..$most)?;
                Ok([dtype, DType::F32, DType::F32, dtype].into_iter().map(Type::from).collect())
            }

            fn shapes(&self, operands: &Operands<'_>) -> Inferred {
                let (dims, statistic) = (operands.shape(0)?, statistic_shape(operands.shape(0)?, -1)?);
                check_broadcasts_to("`skip`", operands.shape(1)?, dims)?;
                Ok([dims.into(), statistic.clone(), statistic, dims.into()].into_iter().collect())
            }

            fn is_composite(&self) -> bool {
                true
            }

            fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
                normalize_sum(graph, node, self.epsilon, $centred)
            }
        }
    )*};
}

skip_normalizations! {
    /// `LayerNormalization` of the sum of the input, a bias and a skip connection.
    SkipLayerNormalization(inputs 5, centred true)
    /// `RMSNormalization` of the sum of the input, a bias and a skip connection.
    SkipSimplifiedLayerNormalization(inputs 4, centred false)
}

fn normalize_sum(graph: &mut Graph, node: &Node, epsilon: f32, centred: bool) -> Result<Vec<ValueId>> {
    // The bias goes first, where the product that made the input can take it over.
    let mut terms = [node.input(if centred { 4 } else { 3 }), node.input(1)].into_iter().flatten();
    let sum = terms.try_fold(node.required(0)?, |sum, term| graph.apply(Add, [sum, term]))?;
    let result = match centred {
        true => graph.apply(
            LayerNormalization { epsilon, ..Default::default() },
            [Some(sum), node.input(2), node.input(3)],
        )?,
        false => graph.apply(RMSNormalization { epsilon, ..Default::default() }, [sum, node.required(2)?])?,
    };
    if node.outputs.len() == 1 {
        return Ok(vec![result]);
    }
    let (mut deviation, mean) = (cast(graph, sum, DType::F32)?, mean(graph, sum, -1)?);
    if centred {
        deviation = graph.apply(Sub, [deviation, mean])?;
    }
    Ok([result, mean, inverse_rms(graph, deviation, -1, epsilon)?, sum][..node.outputs.len()].to_vec())
}

operator! {
    /// `LayerNormalization` of the sum of the embeddings of words, positions and segments.
    EmbedLayerNormalization(MICROSOFT, since 1, inputs 1..=9) {
        epsilon: f32 = 1e-12,
        /// Whether the model reads the second output: a hint, kept for export.
        mask_index_type: Option<bool> = None,
    }
}

impl Operator for EmbedLayerNormalization {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        ensure!(
            operands.has(1) == operands.has(4),
            Model,
            "`segment_ids` and `segment_embedding` must be given together"
        );
        let dtype = operands.common_dtype(2..7)?;
        Ok([dtype, DType::I32, dtype].into_iter().map(Type::from).collect())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let ([batch, positions], [_, width]) = (operands.dims(0)?, operands.dims(2)?);
        let result: Shape = smallvec![batch.clone(), positions, width];
        Ok([result.clone(), smallvec![batch], result].into_iter().collect())
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        let (words, count) = (node.required(0)?, length(graph, node.required(0)?, 1)?);
        let places = node.input(8).map_or_else(|| positions(graph, count), Ok)?;
        let mut sum = graph.apply(Gather { axis: 0 }, [node.required(2)?, words])?;
        for (table, ids) in
            [(3, Some(places)), (4, node.input(1))].into_iter().filter(|(_, ids)| ids.is_some())
        {
            let rows = graph.apply(Gather { axis: 0 }, [node.input(table), ids])?;
            sum = graph.apply(Add, [sum, rows])?;
        }
        let normalization = LayerNormalization { epsilon: self.epsilon, ..Default::default() };
        let result = graph.apply(normalization, [Some(sum), node.input(5), node.input(6)])?;

        // Without a mask the counts are zero, which comparing the words with themselves gives in the right shape.
        let one = graph.constant(Tensor::scalar(1i32));
        let counted = match node.input(7) {
            Some(mask) => graph.apply(Equal, [mask, one])?,
            None => graph.apply(Less, [words, words])?,
        };
        let operands = [cast(graph, counted, DType::I32)?, graph.ints(&[1])];
        let counts = graph.apply(ReduceSum { keepdims: false, ..Default::default() }, operands)?;
        Ok([result, counts, sum][..node.outputs.len()].to_vec())
    }
}
