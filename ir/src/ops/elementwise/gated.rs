//! Activations that are written with the others: gated linear units, and ONNX Runtime's variants of GELU.

use super::rules::{Class, broadcast_all};
use crate::ops::prelude::*;

/// Each entry gives the shape rule, the activation, and the function that applies that to the node's operands.
macro_rules! composite {
    ($(
        $(#[$doc:meta])* $name:ident($($signature:tt)+) $({ $($fields:tt)+ })?:
        $shapes:ident, $build:ident(|$op:pat_param| $activation:expr);
    )*) => {$(
        operator! { $(#[$doc])* $name($($signature)+) $({ $($fields)+ })? }

        impl Operator for $name {
            fn types(&self, operands: &Operands<'_>) -> Result<Types> {
                Class::Floats.same(operands)
            }

            fn shapes(&self, operands: &Operands<'_>) -> Inferred {
                $shapes(operands)
            }

            fn is_composite(&self) -> bool {
                true
            }

            fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
                let $op = self;
                in_single_precision(graph, node, $activation.into(), $build)
            }
        }
    )*};
}

composite! {
    /// `swish(a) * b`.
    SwiGLU(since 28, inputs 2..=2) { alpha: f32 = 1.0 }: equal_shapes, gated(|op| Swish { alpha: op.alpha });
    /// `gelu(a) * b`.
    GeGLU(since 29, inputs 2..=2) { approximate: Approximate = Approximate::None }:
        equal_shapes, gated(|op| Gelu { approximate: op.approximate });
    /// [`Gelu`] as ONNX Runtime had it before the standard.
    MsGelu(MICROSOFT "Gelu", since 1, inputs 1..=1): broadcast_all, biased(|_| Gelu::default());
    /// [`Gelu`] of a tensor plus a bias.
    BiasGelu(MICROSOFT, since 1, inputs 2..=2): broadcast_all, biased(|_| Gelu::default());
    /// The approximate [`Gelu`] of a tensor plus an optional bias.
    FastGelu(MICROSOFT, since 1, inputs 1..=2): broadcast_all, biased(|_| Gelu { approximate: Approximate::Tanh });
    /// [`Swish`] with the steepness that approximates [`Gelu`].
    QuickGelu(MICROSOFT, since 1, inputs 1..=1) { alpha: f32 = 1.702 }:
        broadcast_all, biased(|op| Swish { alpha: op.alpha });
}

fn equal_shapes(operands: &Operands<'_>) -> Inferred {
    let (gate, value) = (operands.shape(0)?, operands.shape(1)?);
    let shape: Option<Shape> = gate.iter().zip(value).map(|(a, b)| a.unify(b)).collect();
    let Some(shape) = shape.filter(|_| gate.len() == value.len()) else {
        bail!("the gate {} and the value {} must have one shape", operands.fact(0)?, operands.fact(1)?);
    };
    Ok(shape.into())
}

type Build = fn(&mut Graph, Op, &[ValueId]) -> Result<ValueId>;

/// Widens half-precision operands, so that the result is rounded once.
fn in_single_precision(graph: &mut Graph, node: &Node, activation: Op, build: Build) -> Result<Vec<ValueId>> {
    let dtype = graph.dtype(node.output())?;
    let wide = if dtype.is_half() && node.inputs.len() > 1 { DType::F32 } else { dtype };
    let operands: Vec<_> =
        node.inputs.iter().flatten().map(|&value| graph.cast(value, wide)).collect::<Result<_>>()?;
    let result = build(graph, activation, &operands)?;
    Ok(vec![graph.cast(result, dtype)?])
}

fn gated(graph: &mut Graph, activation: Op, operands: &[ValueId]) -> Result<ValueId> {
    let gate = graph.apply(activation, [operands[0]])?;
    graph.apply(Mul, [gate, operands[1]])
}

fn biased(graph: &mut Graph, activation: Op, operands: &[ValueId]) -> Result<ValueId> {
    let x = if let [x, bias] = *operands { graph.apply(Add, [x, bias])? } else { operands[0] };
    graph.apply(activation, [x])
}
