//! ONNX Runtime's `GroupQueryAttention`.

use super::fused::{after_past, head_size};
use super::{FusedAttention, Scoring, only_default, refuse_inputs};
use crate::ops::prelude::*;

operator! {
    /// Causal attention with grouped heads, rotary embedding, and a cache that each item of the batch fills to its
    /// own length.
    GroupQueryAttention(MICROSOFT, since 1, inputs 1..=11) {
        num_heads: usize,
        kv_num_heads: usize,
        /// Zero stands for the inverse root of the head size.
        scale: f32 = 0.0,
        softcap: f32 = 0.0,
        /// How many keys a query sees, its own included.
        local_window_size: i64 = -1,
        do_rotary: bool = false,
        rotary_interleaved: bool = false,
    }
}

impl GroupQueryAttention {
    /// The attention within. `packed_size` is the size of a head if the query also holds the key and the value.
    pub fn fused(&self, packed_size: Option<usize>) -> FusedAttention {
        let (own, shared) = (self.num_heads, self.kv_num_heads);
        let columns =
            |first: usize, count: usize| packed_size.map(|size| vec![first * size, (first + count) * size]);
        FusedAttention {
            scoring: Scoring {
                scale: (self.scale != 0.0).then_some(self.scale),
                softcap: self.softcap,
                is_causal: true,
                left_window_size: self.local_window_size.max(0) - 1,
                ..Scoring::default()
            },
            q_num_heads: Some(own),
            kv_num_heads: Some(shared),
            q_columns: columns(0, own),
            k_columns: columns(own, shared),
            v_columns: columns(own + shared, shared),
            merge_heads: true,
            ..FusedAttention::default()
        }
    }
}

impl Operator for GroupQueryAttention {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        refuse_inputs(draft, 11, &["head_sink", "k_scale", "v_scale", "q_norm_weight", "k_norm_weight"])?;
        let smooth = draft.take::<i64>("smooth_softmax")?;
        ensure!(smooth != Some(1), Unsupported, "attribute `smooth_softmax` is not supported");
        only_default(draft, "k_quant_type", "NONE".to_owned())?;
        only_default(draft, "v_quant_type", "NONE".to_owned())?;
        only_default(draft, "qk_output", 0i64)
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let Self { num_heads, kv_num_heads, local_window_size, .. } = *self;
        let groups = (1..1 << 30).contains(&num_heads) && num_heads.is_multiple_of(kv_num_heads);
        ensure!(groups, Model, "{num_heads} query heads cannot share {kv_num_heads} key heads");
        ensure!(local_window_size != 0, Model, "`local_window_size` is 0, which leaves no key");
        for (first, names) in [(1, "`key` and `value`"), (3, "`past_key` and `past_value`")] {
            ensure!(operands.has(first) == operands.has(first + 1), Model, "{names} must be given together");
        }
        operands.fact(5).and(operands.fact(6))?;
        Ok(smallvec![operands.common_dtype([0, 1, 2, 3, 4, 7, 8, 10])?.into(); 3])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let [batch, positions, width] = operands.dims(0)?;
        let heads = self.num_heads + if operands.has(1) { 0 } else { 2 * self.kv_num_heads };
        let size = head_size("query", &width, heads)?;
        let mut cache = [batch.clone(), self.kv_num_heads.into(), operands.scalar(6)?, size.clone()];
        let total = cache[2].clone();
        ensure!(
            !total.is_less_than(&positions),
            "`total_sequence_length` is {total}, but there are {positions} queries"
        );
        for (new, past) in [(1, 3), (2, 4)] {
            if operands.has(new) {
                let (given, wanted) =
                    (operands.dims::<3>(new)?, [batch.clone(), positions.clone(), &size * self.kv_num_heads]);
                let fits = !given.iter().zip(&wanted).any(|(a, b)| a.differs_from(b));
                ensure!(fits, "input {new} has shape {given:?}, but must have {wanted:?}");
            }
            if operands.has(past) {
                let past = operands.dims(past)?;
                after_past(&past, &cache)?;
                cache[2] =
                    total.maximum(unify("the lengths of the caches", &operands.dims::<4>(3)?[2], &past[2])?);
            }
        }
        unify("the batch and the number of `seqlens_k`", &batch, &operands.fact(5)?.element_count())?;
        if self.do_rotary {
            let [cos, sin] = [operands.dims::<2>(7)?, operands.dims::<2>(8)?];
            let fits = !cos[1].differs_from(&sin[1]) && !size.is_less_than(&(&cos[1] * 2));
            ensure!(fits, "cannot rotate heads of {size} with cosines of {cos:?} and sines of {sin:?}");
            if operands.has(9) {
                check_broadcasts_to(
                    "`position_ids`",
                    &operands.dims::<2>(9)?,
                    &[batch.clone(), positions.clone()],
                )?;
            }
        }
        if operands.has(10) {
            let bias = operands.dims::<4>(10)?;
            check_broadcasts_to(
                "`attention_bias`",
                &bias[..3],
                &[batch.clone(), self.num_heads.into(), positions.clone()],
            )?;
            ensure!(!bias[3].is_less_than(&total), "`attention_bias` covers {} keys of {total}", bias[3]);
        }
        let result: Shape = smallvec![batch, positions, size * self.num_heads];
        Ok([result, cache[..].into(), cache[..].into()].into_iter().collect())
    }
}
