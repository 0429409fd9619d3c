//! Quantization, and operators on quantized tensors.

mod blocks;
mod blockwise;
mod linear;
mod microsoft;
mod pack;
mod product;

pub use blocks::*;
pub use blockwise::*;
pub use linear::*;
pub use microsoft::*;
pub use pack::*;
pub use product::*;

use crate::ops::prelude::*;

/// The type of an operand, which must be one of those listed.
pub(super) fn one_of(operands: &Operands<'_>, index: usize, allowed: &[DType]) -> Result<DType> {
    let (dtype, names) =
        (operands.dtype(index)?, || allowed.iter().map(|dtype| dtype.name()).collect::<Vec<_>>());
    ensure!(
        allowed.contains(&dtype),
        "input {index} is {}, but must be of type {}",
        operands.fact(index)?,
        names().join(" or ")
    );
    Ok(dtype)
}

/// The type of an operand of bytes, which its zero point must share if that is given.
pub(super) fn byte_type(operands: &Operands<'_>, value: usize, zero_point: usize) -> Result<DType> {
    one_of(operands, value, &[DType::U8, DType::I8])?;
    operands.common_dtype([value, zero_point])
}

/// Checks that each of these operands, if it is given, has one element.
pub(super) fn check_single(operands: &Operands<'_>, indices: impl IntoIterator<Item = usize>) -> Result<()> {
    for (index, fact) in indices.into_iter().filter_map(|index| Some((index, operands.fact(index).ok()?))) {
        ensure!(
            !fact.element_count().differs_from(&Dim::ONE),
            "input {index} is {fact}, but must be a single value"
        );
    }
    Ok(())
}

/// Makes an operator composite, with the body as its decomposition into one value.
macro_rules! decomposition {
    (|$this:ident, $graph:ident, $node:ident| $body:expr) => {
        fn is_composite(&self) -> bool {
            true
        }

        fn decompose(&$this, $graph: &mut Graph, $node: &Node) -> Result<Vec<ValueId>> {
            $body.map(|value| vec![value])
        }
    };
}
use decomposition;

/// The `f32` values of the operand at `first`, which its scale and zero point follow.
fn dequantize(graph: &mut Graph, node: &Node, first: usize) -> Result<ValueId> {
    let op = DequantizeLinear { output_dtype: OptionalType(Some(DType::F32)), ..Default::default() };
    graph.apply(op, (first..first + 3).map(|index| node.input(index)))
}

/// Quantizes `f32` values to the type of the node's result, with the scale at `scale` and the zero point after it.
fn quantize(graph: &mut Graph, node: &Node, real: ValueId, scale: usize) -> Result<ValueId> {
    let op = QuantizeLinear {
        output_dtype: OptionalType(Some(graph.dtype(node.output())?)),
        ..Default::default()
    };
    let (scale, zero_point) = (graph.cast(node.required(scale)?, DType::F32)?, node.input(scale + 1));
    graph.apply(op, [Some(real), Some(scale), zero_point])
}

/// The integer `sums` times the product of two scales, as `f32`.
fn rescale(graph: &mut Graph, sums: ValueId, [a, b]: [ValueId; 2], over: Option<ValueId>) -> Result<ValueId> {
    let scales = [graph.cast(a, DType::F32)?, graph.cast(b, DType::F32)?];
    let mut factor = graph.apply(Mul, scales)?;
    if let Some(divisor) = over {
        let divisor = graph.cast(divisor, DType::F32)?;
        factor = graph.apply(Div, [factor, divisor])?;
    }
    let sums = graph.cast(sums, DType::F32)?;
    graph.apply(Mul, [sums, factor])
}

/// Like [`quantize`], for integer `sums` in units of the product of two scales.
fn requantize(
    graph: &mut Graph,
    node: &Node,
    sums: ValueId,
    scales: [ValueId; 2],
    scale: usize,
) -> Result<ValueId> {
    let divisor = as_scalar(graph, node.required(scale)?)?;
    let steps = rescale(graph, sums, scales, Some(divisor))?;
    let one = graph.scalar(DType::F32, 1.0)?;
    graph.apply(QuantizeLinear::default(), [Some(steps), Some(one), node.input(scale + 1)])
}

/// A value of one element without its axes, so that it adds none to what it multiplies.
fn as_scalar(graph: &mut Graph, value: ValueId) -> Result<ValueId> {
    if graph.fact(value).rank() == Some(0) { Ok(value) } else { reshape(graph, value, &[]) }
}

/// A single value as a scalar, and a vector followed by `ones` axes of length 1.
fn along_axis(graph: &mut Graph, value: ValueId, ones: usize) -> Result<ValueId> {
    match graph.dims(value)? {
        [length] if *length == 1 => as_scalar(graph, value),
        [_] if ones > 0 => reshape(graph, value, &[&[-1], &vec![1; ones][..]].concat()),
        _ => Ok(value),
    }
}

fn reshape(graph: &mut Graph, value: ValueId, shape: &[i64]) -> Result<ValueId> {
    let shape = graph.ints(shape);
    graph.apply(Reshape::default(), [value, shape])
}
