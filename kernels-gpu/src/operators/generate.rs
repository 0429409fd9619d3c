//! Tensors whose elements depend on their own coordinates.

use super::map::{Expression, Input, Map, along_axis};
use super::types::{has_real_types, holds_indices, is_real, opaque};
use super::{around, way};
use crate::prelude::*;

pub(super) fn register(table: &mut Table) {
    table.add(range).reads_on_host(&[0, 1, 2]).only_if(|node, _| {
        has_real_types(node) || matches!(node.dtype(0), Some(DType::I16 | DType::I32 | DType::I64))
    });
    table.add(triangle).only_if(|node, _| can_choose(node, 0) && holds_indices(node, 1));
    table.add(one_hot).reads_on_host(&[1]).only_if(|node, _| {
        can_choose(node, 2) && (holds_indices(node, 0) || node.dtype(0).is_some_and(is_real))
    });
}

fn can_choose(node: NodeRef<'_>, input: usize) -> bool {
    node.dtype(input).is_some_and(|dtype| opaque(dtype).is_ok())
}

/// The positions along an axis of this length.
fn positions(call: &mut Call<'_>, length: usize) -> Result<Operand> {
    call.table(&Tensor::vector(Vec::from_iter(0..length as i64)))
}

fn range(op: &ops::Range, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let dtype = setup.output_type(0)?;
    let result = match dtype {
        _ if dtype.is_integer() => "u64(start) + u64(index) * u64(step)",
        _ if !dtype.is_half() => "start + double(index) * step",
        _ if op.stash_type == DType::F32 => "start + float(index) * step",
        _ => "maths::round_to_odd(start + double(index) * step)",
    };
    let inputs = vec![Input::single("start", dtype), Input::single("step", dtype)];
    let map = Map::new(setup, &Expression::new(inputs, dtype, result))?;
    way("map", move |call| {
        let (y, operands) = (call.output(0)?, [call.input(0)?, call.input(2)?]);
        map.run(call, &y, &operands)
    })
}

fn triangle(op: &ops::Trilu, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let dtype = opaque(setup.output_type(0)?)?;
    let inputs = vec![
        Input::new("x", dtype),
        Input::new("row", DType::I64),
        Input::new("column", DType::I64),
        Input::single("diagonal", setup.node.dtype(1).unwrap_or(DType::I64)),
    ];
    let result = format!("column - row {} diagonal ? x : 0", if op.upper { ">=" } else { "<=" });
    let map = Map::new(setup, &Expression::new(inputs, dtype, result))?;
    way("map", move |call| {
        let (x, y) = (call.input(0)?, call.output(0)?);
        let diagonal = call.optional(1)?.map_or_else(|| call.table(&Tensor::scalar(0i64)), Ok)?;
        ensure!(
            diagonal.len() == 1,
            "expected a single value, but got {}{:?}",
            diagonal.dtype,
            diagonal.shape
        );
        let [_, rows, columns] = around(&x.shape, x.shape.len() - 2);
        let operands = [x, along_axis(&positions(call, rows)?, 0, 2), positions(call, columns)?, diagonal];
        map.run(call, &y, &operands)
    })
}

fn one_hot(op: &ops::OneHot, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let (axis, dtype) = (op.axis, opaque(setup.output_type(0)?)?);
    let inputs = vec![
        Input::new("x", setup.input_type(0)?),
        Input::new("position", DType::I64),
        Input::single("depth", DType::I64),
        Input::single("off", dtype),
        Input::single("on", dtype),
    ];
    let result = "!maths::is_nan(x) && (hot == position || hot == position - depth) ? on : off";
    let map =
        Map::new(setup, &Expression::new(inputs, dtype, result).after("i64 hot = maths::whole<i64>(x);"))?;
    way("map", move |call| {
        let (x, values, y) = (call.input(0)?, call.input(2)?, call.output(0)?);
        let [outer, depth, inner] = around(&y.shape, ops::resolve_axis(axis, y.shape.len())?);
        let operands = [
            x.part(0, &[outer, 1, inner]),
            along_axis(&positions(call, depth)?, 1, 3),
            call.table(&Tensor::scalar(depth as i64))?,
            values.part(0, &[]),
            values.part(1, &[]),
        ];
        map.run(call, &y.part(0, &[outer, depth, inner]), &operands)
    })
}
