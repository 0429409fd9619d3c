//! Softmax and normalization.

use sardonyx_ir::Dim;

use super::fold::Fold;
use super::map::{Expression, Input, Map, along_axis, given_inputs};
use super::normalizer::{Layout, Normalizer, Recipe};
use super::types::{has_real_types, widened};
use super::walk::is_walkable;
use super::way;
use crate::DeviceInfo;
use crate::formula::literal;
use crate::prelude::*;

pub(super) fn register(table: &mut Table) {
    let is_real = |node: NodeRef<'_>, _: &DeviceInfo| has_real_types(node);
    table.add(softmax).only_if(is_real);
    table.add(log_softmax).only_if(is_real);
    table.add(divide_by_norm).only_if(is_real);
    table.add(standardize).only_if(|node, _| has_real_types(node) && is_walkable(node, 0));
    table
        .add(|op: &ops::LayerNormalization, setup| layers(setup, op.axis, op.epsilon, true))
        .only_if(can_normalize_layers);
    table
        .add(|op: &ops::RMSNormalization, setup| layers(setup, op.axis, op.epsilon, false))
        .only_if(can_normalize_layers);
    table.add(|op: &ops::InstanceNormalization, setup| groups(setup, None, op.epsilon)).only_if(is_real);
    table
        .add(|op: &ops::GroupNormalization, setup| groups(setup, Some(op.num_groups), op.epsilon))
        .only_if(is_real);
    table.add(batch).only_if(|node, _| {
        has_real_types(node)
            && matches!(&node.op, sardonyx_ir::Op::BatchNormalization(op) if !op.training_mode)
    });
}

/// The lengths of the first input's axes from this one on.
fn dims_from(node: NodeRef<'_>, axis: i64) -> Option<&[Dim]> {
    let dims = node.fact(0)?.dims()?;
    Some(&dims[ops::resolve_axis(axis, dims.len()).ok()?..])
}

fn fixed_length(dims: &[Dim]) -> Option<usize> {
    dims.iter().product::<Dim>().as_usize()
}

/// Normalizes a node's only input along an axis.
fn along(
    setup: &mut Setup<'_>,
    axis: i64,
    centre: Fold,
    spread: Fold,
    result: &str,
) -> Result<Box<dyn Emit>> {
    let layout = match dims_from(setup.node, axis) {
        Some([length, inner @ ..]) if fixed_length(inner) == Some(1) => Layout::Rows(length.as_usize()),
        None if axis == -1 => Layout::Rows(None),
        _ => Layout::Other,
    };
    let result = Expression::new(Input::named(setup.node, &["x"]), spread.input, result);
    let normalizer = Normalizer::new(setup, Recipe { centre: Some(centre), spread, result }, layout)?;
    way("normalize", move |call| {
        let (x, y) = (call.input(0)?, call.output(0)?);
        let axis = ops::resolve_axis(axis, x.shape.len())?;
        normalizer.run(call, &y, vec![x], &|other| other == axis, [None, None])
    })
}

fn softmax(op: &ops::Softmax, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let dtype = setup.input_type(0)?;
    let spread = Fold::sum(dtype)?.of("exp(x - scope.centre)").finish("1 / total");
    along(setup, op.axis, Fold::max(dtype)?, spread, "exp(x - centre) * spread")
}

fn log_softmax(op: &ops::LogSoftmax, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let dtype = setup.input_type(0)?;
    let spread = Fold {
        total: "Shares".into(),
        identity: "Total{0, 0}".into(),
        term: "x - scope.centre == 0 ? Total{1, 0} : Total{0, exp(x - scope.centre)}".into(),
        combine: "Total{a.ones + b.ones, a.rest + b.rest}".into(),
        ..Fold::sum(dtype)?.finish("log1p(total.ones - 1 + total.rest)")
    };
    along(setup, op.axis, Fold::max(dtype)?, spread, "x - centre - spread")
}

fn divide_by_norm(op: &ops::LpNormalization, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let dtype = setup.input_type(0)?;
    // Dividing by the largest magnitude first keeps the sum from overflowing.
    let largest = Fold::max(dtype)?.of("fabs(x)").finish("total > 0 && total < INFINITE ? total : 1");
    let norm = match op.p {
        1 => Fold::sum(dtype)?.of("fabs(x / scope.centre)"),
        _ => Fold::sum(dtype)?.of("maths::square(x / scope.centre)").finish("sqrt(total)"),
    };
    along(setup, op.axis, largest, norm, "spread == 0 ? 0 : x / centre / spread")
}

/// The mean, summed with digits to spare: a small epsilon magnifies its error in a line that is nearly constant.
fn centre(dtype: DType) -> Result<Fold> {
    let mean = Fold::mean(dtype)?;
    Ok(if dtype == DType::F32 { Fold { total: "double".into(), ..mean } } else { mean })
}

/// The sum of the squared distances from the centre.
fn squares(dtype: DType) -> Result<Fold> {
    Ok(Fold::sum(dtype)?.of("maths::square(x - scope.centre)"))
}

