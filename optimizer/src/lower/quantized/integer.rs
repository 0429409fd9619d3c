//! Products and convolutions of bytes, written with dequantized operands or with scaled integer sums.

use OpKind::{Add, Cast, Conv, ConvInteger, DequantizeLinear, Gemm, MatMul, MatMulInteger};

use super::{Conversion, Weights, is_byte, is_wanted};
use crate::lower::channels_last::between_transpositions;
use crate::lower::products::add_term;
use crate::prelude::*;

/// With fewer filters in each group, most lanes of the integer kernel would idle, unless it is depthwise.
const FEWEST_FILTERS: usize = 8;

pub(super) fn rules() -> Vec<Rule> {
    vec![
        Rule::new("integer-product", node_of([MatMul, Gemm]), product),
        Rule::new("integer-conv", node_of([Conv]), conv),
        scaled_sums(),
    ]
}

/// The operands of the lowered form for the root's first operand and these weights, whose `channels` are an axis.
fn operands(found: &mut Match<'_, '_>, weights: &Weights, channels: usize) -> Option<[Option<ValueId>; 6]> {
    is_wanted(found)?;
    let x = Conversion::of(found, DequantizeLinear, found.input(0))?;
    (is_byte(found.dtype(weights.levels)?) && found.dtype(weights.scales)? == DType::F32).then_some(())?;
    let is_by_channel = weights.block_size == 0 && weights.axis.is_none_or(|axis| axis == channels);
    found.require(is_by_channel, "the scale of its weights differs within a sum")?;
    let (scales, zero_points) =
        (flat(found, weights.scales)?, weights.zero_points.map(|given| flat(found, given)));
    let scales = found.apply(ops::Mul, [x.scale, scales])?;
    let zero_points = zero_points.map_or(Some(None), |made| made.map(Some))?;
    Some([Some(x.input), Some(weights.levels), None, x.zero_point, zero_points, Some(scales)])
}

/// A value without the axes beyond one.
fn flat(found: &mut Match<'_, '_>, value: ValueId) -> Option<ValueId> {
    if found.rank(value)? <= 1 {
        return Some(value);
    }
    let shape = found.ints(&[-1]);
    found.apply(ops::Reshape::default(), [value, shape])
}

fn product(found: &mut Match<'_, '_>) -> Option<Patch> {
    let (weights, columns) = Weights::of_product(found)?;
    let mut operands = operands(found, &weights, columns)?;
    if let Some(alpha) =
        found.op::<ops::Gemm>(found.output()).map(|gemm| gemm.alpha).filter(|&alpha| alpha != 1.0)
    {
        let (alpha, scales) =
            (found.constant(Tensor::scalar(alpha)), &mut operands[ops::integer_inputs::SCALES]);
        *scales = Some(found.apply(ops::Mul, [*scales, Some(alpha)])?);
    }
    let product =
        found.apply(ops::IntegerProduct { transpose_b: columns == 0, ..Default::default() }, operands)?;
    add_term(found, product)
}

fn is_narrow(found: &Match<'_, '_>, conv: &ops::Conv, weights: ValueId) -> Option<bool> {
    let shape = found.dims(weights)?;
    let (filters, inputs) = (shape.first()?.as_usize()?, shape.get(1)?.as_usize()?);
    let is_depthwise = [filters, inputs] == [conv.group, 1];
    Some(conv.group > 1 && filters / conv.group < FEWEST_FILTERS && !is_depthwise)
}

fn conv(found: &mut Match<'_, '_>) -> Option<Patch> {
    let (conv, weights) =
        (found.op::<ops::Conv>(found.output())?.clone(), Weights::of(found, found.input(1)?)?);
    let mut operands = operands(found, &weights, 0)?;
    found.require(
        !is_narrow(found, &conv, weights.levels)?,
        "its groups are too narrow for the integer kernel",
    )?;
    operands[ops::integer_inputs::BIAS] = found.input(2);
    between_transpositions(found, ops::IntegerConv { conv, epilogue: Default::default() }.into(), &operands)
}

