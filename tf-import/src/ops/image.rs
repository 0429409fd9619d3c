//! Resizing, and trading space for channels or for the batch.

use super::format::Format;
use super::movement::{pad_amounts, sides};
use super::prelude::*;

pub(super) const RULES: Rules = &[
    ("ResizeNearestNeighbor", One(|n| resize(n, Interpolation::Nearest))),
    ("ResizeBilinear", One(|n| resize(n, Interpolation::Linear))),
    ("ResizeBicubic", One(|n| resize(n, Interpolation::Cubic))),
    ("DepthToSpace", One(|n| blocks(n, |blocksize, mode| DepthToSpace { blocksize, mode }.into()))),
    ("SpaceToDepth", One(|n| blocks(n, |blocksize, mode| SpaceToDepth { blocksize, mode }.into()))),
    ("SpaceToBatchND", One(space_to_batch)),
    ("BatchToSpaceND", One(batch_to_space)),
];

fn resize(n: &Node, mode: Interpolation) -> Result<ValueId> {
    let [mut image, size] = n.operands()?;
    let coordinates = match (n.attribute("align_corners", false)?, n.attribute("half_pixel_centers", false)?)
    {
        (false, false) => CoordinateMode::Asymmetric,
        (true, false) => CoordinateMode::AlignCorners,
        (false, true) => CoordinateMode::HalfPixel,
        (true, true) => bail!(Model, "attributes `align_corners` and `half_pixel_centers` are both set"),
    };
    let mut op = Resize {
        mode,
        coordinate_transformation_mode: coordinates,
        axes: Some(vec![2, 3]),
        ..Resize::default()
    };
    if mode == Interpolation::Nearest {
        let is_asymmetric = coordinates == CoordinateMode::Asymmetric;
        op.nearest_mode = if is_asymmetric { NearestMode::Floor } else { NearestMode::RoundPreferCeil };
    } else {
        image = n.cast(image, DType::F32)?;
    }
    if (mode, coordinates) == (Interpolation::Cubic, CoordinateMode::HalfPixel) {
        (op.cubic_coeff_a, op.exclude_outside) = (-0.5, true);
    }
    let size = n.list(size)?;
    Format::ChannelsLast.around(n, image, 4, |x| n.graph().apply(op, [Some(x), None, None, Some(size)]))
}

fn blocks(n: &Node, op: fn(usize, BlockOrder) -> Op) -> Result<ValueId> {
    let size = n.required::<i64>("block_size")?;
    ensure!((1..1 << 31).contains(&size), Model, "attribute `block_size` is {size}, which is out of range");
    Format::of(n)?.around(n, n.input(0)?, 4, |x| n.apply(op(size as usize, BlockOrder::DepthColumnRow), &[x]))
}

/// The lengths of a block, along the axes of `x` that follow the batch, and the number of its positions.
fn block_shape(n: &Node, x: ValueId, block: ValueId) -> Result<(Vec<i64>, i64)> {
    let block = n.fixed("block shape", block)?;
    let count =
        block.iter().try_fold(1i64, |count, &length| count.checked_mul(length).filter(|_| length > 0));
    match count {
        Some(count) if (1..n.rank(x)?).contains(&block.len()) => Ok((block, count)),
        _ => bail!("{} cannot be divided into blocks of {block:?}", n.fact(x)),
    }
}

fn block_axes(n: &Node, block: &[i64]) -> ValueId {
    n.ints(&(1..=block.len() as i64).collect::<Vec<_>>())
}

fn space_to_batch(n: &Node) -> Result<ValueId> {
    let [x, block, paddings] = n.operands()?;
    let (block, count) = block_shape(n, x, block)?;
    let (m, rank) = (block.len(), n.rank(x)?);
    let x =
        n.apply(Pad::default(), &[x, pad_amounts(n, paddings)?, n.like(x, 0.0)?, block_axes(n, &block)])?;
    let (batch, rest) = (n.lengths(x, 0, 1)?, n.lengths(x, m + 1, rank)?);
    let (mut split, mut joined) = (vec![batch], vec![n.apply(Mul, &[batch, n.ints(&[count])])?]);
    for (axis, &length) in (1..).zip(&block) {
        let length = n.ints(&[length]);
        let blocks = n.apply(Div, &[n.lengths(x, axis, axis + 1)?, length])?;
        split.extend([blocks, length]);
        joined.push(blocks);
    }
    split.push(rest);
    joined.push(rest);
    // `[batch, blocks, within, .., rest..]` becomes `[within.., batch, blocks.., rest..]`.
    let order =
        (1..=m).map(|k| 2 * k).chain([0]).chain((1..=m).map(|k| 2 * k - 1)).chain(2 * m + 1..rank + m);
    n.reshape(n.transpose(n.reshape(x, &split)?, order)?, &joined)
}

fn batch_to_space(n: &Node) -> Result<ValueId> {
    let [x, block, crops] = n.operands()?;
    let (block, count) = block_shape(n, x, block)?;
    let (m, rank, lengths) = (block.len(), n.rank(x)?, n.ints(&block));
    let batch = n.apply(Div, &[n.lengths(x, 0, 1)?, n.ints(&[count])])?;
    let split = n.reshape(x, &[lengths, batch, n.lengths(x, 1, rank)?])?;
    // `[within.., batch, blocks.., rest..]` becomes `[batch, blocks, within, .., rest..]`.
    let order = [m].into_iter().chain((0..m).flat_map(|k| [m + 1 + k, k])).chain(2 * m + 1..rank + m);
    let space = n.apply(Mul, &[n.lengths(x, 1, m + 1)?, lengths])?;
    let whole = n.reshape(n.transpose(split, order)?, &[batch, space, n.lengths(x, m + 1, rank)?])?;
    let [before, after] = sides(n, crops)?;
    n.apply(Slice, &[whole, before, n.apply(Sub, &[space, after])?, block_axes(n, &block)])
}
