//! Activations written out, for opsets that came before them. Back ends have kernels for these.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use crate::ops::{Add, Approximate, Erf, HardSigmoid, Mul, Sigmoid, Softplus, Tanh};
use crate::{Graph, Node, Op, Result, ValueId};

/// Adds the formula of a node's operator and returns the result, if it has one.
pub(super) fn formula(graph: &mut Graph, node: &Node) -> Result<Option<ValueId>> {
    let Some(x) = node.input(0) else { return Ok(None) };
    // Each is its operand times a gate.
    let gate = match &node.op {
        Op::HardSwish(_) => graph.apply(HardSigmoid { alpha: 1.0 / 6.0, beta: 0.5 }, [x])?,
        Op::Swish(op) => {
            let steep = if op.alpha == 1.0 { x } else { with_number(graph, Mul, x, op.alpha.into())? };
            graph.apply(Sigmoid, [steep])?
        }
        Op::Mish(_) => {
            let soft = graph.apply(Softplus, [x])?;
            graph.apply(Tanh, [soft])?
        }
        Op::Gelu(op) => {
            let odd =
                if op.approximate == Approximate::Tanh { erf_by_tanh(graph, x)? } else { erf(graph, x)? };
            let twice = with_number(graph, Add, odd, 1.0)?;
            with_number(graph, Mul, twice, 0.5)?
        }
        _ => return Ok(None),
    };
    graph.apply(Mul, [x, gate]).map(Some)
}

pub(super) fn with_number(graph: &mut Graph, op: impl Into<Op>, x: ValueId, number: f64) -> Result<ValueId> {
    let number = graph.scalar(graph.dtype(x)?, number)?;
    graph.apply(op, [x, number])
}

/// `erf(x / √2)`.
fn erf(graph: &mut Graph, x: ValueId) -> Result<ValueId> {
    let scaled = with_number(graph, Mul, x, FRAC_1_SQRT_2)?;
    graph.apply(Erf, [scaled])
}

/// `tanh(√(2/π) (x + 0.044715 x³))`.
fn erf_by_tanh(graph: &mut Graph, x: ValueId) -> Result<ValueId> {
    let square = graph.apply(Mul, [x, x])?;
    let quadratic = with_number(graph, Mul, square, 0.044715 * FRAC_2_PI.sqrt())?;
    let factor = with_number(graph, Add, quadratic, FRAC_2_PI.sqrt())?;
    let cubic = graph.apply(Mul, [x, factor])?;
    graph.apply(Tanh, [cubic])
}
