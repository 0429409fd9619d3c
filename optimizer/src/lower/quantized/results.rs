//! Operators that take in the `QuantizeLinear` after them.

use OpKind::{DequantizeLinear, QuantizeLinear};
use sardonyx_ir::ops::integer_inputs::RESULT;
use sardonyx_ir::ops::{Argument, Function};

use super::{Conversion, is_wanted};
use crate::lower::steps::formula_of;
use crate::passes::fold::{constant_results, has_constant_operands};
use crate::prelude::*;

pub(crate) fn rules() -> Vec<Rule> {
    let quantized = |kinds: &[OpKind]| op(QuantizeLinear, [node_of(kinds.iter().copied())]);
    vec![
        Rule::new("requantize", quantized(&[OpKind::IntegerProduct, OpKind::IntegerConv]), requantize),
        Rule::new("quantized-add", quantized(&[OpKind::Add, OpKind::Sum, OpKind::Chain]), add),
        Rule::new("quantized-pool", quantized(&[OpKind::ChannelsLastPool]), pool),
        transposed_bytes(),
        // What no lowered form has taken is better expanded once than at each run.
        Rule::new("dequantize-weights", node_of([DequantizeLinear]), |found| {
            has_constant_operands(found).then(|| constant_results(found))?
        }),
    ]
}

/// Bytes are cheaper to transpose than what they stand for, and what follows can then read them.
fn transposed_bytes() -> Rule {
    let real = node_of([DequantizeLinear]);
    Rule::new("transposed-bytes", op(OpKind::Transpose, [real]), move |found| {
        is_wanted(found)?;
        let Conversion { input, scale, zero_point, .. } =
            Conversion::of(found, DequantizeLinear, found[real])?;
        let bytes = found.apply(found.root().op.clone(), [input])?;
        found.replace(ops::DequantizeLinear::default(), [Some(bytes), Some(scale), zero_point])
    })
}

/// The root, if nothing else reads what it quantizes.
fn quantization(found: &Match<'_, '_>) -> Option<Conversion> {
    is_wanted(found)?;
    let result = Conversion::of(found, QuantizeLinear, found.output())?;
    found.require(found.graph().uses(result.input).len() == 1, "the real values are also used elsewhere")?;
    Some(result)
}

fn requantize(found: &mut Match<'_, '_>) -> Option<Patch> {
    let result = quantization(found)?;
    let (op, mut inputs) = found.node(result.input).map(|node| (node.op.clone(), node.inputs.to_vec()))?;
    inputs.resize(inputs.len().max(RESULT + 2), None);
    inputs[RESULT..RESULT + 2].copy_from_slice(&result.parameters(found)?);
    found.replace(op, inputs)
}

/// Replaces the root by `op` on the bytes behind `operands`, each followed by its parameters, and then the result's.
fn on_bytes(
    found: &mut Match<'_, '_>,
    op: Op,
    operands: &[Option<ValueId>],
    result: Conversion,
) -> Option<Patch> {
    let mut inputs = Vec::new();
    for &operand in operands {
        let operand = Conversion::of(found, DequantizeLinear, operand)?;
        inputs.push(Some(operand.input));
        inputs.extend(operand.parameters(found)?);
    }
    inputs.extend(result.parameters(found)?);
    found.replace(op, inputs)
}

fn add(found: &mut Match<'_, '_>) -> Option<Patch> {
    let result = quantization(found)?;
    let node = found.node(result.input)?;
    let steps = formula_of(node)?.0;
    let [min, max] = match &steps[1..] {
        [] => [f32::NEG_INFINITY, f32::INFINITY],
        [clip] if clip.arguments[0] == Argument::Step(0) => clip.bounds()?,
        _ => return None,
    };
    let (Function::Add, &[Argument::Input(a), Argument::Input(b)]) =
        (steps[0].function, &steps[0].arguments[..])
    else {
        return None;
    };
    let terms = [node.input(a), node.input(b)];
    found.require(terms.iter().all(|&term| found.has_output_shape(term)), "a term may be broadcast")?;
    on_bytes(found, ops::QuantizedAdd { min, max }.into(), &terms, result)
}

fn pool(found: &mut Match<'_, '_>) -> Option<Patch> {
    let result = quantization(found)?;
    let (pool, x) =
        (found.op::<ops::ChannelsLastPool>(result.input)?.clone(), found.node(result.input)?.input(0));
    on_bytes(found, ops::QuantizedPool { pool }.into(), &[x], result)
}

/// Values that are only moved between their dequantization and an equal quantization are moved as bytes.
pub(super) fn moved_bytes() -> Rule {
    use OpKind::*;
    let movement = [Reshape, Flatten, Squeeze, Unsqueeze, Transpose, Slice, Gather, Expand, Tile, Concat];
    let before = node_of(movement.into_iter().chain([DepthToSpace, SpaceToDepth, DequantizeLinear]));
    Rule::new("moved-bytes", op(QuantizeLinear, [before]), move |found| {
        is_wanted(found)?;
        let grid = Conversion::of(found, QuantizeLinear, found.output())?.grid(found)?;
        let bytes = |real: Option<ValueId>| {
            let conversion = Conversion::of(found, DequantizeLinear, real)?;
            found.require(conversion.grid(found)? == grid, "it quantizes differently")?;
            Some(conversion.input)
        };
        let node = found.node(before)?;
        let (op, mut inputs) = (node.op.clone(), node.inputs.to_vec());
        let moved = match op.kind() {
            DequantizeLinear => return found.replace_by(bytes(found.get(before))?),
            Concat => inputs.len(),
            _ => 1,
        };
        for input in &mut inputs[..moved] {
            *input = Some(bytes(*input)?);
        }
        found.replace(op, inputs)
    })
}
