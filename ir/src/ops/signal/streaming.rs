//! Operators on sequences that hand a state from one call to the next.

use crate::ops::prelude::*;

keywords! {
    /// What follows a causal convolution.
    CausalActivation { None = "none", Swish = "silu" | "swish" }
}

operator! {
    /// A depthwise convolution over past samples. The operands are the input, weights, bias and history.
    CausalConvWithState(since 27, inputs 2..=4) {
        activation: CausalActivation = CausalActivation::None,
        dilation: usize = 1,
    }
}

impl Operator for CausalConvWithState {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        ensure!(self.dilation > 0, Model, "`dilation` is 0, but must be at least 1");
        Ok(smallvec![operands.float_dtype(0..4)?.into(); 2])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let ([batch, channels, length], [_, _, taps]) = (operands.dims(0)?, operands.dims(1)?);
        ensure!(taps != 0, "the weights {} have no taps", operands.fact(1)?);
        let state: Shape = smallvec![batch.clone(), channels.clone(), (&taps - 1) * self.dilation];
        operands.expect_shape("the weights", 1, &[channels.clone(), Dim::ONE, taps])?;
        operands.expect_shape("the bias", 2, &state[1..2])?;
        operands.expect_shape("the past state", 3, &state)?;
        Ok([smallvec![batch, channels, length], state].into_iter().collect())
    }
}

keywords! {
    /// Whether the state decays, and whether a value is corrected by what the state already holds for its key.
    UpdateRule { Linear = "linear", Gated = "gated", Delta = "delta", GatedDelta = "gated_delta" }
}

operator! {
    /// Attention as a recurrence on a matrix for each head.
    ///
    /// The operands are the query, key, value, past state, decay and rate. The results are the output, the last state
    /// and every state.
    LinearAttention(since 27, inputs 3..=6) {
        q_num_heads: usize,
        kv_num_heads: usize,
        v_num_heads: usize = 0,
        update_rule: UpdateRule = UpdateRule::GatedDelta,
        scale: f32 = 0.0,
        /// A hint that, by the standard, changes no result. It is kept for export.
        chunk_size: i64 = 64,
    }
}

impl LinearAttention {
    /// The number of heads of the value and the state.
    pub fn state_heads(&self) -> usize {
        self.v_num_heads.max(self.kv_num_heads)
    }

    /// The number of heads of the output.
    pub fn output_heads(&self) -> usize {
        self.v_num_heads.max(self.q_num_heads)
    }
}

impl Operator for LinearAttention {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let (q, k, v) = (self.q_num_heads, self.kv_num_heads, self.v_num_heads);
        let are_grouped = q > 0 && q.is_multiple_of(k) && (v == 0 || (q == k && v.is_multiple_of(k)));
        ensure!(
            are_grouped,
            Model,
            "{q} query heads, {k} key heads and `v_num_heads` of {v} do not form groups"
        );
        let rule = self.update_rule;
        for (index, name, alone) in [(4, "decay", UpdateRule::Gated), (5, "beta", UpdateRule::Delta)] {
            let is_needed = rule == alone || rule == UpdateRule::GatedDelta;
            let verb = if is_needed { "needs" } else { "does not take" };
            ensure!(operands.has(index) == is_needed, Model, "the update rule {rule:?} {verb} `{name}`");
        }
        let dtype = operands.float_dtype([0, 1, 2, 4, 5])?;
        let state = operands.float_dtype([3])?;
        Ok([dtype, state, state].into_iter().map(Type::from).collect())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let ([batch, steps, queries], [_, _, values]) = (operands.dims(0)?, operands.dims(2)?);
        let head_size = |name: &str, width: &Dim, heads: usize| {
            let divides = width.as_usize().is_none_or(|width| width > 0 && width % heads == 0);
            divides
                .then(|| width.div_floor(heads))
                .ok_or_else(|| error!("a {name} of width {width} cannot have {heads} heads"))
        };
        let heads = Dim::from(self.state_heads());
        let key_size = head_size("query", &queries, self.q_num_heads)?;
        let value_size = head_size("value", &values, self.state_heads())?;
        let sequence = |width: Dim| -> Shape { smallvec![batch.clone(), steps.clone(), width] };
        operands.expect_shape("the key", 1, &sequence(&key_size * self.kv_num_heads))?;
        operands.expect_shape("the value", 2, &sequence(values))?;
        for (index, name, other_width) in [(4, "the decay", &heads * &key_size), (5, "beta", Dim::ONE)] {
            if operands.expect_shape(name, index, &sequence(other_width)).is_err() {
                operands.expect_shape(name, index, &sequence(heads.clone()))?;
            }
        }
        let output = sequence(&value_size * self.output_heads());
        let state: Shape = smallvec![batch, heads, key_size, value_size];
        operands.expect_shape("the past state", 3, &state)?;
        let mut states = state.clone();
        states.insert(1, steps);
        Ok([output, state, states].into_iter().collect())
    }
}
