//! Products, biases and normalizations.

use super::elementwise::square;
use super::format::Format;
use super::prelude::*;

pub(super) const RULES: Rules = &[
    ("MatMul", One(|n| product(n, ["transpose_a", "transpose_b"], Some(2)))),
    ("BatchMatMul BatchMatMulV2 BatchMatMulV3", One(|n| product(n, ["adj_x", "adj_y"], None))),
    ("Einsum", One(|n| n.same(Einsum { equation: n.required::<&str>("equation")?.to_owned() }))),
    ("BiasAdd BiasAddV1", One(bias_add)),
    ("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", One(batch_norm)),
    ("BatchNormWithGlobalNormalization", One(global_batch_norm)),
    ("Softmax", One(|n| n.same(Softmax::default()))),
    ("LogSoftmax", One(|n| n.same(LogSoftmax::default()))),
    ("LRN", One(local_response)),
];

fn product(n: &Node, flags: [&str; 2], rank: Option<usize>) -> Result<ValueId> {
    let factor = |x, flag| {
        let x = n.optional("Tout")?.map_or(Ok(x), |dtype| n.cast(x, dtype))?;
        if !n.attribute(flag, false)? {
            return Ok(x);
        }
        let rank = rank.map_or_else(|| n.rank(x), Ok)?;
        ensure!(rank >= 2, "{} is not a matrix, so it cannot be transposed", n.fact(x));
        n.transpose(x, (0..rank - 2).chain([rank - 1, rank - 2]))
    };
    let [a, b] = n.operands()?;
    n.apply(MatMul, &[factor(a, flags[0])?, factor(b, flags[1])?])
}

fn bias_add(n: &Node) -> Result<ValueId> {
    let [x, bias] = n.operands()?;
    n.apply(Add, &[x, Format::of(n)?.per_channel(n, bias, x)?])
}

/// Only the first result is computed: the others serve training. Layer and instance normalizations set `is_training`.
fn batch_norm(n: &Node) -> Result<ValueId> {
    let ([image, scale, offset, mean, variance], format) = (n.operands()?, Format::of(n)?);
    // The parameters are `f32` even if the image is narrower.
    let x = n.cast(image, n.dtype(scale)?)?;
    let per_channel = |vector| format.per_channel(n, vector, x);
    let (centred, variance) = if n.attribute("is_training", true)? {
        let rank = n.rank(x)?;
        let axes: Vec<_> =
            (0..rank).filter(|&axis| axis != format.channel_axis(rank)).map(|axis| axis as i64).collect();
        let average = |x| n.apply(ReduceMean::default(), &[x, n.ints(&axes)]);
        let centred = n.apply(Sub, &[x, average(x)?])?;
        (centred, average(square(n, centred)?)?)
    } else {
        (n.apply(Sub, &[x, per_channel(mean)?])?, per_channel(variance)?)
    };
    let epsilon = n.attribute("epsilon", 1e-4)?;
    let y = normalized(n, centred, variance, epsilon, [per_channel(scale)?, per_channel(offset)?])?;
    n.cast(y, n.dtype(image)?)
}

fn global_batch_norm(n: &Node) -> Result<ValueId> {
    let [x, mean, variance, offset, scale] = n.operands()?;
    let scale = if n.required("scale_after_normalization")? { scale } else { n.like(x, 1.0)? };
    normalized(n, n.apply(Sub, &[x, mean])?, variance, n.required("variance_epsilon")?, [scale, offset])
}

/// As arithmetic, a normalization needs no change of layout, and folds into the convolution before it.
fn normalized(
    n: &Node,
    centred: ValueId,
    variance: ValueId,
    epsilon: f32,
    [scale, offset]: [ValueId; 2],
) -> Result<ValueId> {
    let deviation = n.apply(Sqrt, &[n.apply(Add, &[variance, n.like(variance, epsilon.into())?])?])?;
    let scaled = n.apply(Mul, &[centred, n.apply(Div, &[scale, deviation])?])?;
    n.apply(Add, &[scaled, offset])
}

fn local_response(n: &Node) -> Result<ValueId> {
    let radius = n.attribute::<i64>("depth_radius", 5)?;
    ensure!(
        (0..1 << 30).contains(&radius),
        Model,
        "attribute `depth_radius` is {radius}, which is out of range"
    );
    let size = 2 * radius as usize + 1;
    // ONNX scales the mean of the squares, and TensorFlow their sum.
    let alpha = n.attribute::<f32>("alpha", 1.0)? * size as f32;
    let op = LRN { size, alpha, beta: n.attribute("beta", 0.5)?, bias: n.attribute("bias", 1.0)? };
    Format::ChannelsLast.around(n, n.input(0)?, 4, |x| n.apply(op, &[x]))
}
