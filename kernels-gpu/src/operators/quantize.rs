//! Conversion between real numbers and multiples of a scale.

use super::cast::conversion;
use super::fold::Fold;
use super::map::{Expression, Input, Map, along_axis, given_inputs, map_node};
use super::reducer::Reducer;
use super::remap::Remap;
use super::types::{has_known_types, stored, widened};
use super::{around, way};
use crate::formula::literal;
use crate::prelude::*;

pub(super) fn register(table: &mut Table) {
    table.add(quantize).only_if(|node, _| has_known_types(node));
    table.add(dequantize).only_if(|node, _| has_known_types(node));
    table.add(quantize_dynamically);
    table.add(add);
}

const INPUTS: [&str; 3] = ["x", "scale", "zero_point"];

fn quantize(op: &ops::QuantizeLinear, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let (node, of_x, of_scale, to) =
        (setup.node, setup.input_type(0)?, setup.input_type(1)?, setup.output_type(0)?);
    let precision = op.precision.0.unwrap_or(if of_scale == DType::I32 { DType::F64 } else { of_scale });
    let (real, rounded) = (stored(widened(precision))?, ops::Cast::to(precision));
    let (x, scale) = (conversion("x", of_x, &rounded)?, conversion("scale", of_scale, &rounded)?);
    let mut statements = format!("{real} steps = {}({real}({x}) / {real}({scale}));\n", stored(precision)?);
    let has_zero_point = node.input(2).is_some();
    let result = if let Some((low, high)) = to.integer_range() {
        let zero_point = if has_zero_point { "zero_point" } else { "0" };
        format!(
            "maths::level<{}>(steps, {zero_point}, {low}.0, {high}.0)",
            if to == DType::I32 { "double" } else { real }
        )
    } else {
        // As in ONNX's reference, the zero point of an 8-bit float leaves the sign of -0 alone.
        statements += match has_zero_point {
            false => "double shifted = steps;",
            true if to.bits() < 8 => "double shifted = double(steps) + zero_point;",
            true => "double shifted = zero_point != 0 ? double(steps) + zero_point : steps;",
        };
        conversion("shifted", DType::F64, &ops::Cast { saturate: op.saturate, ..ops::Cast::to(to) })?
    };
    let expression = Expression::new(Input::named(node, &INPUTS), to, result).after(statements);
    scaled(setup, &expression, op.axis, op.block_size)
}

fn dequantize(op: &ops::DequantizeLinear, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let result =
        if setup.node.input(2).is_some() { "(float(x) - float(zero_point)) * scale" } else { "x * scale" };
    let expression = Expression::new(Input::named(setup.node, &INPUTS), setup.output_type(0)?, result);
    scaled(setup, &expression, op.axis, op.block_size)
}

/// Maps a tensor with parameters for all of it, for each position along an axis, or for each block along it.
fn scaled(
    setup: &mut Setup<'_>,
    expression: &Expression,
    axis: i64,
    block_size: usize,
) -> Result<Box<dyn Emit>> {
    let (map, remap) = (Map::new(setup, expression)?, (block_size > 0).then(|| Remap::new(setup)));
    way("map", move |call| {
        let (mut y, mut operands) = (call.output(0)?, given_inputs(call)?);
        if operands[1].len() == 1 {
            return map.run(call, &y, &operands);
        }
        let [outer, length, inner] = around(&y.shape, ops::resolve_axis(axis, y.shape.len())?);
        let is_even = length.is_multiple_of(block_size);
        y.shape =
            if is_even { [outer, length / block_size, block_size, inner] } else { [outer, 1, length, inner] }
                [..]
                .into();
        operands[0].shape.clone_from(&y.shape);
        for parameter in &mut operands[1..] {
            *parameter = match &remap {
                None => along_axis(parameter, 2, 4),
                Some(_) if is_even => parameter.part(0, &[outer, length / block_size, 1, inner]),
                // With a short last block the parameters do not broadcast, so they are written out.
                Some(remap) => {
                    let blocks = parameter.part(0, &[outer, 1, length.div_ceil(block_size), inner]);
                    let sources = Some((0..length).map(|position| (position / block_size) as i64).collect());
                    let spread = call.scratch(parameter.dtype, &y.shape)?;
                    remap.run(call, &spread, &blocks, vec![None, None, sources, None], None)?;
                    spread
                }
            };
        }
        map.run(call, &y, &operands)
    })
}

fn quantize_dynamically(_: &ops::DynamicQuantizeLinear, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let range = Fold {
        total: "Interval".into(),
        identity: "Total{0.0f, 0.0f}".into(),
        term: "Total{x, x}".into(),
        combine: "Total{maths::minimum(a.low, b.low), maths::maximum(a.high, b.high)}".into(),
        ..Fold::sum(DType::F32)?.finish("fit_to_bytes(total, scope.parameter<u8>(0))")
    };
    let inputs = vec![
        Input::new("x", DType::F32),
        Input::single("scale", DType::F32),
        Input::single("zero_point", DType::U8),
    ];
    let map =
        Map::new(setup, &Expression::new(inputs, DType::U8, "maths::byte_level<u8>(x / scale, zero_point)"))?;
    let reducer = Reducer::new(setup, &range)?;
    way("reduce + map", move |call| {
        let mut result = |index, dtype| match index < call.output_count() {
            true => call.output(index),
            false => call.scratch(dtype, &[]),
        };
        let (scale, zero_point) = (result(1, DType::F32)?, result(2, DType::U8)?);
        let (x, y) = (call.input(0)?, call.output(0)?);
        reducer.run(call, &scale, &x, &|_| true, None, std::slice::from_ref(&zero_point))?;
        map.run(call, &y, &[x, scale, zero_point])
    })
}

fn add(op: &ops::QuantizedAdd, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let names = ["a", "a_scale", "a_zero", "b", "b_scale", "b_zero", "scale", "zero_point"];
    let bound = |bound| format!("maths::byte_level<Output>({} / scale, zero_point)", literal(bound));
    let steps = "float(a - a_zero) * (a_scale / scale) + float(b - b_zero) * (b_scale / scale)";
    let result = format!("maths::level<float>({steps}, zero_point, {}, {})", bound(op.min), bound(op.max));
    map_node(setup, &Expression::new(Input::named(setup.node, &names), setup.output_type(0)?, result))
}
