//! The reductions that are a sum between elementwise functions.

use crate::ops::prelude::*;

#[derive(Clone, Copy)]
pub(super) enum Formula {
    L1,
    L2,
    SumSquare,
    LogSum,
    LogSumExp,
}

impl Formula {
    /// Adds the nodes that compute `node`, whose attributes are those of `sum`.
    pub(super) fn build(self, graph: &mut Graph, node: &Node, sum: ReduceSum) -> Result<ValueId> {
        let (dtype, axes) = (graph.dtype(node.required(0)?)?, node.input(1));
        let wide = match self {
            _ if dtype.is_half() => DType::F32,
            Self::L2 | Self::LogSum | Self::LogSumExp if dtype.is_integer() => DType::F64,
            _ => dtype,
        };
        let x = graph.cast(node.required(0)?, wide)?;
        let terms = match self {
            Self::L1 => graph.apply(Abs, [x])?,
            Self::L2 | Self::SumSquare => graph.apply(Mul, [x, x])?,
            Self::LogSum => x,
            Self::LogSumExp => {
                return log_sum_exp(graph, x, axes, sum).and_then(|result| graph.cast(result, dtype));
            }
        };
        let total = graph.apply(sum, [Some(terms), axes])?;
        let result = match self {
            Self::L2 => graph.apply(Sqrt, [total])?,
            Self::LogSum => graph.apply(Log, [total])?,
            _ => total,
        };
        graph.cast(result, dtype)
    }
}

/// Takes the greatest element out of the exponentials, so that they cannot overflow.
fn log_sum_exp(graph: &mut Graph, x: ValueId, axes: Option<ValueId>, sum: ReduceSum) -> Result<ValueId> {
    let dtype = graph.dtype(x)?;
    let max = |keepdims| ReduceMax { keepdims, noop_with_empty_axes: sum.noop_with_empty_axes };
    let greatest = graph.apply(max(true), [Some(x), axes])?;
    // A finite shift, because subtracting an infinity from itself would give NaN.
    let limit = if dtype == DType::F64 { f64::MAX } else { f32::MAX.into() };
    let (low, high) = (graph.scalar(dtype, -limit)?, graph.scalar(dtype, limit)?);
    let shift = graph.apply(Clip, [greatest, low, high])?;
    let shifted = graph.apply(Sub, [x, shift])?;
    let terms = graph.apply(Exp, [shifted])?;
    let shift = if sum.keepdims { shift } else { graph.apply(max(false), [Some(shift), axes])? };
    let total = graph.apply(sum, [Some(terms), axes])?;
    let logarithm = graph.apply(Log, [total])?;
    graph.apply(Add, [logarithm, shift])
}