fn standardize(op: &ops::MeanVarianceNormalization, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let (dtype, axes) = (setup.input_type(0)?, op.axes.clone());
    let spread = squares(dtype)?.finish(format!("sqrt(total / scope.count) + {}", literal(op.epsilon)));
    let result = Expression::new(Input::named(setup.node, &["x"]), dtype, "(x - centre) / spread");
    let normalizer =
        Normalizer::new(setup, Recipe { centre: Some(centre(dtype)?), spread, result }, Layout::Other)?;
    way("normalize", move |call| {
        let (x, y) = (call.input(0)?, call.output(0)?);
        let reduced = ops::reduced_axes(&axes, false, x.shape.len())?;
        normalizer.run(call, &y, vec![x], &|axis| reduced[axis], [None, None])
    })
}

/// Gives lines a variance of one, and if `is_centred` a mean of zero, then applies a scale and any bias.
fn affine(setup: &mut Setup<'_>, epsilon: f32, is_centred: bool, layout: Layout) -> Result<Normalizer> {
    let (dtype, inputs) = (setup.input_type(0)?, Input::named(setup.node, &["x", "scale", "bias"]));
    let spread = squares(dtype)?.finish(format!("1 / sqrt(total / scope.count + {})", literal(epsilon)));
    let (x, bias) =
        (if is_centred { "(x - centre)" } else { "x" }, if inputs.len() > 2 { " + bias" } else { "" });
    let result = Expression::new(inputs, setup.output_type(0)?, format!("{x} * spread * scale{bias}"));
    let centre = is_centred.then(|| centre(dtype)).transpose()?;
    Normalizer::new(setup, Recipe { centre, spread, result }, layout)
}

/// The outputs for the mean and the inverse deviation that something reads.
fn used_statistics(node: NodeRef<'_>) -> impl Iterator<Item = usize> {
    (1..node.outputs.len()).filter(move |&output| node.is_used(output))
}

fn can_normalize_layers(node: NodeRef<'_>, _: &DeviceInfo) -> bool {
    let is_as_computed =
        |output: usize| node.graph().fact(node.outputs[output]).dtype() == node.dtype(0).map(widened);
    let is_row = |input| node.fact(input).is_none_or(|fact| fact.rank().is_some_and(|rank| rank <= 1));
    has_real_types(node)
        && (is_walkable(node, 0) || (1..3).all(is_row))
        && used_statistics(node).all(is_as_computed)
}

fn layers(setup: &mut Setup<'_>, axis: i64, epsilon: f32, is_centred: bool) -> Result<Box<dyn Emit>> {
    let layout = match used_statistics(setup.node).count() {
        0 => Layout::Rows(dims_from(setup.node, axis).and_then(fixed_length)),
        _ => Layout::Other,
    };
    let normalizer = affine(setup, epsilon, is_centred, layout)?;
    way("normalize", move |call| {
        let (y, operands) = (call.output(0)?, given_inputs(call)?);
        let first = ops::resolve_axis(axis, y.shape.len())?;
        let statistics = [call.optional_output(1)?, call.optional_output(2)?];
        normalizer.run(call, &y, operands, &|axis| axis >= first, statistics)
    })
}

/// Normalizes so many groups of channels of each image, or else each channel.
fn groups(setup: &mut Setup<'_>, count: Option<usize>, epsilon: f32) -> Result<Box<dyn Emit>> {
    let fixed_from = |axis| dims_from(setup.node, axis).and_then(fixed_length);
    let length = count.map_or_else(|| fixed_from(2), |count| fixed_from(1)?.checked_div(count));
    let normalizer = affine(setup, epsilon, true, Layout::Rows(length))?;
    way("normalize", move |call| {
        let (y, operands) = (call.output(0)?, given_inputs(call)?);
        let count = count.unwrap_or(y.shape[1]);
        let shape = [y.shape[0], count, y.shape[1] / count, y.shape[2..].iter().product()];
        let parameters = operands[1..].iter().map(|parameter| parameter.part(0, &[count, shape[2], 1]));
        let operands = [operands[0].part(0, &shape)].into_iter().chain(parameters).collect();
        normalizer.run(call, &y.part(0, &shape), operands, &|axis| axis >= 2, [None, None])
    })
}

fn batch(op: &ops::BatchNormalization, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let inputs = Input::named(setup.node, &["x", "scale", "bias", "mean", "variance"]);
    let result = format!(
        "(x - mean) * (scale / sqrt(decltype(x + variance)(variance) + {})) + bias",
        literal(op.epsilon)
    );
    let map = Map::new(setup, &Expression::new(inputs, setup.output_type(0)?, result))?;
    way("map", move |call| {
        let (y, mut operands) = (call.output(0)?, given_inputs(call)?);
        operands[1..].iter_mut().for_each(|vector| *vector = along_axis(vector, 1, y.shape.len()));
        map.run(call, &y, &operands)
    })
}
