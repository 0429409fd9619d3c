//! Exact products and convolutions of bytes.
//!
//! The cores multiply signed bytes as they are, and the epilogue makes up for the zero points:
//! `Σ (a - p)(b - q) = Σ ab - p Σ (b - q) - q Σ a`.

use sardonyx_ir::ops::integer_inputs::{RESULT, WEIGHT_ZERO_POINTS, ZERO_POINT};

use super::convolution::Convolution;
use super::epilogue::Epilogue;
use super::gemm;
use super::layout::{Factor, Layout};
use super::matmul::{MatMul, matrices};
use super::terms::Radix;
use super::window::{Direction, Windows, axis_count};
use crate::prelude::*;

/// The columns of ones that give `Σ a`, as many as any kernel finishes at once.
pub(super) const PACKED_SUMS: usize = 4;

pub(super) fn register(table: &mut Table) {
    table.add(product).only_if(|node, _| has_fixed_weights(node));
    table.add(convolution).only_if(|node, _| has_fixed_weights(node) && axis_count(node).is_some());
}

/// Whether the weights and their zero points are constants, and the shape rule knew enough to have checked them.
fn has_fixed_weights(node: NodeRef<'_>) -> bool {
    let is_fixed = |input| node.constant(input).is_some_and(|tensor| !tensor.is_empty());
    is_fixed(1)
        && (node.input(WEIGHT_ZERO_POINTS).is_none() || is_fixed(WEIGHT_ZERO_POINTS))
        && node.graph().fact(node.output()).rank().is_some()
}

fn product(op: &ops::IntegerProduct, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let (weights, corrections) = pack(setup, 1, |shape| matrices(shape, op.transpose_b, DType::I8), 3)?;
    let form = MatMul::new(setup, [false, op.transpose_b], weights)?;
    let epilogue = Epilogue::of_integers(setup, corrections, &op.epilogue)?;
    gemm::prepare(setup, form, epilogue)
}

fn convolution(op: &ops::IntegerConv, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let direction = Direction::Forward(op.conv.clone());
    let layout = |shape: &[usize]| Some(direction.weights(shape)?.in_chunks(DType::I8));
    let (weights, corrections) = pack(setup, op.conv.group, layout, 2)?;
    let windows = Windows::new(setup, direction, false)?;
    let form = Convolution::new(setup, windows, weights)?;
    let epilogue = Epilogue::of_integers(setup, corrections, &op.epilogue)?;
    gemm::prepare(setup, form, epilogue)
}

/// Uploads the weights as signed bytes. The axes of their layout from `first_summed` on are summed over.
fn pack(
    setup: &mut Setup<'_>,
    groups: usize,
    layout: impl FnOnce(&[usize]) -> Option<Layout>,
    first_summed: usize,
) -> Result<(Factor, Corrections)> {
    let given = setup.absorb(1).and_then(|weights| Some((weights, layout(weights.shape())?)));
    let (weights, layout) = given.ok_or_else(|| error!(Internal, "the weights have not been checked"))?;
    let offset = if weights.dtype() == DType::U8 { 128 } else { 0 };
    let signed: Vec<i8> = weights.as_bytes()?.iter().map(|byte| (byte ^ offset).cast_signed()).collect();
    let packed = layout.pack(&Tensor::new(weights.shape(), signed)?)?;

    let columns: usize = layout.lengths[..first_summed].iter().product();
    let (depth, padded) = (weights.len() / columns, packed.len() / columns);
    let given = setup.absorb(WEIGHT_ZERO_POINTS).map_or(Ok(vec![0]), Tensor::to_i64s)?;
    let zero_points: Vec<_> =
        given.iter().cycle().take(columns).map(|&zero| zero as i32 - i32::from(offset)).collect();
    let total = |(terms, &zero): (&[i8], &i32)| {
        (terms.iter().map(|&term| i64::from(term)).sum::<i64>() - depth as i64 * i64::from(zero)) as i32
    };
    let totals: Vec<_> = packed.as_slice::<i8>()?.chunks_exact(padded).zip(&zero_points).map(total).collect();
    let ones = || {
        Tensor::vector(
            (0..padded).map(|at| i8::from(at % layout.padded < layout.lengths[3])).collect::<Vec<_>>(),
        )
    };
    let corrections = Corrections {
        ones: zero_points.iter().any(|&zero| zero != 0).then(|| setup.upload(&ones())).transpose()?,
        totals: setup.upload(&Tensor::vector(totals))?,
        weight_zero_points: setup.upload(&Tensor::vector(zero_points))?,
        group_columns: columns / groups,
        groups,
    };
    Ok((Factor::Packed(setup.upload(&packed)?), corrections))
}

/// What the epilogue knows of the weights.
pub(super) struct Corrections {
    /// A column of weights that are one, and zero where they are padding, if any has a zero point.
    pub(super) ones: Option<Operand>,
    totals: Operand,
    weight_zero_points: Operand,
    pub(super) group_columns: usize,
    groups: usize,
}

impl Corrections {
    pub(super) fn bind(&self, call: &mut Call<'_>) -> Result<BoundCorrections> {
        Ok(BoundCorrections {
            of_columns: [self.totals.clone(), self.weight_zero_points.clone()],
            row_sums: None,
            parameters: [call.optional(ZERO_POINT)?, call.optional(RESULT)?, call.optional(RESULT + 1)?],
            group_columns: Radix::new(self.group_columns)?,
            groups: int(self.groups)?,
        })
    }
}

/// The fields that only an `Epilogue` of integers has.
#[derive(Clone)]
pub(super) struct BoundCorrections {
    of_columns: [Operand; 2],
    pub(super) row_sums: Option<Operand>,
    parameters: [Option<Operand>; 3],
    group_columns: Radix,
    groups: i32,
}

impl Argument for BoundCorrections {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(&self.of_columns).push(&self.row_sums).push(&self.parameters);
        arguments.push(&self.group_columns).push(&self.groups);
    }
}