/// `Cast(sums + bias) * scales`, which dynamic quantization writes and the `QLinear` operators decompose to.
fn scaled_sums() -> Rule {
    let (sums, bias, scales) = (node_of([MatMulInteger, ConvInteger]), constant(), any());
    Rule::new(
        "scaled-integer-sums",
        op(Cast, [either([sums, op(Add, [sums, bias])])]) * scales,
        move |found| {
            is_wanted(found)?;
            (found.dtype(found.output())? == DType::F32).then_some(())?;
            found.require_unshared()?;
            let node = found.node(sums)?;
            let [x, weights, x_zero, weight_zeros] = [0, 1, 2, 3].map(|index| node.input(index));
            let conv = found
                .op::<ops::ConvInteger>(sums)
                .map(|op| ops::Conv { window: op.window.clone(), group: op.group });
            let weight_rank = found.tensor(weights).filter(|weights| !weights.is_empty())?.rank();
            (conv.is_some() || weight_rank == 2).then_some(())?;

            let (shape, after_channels) = (found.dims(sums)?, weight_rank - 2);
            let is_by_channel = |value: Option<ValueId>| {
                let mut axes = found.dims(value)?.iter().rev().zip(shape.iter().rev()).enumerate();
                let fits =
                    axes.all(|(k, (dim, full))| *dim == 1 || (k == after_channels && dim.same_as(full)));
                Some(fits && found.rank(value)? <= shape.len())
            };
            let is_uniform = x_zero
                .is_none_or(|zero| found.fact(zero).is_some_and(|fact| fact.element_count() == 1))
                && is_by_channel(found.get(scales))?
                && (found.get(bias).is_none() || is_by_channel(found.get(bias))?);
            found.require(is_uniform, "a zero point, scale or bias differs between positions")?;
            let channels = shape[shape.len() - 1 - after_channels].as_usize()?;
            let (scales, bias) = (found[scales], found.get(bias));
            let weight_zeros = if let Some(given) = weight_zeros { Some(flat(found, given)?) } else { None };

            if let Some(conv) =
                conv.clone().filter(|conv| weights.and_then(|w| is_narrow(found, conv, w)) == Some(true))
            {
                let mut real = in_floats(found, conv, [(x, x_zero), (weights, weight_zeros)])?;
                if let Some(bias) = bias {
                    let bias = found.apply(ops::Cast::to(DType::F32), [bias])?;
                    real = found.apply(ops::Add, [real, bias])?;
                }
                return found.replace(ops::Mul, [real, scales]);
            }
            let scales = flat(found, scales)?;
            let bias = if let Some(bias) = bias {
                let units: Vec<_> = found
                    .integers(bias)?
                    .into_iter()
                    .cycle()
                    .take(channels)
                    .map(|unit| unit as f32)
                    .collect();
                let units = found.constant(Tensor::vector(units));
                Some(found.apply(ops::Mul, [units, scales])?)
            } else {
                None
            };
            let operands = [x, weights, bias, x_zero, weight_zeros, Some(scales)];
            match conv {
                Some(conv) => between_transpositions(
                    found,
                    ops::IntegerConv { conv, epilogue: Default::default() }.into(),
                    &operands,
                ),
                None => found.replace(ops::IntegerProduct::default(), operands),
            }
        },
    )
}

/// The sums of a convolution of two tensors less their zero points, computed in `f32`.
fn in_floats(
    found: &mut Match<'_, '_>,
    conv: ops::Conv,
    operands: [(Option<ValueId>, Option<ValueId>); 2],
) -> Option<ValueId> {
    let [x, weights] = operands.map(|(bytes, zero_points)| {
        let shape = zero_points.map_or(Some(Default::default()), |given| found.fact(given)?.fixed_shape())?;
        let mut ones = found.check(Tensor::zeros(DType::F32, &shape))?;
        found.check(ones.as_mut_slice())?.fill(1f32);
        let ones = found.constant(ones);
        found.apply(ops::DequantizeLinear { axis: 0, ..Default::default() }, [bytes, Some(ones), zero_points])
    });
    found.apply(conv, [x?, weights?])
}
