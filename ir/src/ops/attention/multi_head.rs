//! ONNX Runtime's `Attention`, `QAttention` and `MultiHeadAttention`.

use super::fused::head_size;
use super::heads::{cast, columns, length, pick, positions, unsqueeze};
use super::{FusedAttention, MaskedRows, Scoring, only_default, refuse_inputs};
use crate::ops::prelude::*;

attributes! {
    /// What ONNX Runtime's multi-head operators have in common.
    MultiHead {
        num_heads: usize,
        unidirectional: bool = false,
        /// What is added to the score of a key that the mask hides.
        mask_filter_value: f32 = -10000.0,
        /// Zero stands for the inverse root of the head size.
        scale: f32 = 0.0,
    }
}

impl MultiHead {
    fn fused(&self) -> FusedAttention {
        let scale = (self.scale != 0.0).then_some(self.scale);
        FusedAttention {
            scoring: Scoring { scale, is_causal: self.unidirectional, ..Scoring::default() },
            q_num_heads: Some(self.num_heads),
            kv_num_heads: Some(self.num_heads),
            merge_heads: true,
            masked_rows: MaskedRows::Nan,
            ..FusedAttention::default()
        }
    }

    /// Adds `op` on the query, key and value, and returns its first `outputs` results.
    fn attend(
        &self,
        graph: &mut Graph,
        op: FusedAttention,
        [query, key, value]: [ValueId; 3],
        [mask, mut bias, past_key, past_value]: [Option<ValueId>; 4],
        outputs: usize,
    ) -> Result<Vec<ValueId>> {
        if let Some(mask) = mask {
            let seen = seen_keys(graph, mask, key, past_key)?;
            let dtype = graph.dtype(query)?;
            let [zero, hidden] =
                [graph.scalar(dtype, 0.0)?, graph.scalar(dtype, self.mask_filter_value.into())?];
            let terms = graph.apply(Where, [seen, zero, hidden])?;
            bias = Some(bias.map_or(Ok(terms), |bias| graph.apply(Add, [terms, bias]))?);
        }
        let id = graph.add(op, [Some(query), Some(key), Some(value), bias, past_key, past_value], outputs)?;
        Ok(graph.node(id).outputs.to_vec())
    }

    /// The widths of the query, key and value that the weights project to.
    fn widths(sizes: &[usize], weights: &[Dim]) -> Result<[Dim; 3]> {
        let [_, total] = weights else { bail!("the weights have shape {weights:?}, but must have rank 2") };
        if sizes.is_empty() {
            return Ok([(); 3].map(|()| total.div_floor(3)));
        }
        let &[query, key, value] = sizes else {
            bail!(Model, "`qkv_hidden_sizes` is {sizes:?}, but must have 3 values")
        };
        let widths = [query, key, value].map(Dim::from);
        unify("the sum of `qkv_hidden_sizes` and the width of the weights", &widths.iter().sum(), total)?;
        Ok(widths)
    }

    /// The shapes of an operator that projects its input, and whose cache is the operand `past`.
    fn packed_shapes(&self, operands: &Operands<'_>, sizes: &[usize], past: usize) -> Inferred {
        let [batch, positions, _] = operands.dims(0)?;
        let [_, key, value] = Self::widths(sizes, &operands.dims::<2>(1)?)?;
        let total =
            if operands.has(past) { &operands.dims::<5>(past)?[3] + &positions } else { positions.clone() };
        let size = head_size("key", &key, self.num_heads)?;
        let present: Shape = smallvec![2.into(), batch.clone(), self.num_heads.into(), total, size];
        Ok([smallvec![batch, positions, value], present].into_iter().collect())
    }

    /// Attends within `projected`. The cache holds the keys and the values along its first axis.
    fn attend_packed(
        &self,
        graph: &mut Graph,
        node: &Node,
        projected: ValueId,
        sizes: &[usize],
        [mask, bias, past]: [Option<ValueId>; 3],
    ) -> Result<Vec<ValueId>> {
        let widths = Self::widths(sizes, graph.dims(node.required(1)?)?)?.map(|width| width.as_usize());
        let [Some(query), Some(key), Some(value)] = widths else {
            bail!(Unsupported, "the width of the weights must be fixed")
        };
        let op = FusedAttention {
            q_columns: Some(vec![0, query]),
            k_columns: Some(vec![query, query + key]),
            v_columns: Some(vec![query + key, query + key + value]),
            ..self.fused()
        };
        let mut half = |index| past.map(|past| pick(graph, past, 0, index)).transpose();
        let extras = [mask, bias, half(0)?, half(1)?];
        let mut outputs = self.attend(graph, op, [projected; 3], extras, 2 * node.outputs.len() - 1)?;
        if let [result, key, value] = outputs[..] {
            let halves = [unsqueeze(graph, key, &[0])?, unsqueeze(graph, value, &[0])?];
            outputs = vec![result, graph.apply(Concat { axis: 0 }, halves)?];
        }
        Ok(outputs)
    }
}

