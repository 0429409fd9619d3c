//! Products and gathers of real numbers that read quantized weights as they are.

use super::{Weights, is_wanted};
use crate::lower::applies;
use crate::lower::products::add_term;
use crate::prelude::*;

/// The sizes of block that the product takes, best first.
const BLOCK_SIZES: [usize; 4] = [128, 64, 32, 16];

pub(super) fn rules() -> Vec<Rule> {
    vec![
        Rule::new("weight-only-product", node_of([OpKind::MatMul, OpKind::Gemm]), product),
        Rule::new("weight-only-gather", node_of([OpKind::Gather]), gather),
        Rule::new("blockwise-product", node_of([OpKind::MatMulNBits]), |found| {
            is_wanted(found)?;
            let (product, inputs) =
                (found.op::<ops::MatMulNBits>(found.output())?.clone(), found.root().inputs.clone());
            found.replace(ops::BlockwiseProduct::plain(product), inputs)
        }),
    ]
}

/// What makes the levels of a type unsigned, when it is added to them.
fn offset(dtype: DType) -> u8 {
    dtype.integer_range().map_or(0, |(least, _)| least.unsigned_abs() as u8)
}

/// The zero points of the unsigned levels, one for each scale.
fn unsigned_zero_points(found: &Match<'_, '_>, weights: &Weights) -> Option<Vec<i64>> {
    let (count, offset) = (found.tensor(weights.scales)?.len(), offset(found.dtype(weights.levels)?));
    let given = weights.zero_points.map_or_else(|| Some(vec![0; count]), |given| found.integers(given))?;
    Some(given.into_iter().map(|zero| zero + i64::from(offset)).collect())
}

/// The unsigned levels of a matrix whose `columns` are an axis, as `MatMulNBits` packs them.
fn repacked(op: &ops::MatMulNBits, levels: &Tensor, columns: usize) -> Result<Tensor> {
    let (levels, block_bytes) = (levels.detached(), op.block_size * op.bits / 8);
    let (from, offset) = (levels.as_bytes()?, offset(levels.dtype()));
    let (column_stride, row_stride) = if columns == 0 { (op.K, 1) } else { (1, op.N) };
    let mut packed = Tensor::zeros(DType::U8, &[op.N, op.blocks(), block_bytes])?;
    let to = packed.as_bytes_mut()?;
    for (block, first) in (0..op.K).step_by(op.block_size).enumerate() {
        for column in 0..op.N {
            let to = &mut to[(column * op.blocks() + block) * block_bytes..][..block_bytes];
            let from = from[column * column_stride + first * row_stride..].iter().step_by(row_stride);
            for (row, level) in from.take(op.block_size.min(op.K - first)).enumerate() {
                to[row * op.bits / 8] |= level.wrapping_add(offset) << (row * op.bits % 8);
            }
        }
    }
    Ok(packed)
}

