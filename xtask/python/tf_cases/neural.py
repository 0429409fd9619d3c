"""Products, biases and normalizations."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from common import Array

from . import Builder, Case, Random, channels_first, floats, operator, raw, tf, through_channels_last


def cases(rng: Random) -> Iterator[Case]:
    yield from products(rng)
    yield from normalizations(rng)


def products(rng: Random) -> Iterator[Case]:
    for left, right in itertools.product([True, False], repeat=2):
        a, b = ((3, 2) if left else (2, 3)), ((4, 3) if right else (3, 4))
        build = operator("MatMul", floats(rng, *b), transpose_a=left, transpose_b=right)
        yield Case("MatMul", build, [floats(rng, *a)], [0])
        for name, batch in [("BatchMatMul", (2,)), ("BatchMatMulV2", (2, 1))]:
            inputs = [floats(rng, *batch, *a), floats(rng, 2, *b)]
            yield Case(name, operator(name, adj_x=left, adj_y=right), inputs, [0])
    narrow = np.full((1, 2, 2), 100, np.int8)
    yield Case("BatchMatMulV3", operator("BatchMatMulV3", Tout=tf.int32), [narrow, narrow])
    lengths = {"a": 2, "b": 3, "c": 2, "d": 2, "e": 3, ".": 2}
    for equation in ["abc,cde->abde", "...b,be->...e", "aecd,abcd->acbe", "acd->a", "ac,ac->"]:
        terms = equation.split("->")[0].replace("...", "..").split(",")
        inputs = [floats(rng, *(lengths[label] for label in term)) for term in terms]
        yield Case("Einsum", lambda *xs, equation=equation: raw.Einsum(inputs=xs, equation=equation), inputs)
    for shape, layout in itertools.product([(1, 3, 3, 3), (2, 3, 3)], ["NCHW", "NHWC"]):
        yield Case("BiasAdd", operator("BiasAdd", floats(rng, 3), data_format=layout), [floats(rng, *shape)])
    yield Case("BiasAddV1", operator("BiasAddV1", floats(rng, 3)), [floats(rng, 2, 3)])


def batch_norm(name: str, parameters: list[Array], **attributes: Any) -> Builder:
    return lambda x: operator(name, *parameters, **attributes)(x)[0]


def normalizations(rng: Random) -> Iterator[Case]:
    for name in ["Softmax", "LogSoftmax"]:
        yield Case(name, operator(name), [floats(rng, 2, 2, 3)], [0])
    x, attributes = floats(rng, 1, 2, 2, 6), {"depth_radius": 2, "bias": 2.0, "alpha": 0.1, "beta": 0.75}
    yield Case("LRN", operator("LRN"), [x])
    yield Case("LRN", operator("LRN", **attributes), [x], [1, 2])

    x = floats(rng, 2, 2, 2, 3)
    scale, offset, _, _ = parameters = [floats(rng, 3, low=low) for low in [-2, -2, -2, 0]]
    for name in ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"]:
        for is_training in [False, True]:
            given = [scale, offset, floats(rng, 0), floats(rng, 0)] if is_training else parameters
            last = batch_norm(name, given, is_training=is_training)
            first = batch_norm(name, given, is_training=is_training, data_format="NCHW")
            yield Case(name, first, [channels_first(x)], [0], through_channels_last(last))
            yield Case(name, last, [x], [0, 1, 2])
    build = batch_norm("FusedBatchNormV3", parameters, is_training=False, epsilon=0.1)
    yield Case("FusedBatchNormV3/half", build, [x.astype(np.float16)])
    for scales in [False, True]:
        yield global_batch_norm(x, parameters, scales)


def global_batch_norm(x: Array, parameters: list[Array], scales: bool) -> Case:
    """TensorFlow no longer makes or runs this operator, so another node is renamed to it."""
    name, (scale, offset, mean, variance) = "BatchNormWithGlobalNormalization", parameters

    def rename(graph: Any) -> None:
        (node,) = (node for node in graph.node if node.op == "AddN")
        node.op, node.attr["variance_epsilon"].f, node.attr["scale_after_normalization"].b = name, 0.1, scales

    def stand_in(x: Any) -> Any:
        operands = [tf.compat.v1.placeholder_with_default(p, None) for p in [mean, variance, offset, scale]]
        return raw.AddN(inputs=[x, *operands])

    def reference(x: Any) -> Any:
        return tf.nn.batch_norm_with_global_normalization(x, mean, variance, offset, scale, 0.1, scales)

    return Case(name, stand_in, [x], reference=reference, edit=rename)