/// Whether each key takes part, from a mask of ones and zeros, of ends, or of ends and then starts.
fn seen_keys(graph: &mut Graph, mask: ValueId, key: ValueId, past: Option<ValueId>) -> Result<ValueId> {
    let mask = cast(graph, mask, DType::I64)?;
    let zero = graph.constant(Tensor::scalar(0i64));
    match graph.dims(mask)?.len() {
        1 => {
            let (axis, batch) = (graph.dims(key)?.len().saturating_sub(2), length(graph, key, 0)?);
            let mut count = length(graph, key, axis)?;
            if let Some(past) = past {
                let cached = length(graph, past, 2)?;
                count = graph.apply(Add, [count, cached])?;
            }
            // With zeros appended, the starts are the second row whether or not they were given.
            let (batch, rest) = (unsqueeze(graph, batch, &[0])?, graph.ints(&[-1]));
            let zeros = graph.apply(Expand, [zero, batch])?;
            let (padded, shape) = (
                graph.apply(Concat { axis: 0 }, [mask, zeros])?,
                graph.apply(Concat { axis: 0 }, [rest, batch])?,
            );
            let rows = graph.apply(Reshape::default(), [padded, shape])?;
            let rows = unsqueeze(graph, rows, &[2, 3, 4])?;
            let [keys, ends, starts] =
                [positions(graph, count)?, pick(graph, rows, 0, 0)?, pick(graph, rows, 0, 1)?];
            let tests = [graph.apply(Less, [keys, ends])?, graph.apply(LessOrEqual, [starts, keys])?];
            graph.apply(And, tests)
        }
        rank @ (2 | 3) => {
            let mask = unsqueeze(graph, mask, &[1, 2][..4 - rank])?;
            graph.apply(Greater, [mask, zero])
        }
        rank => bail!(Unsupported, "a mask of rank {rank} is not supported"),
    }
}

fn refuse_options(draft: &mut Draft<'_>) -> Result<()> {
    only_default(draft, "do_rotary", false)?;
    only_default(draft, "rotary_embedding_dim", 0usize)?;
    only_default(draft, "past_present_share_buffer", false)
}

operator! {
    /// Self-attention that includes the projection of its input.
    MsAttention(MICROSOFT "Attention", since 1, inputs 2..=6) { heads: MultiHead, qkv_hidden_sizes: Vec<usize> = Vec::new() }
}

impl Operator for MsAttention {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        refuse_inputs(draft, 6, &["past_sequence_length"])?;
        refuse_options(draft)
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(smallvec![operands.common_dtype([0, 1, 2, 4, 5])?.into(); 2])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        self.heads.packed_shapes(operands, &self.qkv_hidden_sizes, 4)
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        let product = graph.apply(MatMul, [node.input(0), node.input(1)])?;
        let projected = node.input(2).map_or(Ok(product), |bias| graph.apply(Add, [product, bias]))?;
        self.heads.attend_packed(
            graph,
            node,
            projected,
            &self.qkv_hidden_sizes,
            [3, 5, 4].map(|k| node.input(k)),
        )
    }
}

operator! {
    /// [`MsAttention`] whose input and weights are 8-bit integers.
    QAttention(MICROSOFT, since 1, inputs 5..=9) { heads: MultiHead }
}

impl Operator for QAttention {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        refuse_options(draft)
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(smallvec![operands.common_dtype([2, 3, 4, 8])?.into(); 2])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        self.heads.packed_shapes(operands, &[], 8)
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        let product = graph.apply(MatMulInteger, [0, 1, 6, 7].map(|k| node.input(k)))?;
        let scale = graph.apply(Mul, [node.input(3), node.input(4)])?;
        let product = cast(graph, product, graph.dtype(scale)?)?;
        let product = graph.apply(Mul, [product, scale])?;
        let projected = graph.apply(Add, [product, node.required(2)?])?;
        self.heads.attend_packed(graph, node, projected, &[], [node.input(5), None, node.input(8)])
    }
}

operator! {
    /// Attention on a projected query, key and value, to which it adds their biases.
    MultiHeadAttention(MICROSOFT, since 1, inputs 3..=8) { heads: MultiHead }
}

impl Operator for MultiHeadAttention {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        ensure!(draft.required(2).is_ok(), Unsupported, "a packed `query` or `key` is not supported");
        ensure!(draft.outputs <= 3, Unsupported, "output `qk` is not supported");
        refuse_inputs(draft, 8, &["past_sequence_length", "cache_indirection"])
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(smallvec![operands.common_dtype([0, 1, 2, 3, 5, 6, 7])?.into(); 3])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let facts = [0, 1, 2, 5, 6, 7].map(|index| operands.fact(index).ok());
        self.heads.fused().shapes(&Operands::new(&facts, 3))
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        let (op, mut operands) =
            (self.heads.fused(), [node.required(0)?, node.required(1)?, node.required(2)?]);
        let mut start = 0;
        for x in &mut operands {
            // A key and value that are split into heads come from a cache, and have their biases already.
            let (Some(bias), [_, _, width]) = (node.input(3), graph.dims(*x)?) else { break };
            let width = width
                .as_usize()
                .ok_or_else(|| error!(Unsupported, "with a bias, the widths must be fixed"))?;
            let own = columns(graph, bias, Some(start..start + width))?;
            (*x, start) = (graph.apply(Add, [*x, own])?, start + width);
        }
        self.heads.attend(graph, op, operands, [4, 5, 6, 7].map(|k| node.input(k)), node.outputs.len())
    }
}