fn product(found: &mut Match<'_, '_>) -> Option<Patch> {
    applies(found, |wanted| wanted.quantized_forms)?;
    let (weights, columns) = Weights::of_product(found)?;
    let (levels, dtype) = (found.tensor(weights.levels)?, found.dtype(found.output())?);
    let (depth, width, given) = (levels.shape()[1 - columns], levels.shape()[columns], weights.block_size);
    let runs_down_columns = weights.axis.is_none_or(|axis| (axis == columns) == (given == 0));
    found.require(runs_down_columns, "the scale of its weights differs from each row to the next")?;
    let is_whole = given == 0 || given >= depth;
    let block_size =
        BLOCK_SIZES.into_iter().find(|&size| if is_whole { depth } else { given }.is_multiple_of(size));
    let Some(block_size) = block_size.or(is_whole.then_some(32)) else {
        return found.decline(format_args!("its blocks of {given} rows are not multiples of 16"));
    };
    let op =
        ops::MatMulNBits { K: depth, N: width, bits: levels.dtype().bits(), block_size, accuracy_level: 0 };

    let source = |column: usize, row: usize| match (weights.axis, given) {
        (None, _) => 0,
        (_, 0) => column,
        _ if columns == 0 => column * depth.div_ceil(given) + row / given,
        _ => row / given * width + column,
    };
    let by_block = |values: &[f64]| {
        let blocks =
            (0..width).flat_map(|column| (0..depth).step_by(block_size).map(move |row| (column, row)));
        let values: Vec<_> = blocks.map(|(column, row)| values[source(column, row)]).collect();
        found.check(Tensor::from_f64s(dtype, &[width, op.blocks()], &values))
    };
    let zero_points: Vec<_> =
        unsigned_zero_points(found, &weights)?.into_iter().map(|zero| zero as f64).collect();
    let codes = Some(levels.dtype()).filter(|dtype| !dtype.is_integer());
    let is_centred = codes.is_some() || zero_points.iter().all(|&zero| zero == f64::from(1 << (op.bits - 1)));
    let constants = [
        Some(found.check(repacked(&op, levels, columns))?),
        Some(by_block(&found.tensor(weights.scales)?.to_f64s().ok()?)?),
        if is_centred { None } else { Some(by_block(&zero_points)?) },
    ];
    let [packed, scales, zero_points] = constants.map(|tensor| Some(found.constant(tensor?)));
    let (a, alpha) = (found.input(0), found.op::<ops::Gemm>(found.output()).map_or(1.0, |gemm| gemm.alpha));
    let op: Op = match codes {
        Some(_) => {
            ops::BlockwiseProduct { codes: ops::OptionalType(codes), ..ops::BlockwiseProduct::plain(op) }
                .into()
        }
        None => op.into(),
    };
    let mut product = found.apply(op, [a, packed, scales, zero_points])?;
    if alpha != 1.0 {
        let alpha = found.build(|graph| graph.scalar(dtype, alpha.into()))?;
        product = found.apply(ops::Mul, [product, alpha])?;
    }
    add_term(found, product)
}

/// Gathers rows of a quantized table with their parameters, and dequantizes only those.
fn gather(found: &mut Match<'_, '_>) -> Option<Patch> {
    is_wanted(found)?;
    let (table, indices) = (found.input(0)?, found.input(1)?);
    let weights = Weights::of(found, table)?;
    let levels = found.tensor(weights.levels)?.clone();
    let &[rows, width] = levels.shape() else { return None };
    matches!(found.op::<ops::Gather>(found.output())?.axis, 0 | -2).then_some(())?;
    let (block_size, is_by_row) = match (weights.axis, weights.block_size) {
        (Some(0), 0) => (width, true),
        (Some(0), _) => return found.decline("its rows share scales in blocks"),
        (_, size) => (size, size > 0),
    };
    let op = ops::DequantizeLinear { axis: -1, block_size, ..*found.op::<ops::DequantizeLinear>(table)? };
    let take =
        |found: &mut Match<'_, '_>, value: ValueId| found.apply(ops::Gather::default(), [value, indices]);

    let (bits, mut zero_points) = (levels.dtype().bits(), found.tensor(weights.zero_points).cloned());
    let scales = found.tensor(weights.scales)?.clone();
    let gathered = if bits < 8 && (width * bits).is_multiple_of(8) {
        // A tensor of narrow elements takes a byte for each, so the table is kept as the file's bytes.
        let flip = (0..8).step_by(bits).fold(0, |flip, shift| flip | offset(levels.dtype()) << shift);
        let bytes = levels.to_raw_data().ok()?.iter().map(|byte| byte ^ flip).collect::<Vec<u8>>();
        let bytes = found.check(Tensor::new(&[rows, width * bits / 8], bytes))?;
        zero_points = Some(found.check(Tensor::from_i64s(
            DType::U8,
            scales.shape(),
            &unsigned_zero_points(found, &weights)?,
        ))?);
        let (bytes, count) = (found.constant(bytes), found.constant(Tensor::scalar(width as i64)));
        let (bytes, packing) = (take(found, bytes)?, ops::Packing { bits: Some(bits), ..Default::default() });
        found.apply(ops::Unpack { packing }, [bytes, count])?
    } else {
        take(found, weights.levels)?
    };
    let mut operands = vec![gathered];
    for parameter in [scales].into_iter().chain(zero_points) {
        operands.push(if is_by_row {
            let parameter = found.constant(parameter.reshaped(&[rows, parameter.len() / rows]).ok()?);
            take(found, parameter)?
        } else {
            found.constant(parameter)
        });
    }
    found.replace(op, operands)
}
