//! `FlexAttention`.

use crate::ops::prelude::*;

operator! {
    /// Attention whose scores, and then probabilities, pass through regions.
    FlexAttention(PREVIEW, since 1, inputs 3..=3) {
        scale: Option<f32> = None,
        softmax_precision: Option<DType> = None,
        /// Whether there is a region for the scores.
        score_mod: bool = false,
        /// Whether there is a region for the probabilities.
        prob_mod: bool = false,
    }
}

impl FlexAttention {
    /// The type of the scores and the probabilities.
    fn precision(&self, dtype: DType) -> DType {
        self.softmax_precision.unwrap_or(if dtype.is_half() { DType::F32 } else { dtype })
    }
}

/// The length of an axis, as a scalar.
fn length(graph: &mut Graph, x: ValueId, axis: i64) -> Result<ValueId> {
    let operands = [graph.apply(ShapeOf::default(), [x])?, graph.constant(Tensor::scalar(axis))];
    graph.apply(Gather::default(), operands)
}

/// Gives each head of the query its own copy of the head of `x` that it shares.
fn share_heads(graph: &mut Graph, x: ValueId, query: ValueId) -> Result<ValueId> {
    if graph.dims(x)?[1].same_as(&graph.dims(query)?[1]) {
        return Ok(x);
    }
    let [zero, one] = [0i64, 1].map(|value| graph.constant(Tensor::scalar(value)));
    let counts = [length(graph, query, 1)?, length(graph, x, 1)?];
    let operands = [graph.apply(Range::default(), [zero, counts[0], one])?, graph.apply(Div, counts)?];
    let sources = graph.apply(Div, operands)?;
    graph.apply(Gather { axis: 1 }, [x, sources])
}

impl Operator for FlexAttention {
    fn region_names(&self) -> &'static [&'static str] {
        &["score_mod", "prob_mod"][usize::from(!self.score_mod)..1 + usize::from(self.prob_mod)]
    }

    fn region_inputs(&self, operands: &Operands<'_>, _: &[Option<Fact>]) -> Result<Vec<Fact>> {
        let ([batch, heads, queries, _], [_, _, keys, _]) = (operands.dims(0)?, operands.dims(1)?);
        Ok(vec![Fact::new(self.precision(operands.dtype(0)?), [batch, heads, queries, keys])])
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let dtype = operands.float_dtype(0..3)?;
        let precision = self.precision(dtype);
        for (region, name) in operands.regions().iter().zip(self.region_names()) {
            let keeps_type =
                matches!(region.outputs(), [only] if region.fact(only.value).dtype() == Some(precision));
            let takes_one = region.inputs().len() == operands.captures().count() + 1;
            ensure!(
                keeps_type && takes_one,
                Model,
                "`{name}` must take one tensor of {precision} and return one"
            );
        }
        Ok([dtype.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let ([batch, heads, queries, size], [_, shared, keys, width]) =
            (operands.dims(0)?, operands.dims(2)?);
        let divides =
            heads.as_i64().zip(shared.as_i64()).is_none_or(|(a, b)| a == b || a.checked_rem(b) == Some(0));
        ensure!(divides, "{heads} heads of queries cannot share {shared} heads of values");
        unify("the batch sizes of the query and the value", &batch, &operands.dims::<4>(2)?[0])?;
        operands.expect_shape("the key", 1, &[batch.clone(), shared, keys, size])?;
        Ok([batch, heads, queries, width][..].into())
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        let dtype = graph.dtype(node.output())?;
        let (wide, precision) = (if dtype.is_half() { DType::F32 } else { dtype }, self.precision(dtype));
        let query = graph.cast(node.required(0)?, wide)?;
        let mut operand = |index, dtype| {
            let x = graph.cast(node.required(index)?, dtype)?;
            share_heads(graph, x, query)
        };
        let (key, value) = (operand(1, wide)?, operand(2, precision)?);
        let key = graph.apply(Transpose { perm: Some(vec![0, 1, 3, 2]) }, [key])?;
        let product = graph.apply(MatMul, [query, key])?;
        let scores = if let Some(scale) = self.scale {
            let scale = graph.scalar(wide, scale.into())?;
            graph.apply(Mul, [product, scale])?
        } else {
            let size = length(graph, query, 3).and_then(|size| graph.cast(size, wide))?;
            let root = graph.apply(Sqrt, [size])?;
            graph.apply(Div, [product, root])?
        };
        let modify = |graph: &mut Graph, region: Option<&Graph>, x: ValueId| {
            let Some(region) = region else { return Ok(x) };
            let captures = node.inputs[node.operands().len()..].iter().flatten().copied();
            graph
                .inline(region, &[x].into_iter().chain(captures).collect::<Vec<_>>())
                .map(|results| results[0])
        };
        let scores = graph.cast(scores, precision)?;
        let scores = modify(graph, node.regions.first().filter(|_| self.score_mod), scores)?;
        let weights = graph.apply(Softmax::default(), [scores])?;
        let weights = modify(graph, node.regions.last().filter(|_| self.prob_mod), weights)?;
        let result = graph.apply(MatMul, [weights, value])?;
        Ok(vec![graph.cast(result, dtype)?])
    }
}
