//! `Attention`.

use super::expand::{Expansion, expand};
use super::{FusedAttention, Scoring};
use crate::ops::prelude::*;

operator! {
    /// Scaled dot-product attention, with grouped heads, masks and a key/value cache.
    Attention(since 23, inputs 3..=7) {
        scoring: Scoring = Scoring::default(),
        q_num_heads: Option<usize> = None,
        kv_num_heads: Option<usize> = None,
        qk_matmul_output_mode: usize = 0,
        softmax_precision: Option<DType> = None,
    }
}

impl Attention {
    /// What gives the first three outputs, for a query of this rank.
    pub fn fused(&self, rank: usize) -> FusedAttention {
        FusedAttention {
            scoring: self.scoring.clone(),
            q_num_heads: self.q_num_heads,
            kv_num_heads: self.kv_num_heads,
            merge_heads: rank == 3,
            short_mask: true,
            ..FusedAttention::default()
        }
    }

    /// Whether [`fused`](Self::fused) computes all that is wanted of a node, at the precision that it asks for.
    pub fn is_fusable(&self, node: NodeRef<'_>) -> bool {
        let precise = |dtype| Some(dtype) == node.dtype(0) || dtype == DType::F32;
        node.outputs.len() <= 3 && self.softmax_precision.is_none_or(precise)
    }
}

impl Operator for Attention {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let mode = self.qk_matmul_output_mode;
        ensure!(mode <= 3, Model, "`qk_matmul_output_mode` is {mode}, but must be 0 to 3");
        let mut types = self.fused(4).types(operands)?;
        types.push(types[0].clone());
        Ok(types)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let [query, key, value] = [operands.shape(0)?, operands.shape(1)?, operands.shape(2)?];
        let one_rank = query.len() == key.len() && key.len() == value.len();
        ensure!(one_rank, "the query, key and value differ in rank: {query:?}, {key:?} and {value:?}");
        Ok(self.fused(query.len()).all_shapes(operands)?.into_iter().collect())
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        let fused = self.fused(graph.dims(node.required(0)?)?.len());
        let Expansion { outputs, stages } = expand(graph, &fused, node, self.softmax_precision)?;
        Ok(outputs.into_iter().chain([stages[self.qk_matmul_output_mode]]).take(node.outputs.len()).collect())
    }
}
