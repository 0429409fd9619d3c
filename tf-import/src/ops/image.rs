//! Resizing, and trading space for channels or for the batch.

use super::format::Format;
use super::index::pick;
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
    let size = n.list(size)?;
    let count = n.fact(size).element_count();
    ensure!(!count.differs_from(&2.into()), "the size has {count} lengths, but must have 2");
    if mode == Interpolation::Nearest && !repeats_pixels(n, image, size, coordinates) {
        return nearest(n, image, size, coordinates);
    }
    let mut op = Resize { mode, coordinate_transformation_mode: coordinates, ..Resize::default() };
    if mode == Interpolation::Nearest {
        (op.coordinate_transformation_mode, op.nearest_mode) =
            (CoordinateMode::Asymmetric, NearestMode::Floor);
    } else {
        image = n.cast(image, DType::F32)?;
    }
    if (mode, coordinates) == (Interpolation::Cubic, CoordinateMode::HalfPixel) {
        (op.cubic_coeff_a, op.exclude_outside) = (-0.5, true);
    }
    Format::ChannelsLast.around(n, image, 4, |x| {
        // ONNX Runtime loses the sizes if it moves a transposition past a node that names its axes.
        let sizes = n.apply(Concat { axis: 0 }, &[n.lengths(x, 0, 2)?, size])?;
        n.graph().apply(op, [Some(x), None, None, Some(sizes)])
    })
}

/// Whether each pixel becomes a block, of a size for which TensorFlow's arithmetic is exact.
fn repeats_pixels(n: &Node, image: ValueId, size: ValueId, coordinates: CoordinateMode) -> bool {
    let (image, size) = (n.fact(image), n.fact(size));
    let (Some([_, height, width, _]), Some(size)) = (image.dims(), size.contents()) else { return false };
    let is_exact = |(to, from): (&Dim, &Dim)| {
        let factor = to.div_exact(from).and_then(|factor| factor.as_usize());
        factor.is_some_and(|factor| factor as f32 * (factor as f32).recip() >= 1.0)
    };
    coordinates != CoordinateMode::AlignCorners && size.iter().zip([height, width]).all(is_exact)
}

/// TensorFlow scales positions in `f32`, and so may pick the pixel before the one that `Resize` would.
fn nearest(n: &Node, image: ValueId, size: ValueId, coordinates: CoordinateMode) -> Result<ValueId> {
    let number = |value: i64| n.constant(Tensor::scalar(value));
    let real = |value| n.cast(value, DType::F32);
    let corners = number((coordinates == CoordinateMode::AlignCorners).into());
    let centres = number((coordinates == CoordinateMode::HalfPixel).into());
    // The transposition moves nothing, and asks for rank 4.
    (1..=2).try_fold(n.transpose(image, 0..4)?, |x, axis| {
        let (from, to) = (n.lengths(x, axis, axis + 1)?, pick(n, size, 0, axis as i64 - 1)?);
        let steps = n.apply(Max, &[n.apply(Sub, &[to, corners])?, number(1)])?;
        let scale = n.apply(Div, &[real(n.apply(Sub, &[from, corners])?)?, real(steps)?])?;
        // Positions are counted in half pixels, so that centring and rounding are done on integers.
        let positions = n.apply(Range::default(), &[number(0), to, number(1)])?;
        let halves = n.apply(Add, &[n.apply(Mul, &[positions, number(2)])?, centres])?;
        let scaled = n.cast(n.apply(Mul, &[real(halves)?, scale])?, DType::I64)?;
        let sources = n.apply(Div, &[n.apply(Add, &[scaled, corners])?, number(2)])?;
        let sources = n.apply(Min, &[sources, n.apply(Sub, &[from, number(1)])?])?;
        n.apply(Gather { axis: axis as i64 }, &[x, sources])
    })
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
