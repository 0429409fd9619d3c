"""Shapes, joins, splits, pads and lookups."""

import itertools
from collections.abc import Iterator

import numpy as np

from . import Case, Random, counting, floats, ints, operator, raw, tf


def cases(rng: Random) -> Iterator[Case]:
    yield from shapes()
    yield from joins()
    yield from lookups(rng)


def shapes() -> Iterator[Case]:
    x = counting(2, 1, 3)
    for name in ["Identity", "Snapshot", "StopGradient", "PreventGradient", "ZerosLike", "OnesLike", "Rank"]:
        yield Case(name, operator(name), [x], [0])
    yield Case("CheckNumerics", operator("CheckNumerics", message="x"), [x])
    yield Case("EnsureShape", operator("EnsureShape", shape=[2, 1, None]), [x], [0])
    yield Case("IdentityN", lambda *xs: raw.IdentityN(input=xs), [x, ints(1, 2)])
    for dtype in [tf.int32, tf.int64]:
        yield Case("Shape", operator("Shape", out_type=dtype), [x], [0])
        yield Case("Size", operator("Size", out_type=dtype), [x], [0])
    yield Case("ShapeN", lambda *xs: raw.ShapeN(input=xs), [x, counting(2)], [0])
    for shape in [ints(-1, 2), ints(3, 2, 1)]:
        yield Case("Reshape", operator("Reshape", shape), [x], [0])
        yield Case("Reshape", operator("Reshape"), [x, shape])
    yield Case("Reshape/empty", operator("Reshape", ints(0, 5)), [counting(3, 0)])
    yield Case("Reshape/empty", operator("Reshape"), [counting(3, 0), ints(0, 5)])
    for axes in [[], [-2], [0, 1]]:
        yield Case("Squeeze", operator("Squeeze", axis=axes), [x[:1]], [2])
    for axis in [-1, 1, -4, 3]:
        yield Case("ExpandDims", operator("ExpandDims", axis), [x], [0])
    yield Case("Fill", operator("Fill"), [ints(2, 3), np.array(1.5, np.float32)])
    yield Case("Fill", lambda x: tf.fill(tf.shape(x), 7), [x], [0])
    yield Case("BroadcastTo", operator("BroadcastTo"), [x, ints(2, 2, 2, 3)])
    for bounds in [ints(7, -2, -3), np.array([0.5, 2, 0.4], np.float32), np.array([3, 3, 1], np.int64)]:
        yield Case("Range", operator("Range"), [np.array(bound) for bound in bounds])
    yield Case("Tile", operator("Tile", ints(1, 2, 2)), [x], [0])
    yield Case("Tile", operator("Tile"), [x, ints(2, 0, 1)])
    yield Case("Transpose", operator("Transpose", ints(2, 0, 1)), [x], [0])
    yield Case("Transpose", lambda x: tf.transpose(x, raw.Rank(input=x) - 1 - tf.range(3)), [x], [0])
    yield Case("tensordot", lambda x: tf.tensordot(x, counting(3, 2), 1), [x], [0, 1])


def joins() -> Iterator[Case]:
    x = counting(2, 4, 2)
    for axis in [-1, 1, 0]:
        yield Case("Concat", lambda *xs, axis=axis: raw.Concat(concat_dim=axis, values=xs), [x, -x], [0])
        yield Case("ConcatV2", lambda *xs, axis=axis: raw.ConcatV2(values=xs, axis=axis), [x, -x], [0])
        yield Case("Pack", lambda *xs, axis=axis: raw.Pack(values=xs, axis=axis), [x, -x], [0])
        yield Case("Unpack", operator("Unpack", num=x.shape[axis], axis=axis), [x], [1])
        yield Case("Split", lambda x, axis=axis: raw.Split(axis=axis, value=x, num_split=2), [x], [0])
    yield Case("Unpack/shape", lambda x: tf.reshape(x, tf.unstack(tf.shape(x))[::-1]), [x[:1]], [0, 1])
    for lengths in [ints(1, -1, 1), ints(3, 0, 1)]:
        yield Case("SplitV", operator("SplitV", lengths, -2, num_split=3), [x], [1])
        yield Case("SplitV", operator("SplitV", 1, num_split=3), [x, lengths])
    x, pads = counting(2, 3), ints([1, 0], [2, 1])
    yield Case("Pad", operator("Pad", pads), [x], [0])
    yield Case("Pad", operator("Pad"), [x.astype(np.int32), pads.astype(np.int64)])
    yield Case("PadV2", operator("PadV2", pads, -1.5), [x], [0])
    yield Case("MirrorPad", operator("MirrorPad", mode="REFLECT"), [x, pads], [0])
    for amounts in [pads, ints([0, 2], [3, 3]), ints([0, 0], [0, 1])]:
        yield Case("MirrorPad", operator("MirrorPad", amounts, mode="SYMMETRIC"), [x], [1])


def lookups(rng: Random) -> Iterator[Case]:
    x = counting(2, 3, 2, 2)
    yield Case("Gather", operator("Gather"), [x, ints(1, 0, 1)])
    variations = [
        (1, 2, (2, 4)),
        (0, -1, ()),
        (1, 1, (2, 2)),
        (0, 1, (2, 2)),
        (2, 3, (2, 3)),
        (-1, 3, (2, 3, 4)),
    ]
    for batch_dims, axis, shape in variations:
        indices = np.asarray(rng.integers(0, x.shape[axis], shape), np.int32)
        yield Case("GatherV2", operator("GatherV2", axis, batch_dims=batch_dims), [x, indices], [0])
    yield Case("GatherNd", operator("GatherNd"), [x, ints([1, 2], [0, 1])], [0])
    indices = ints([0, -1, 2], [3, 1, -3])
    for axis, (on, off) in itertools.product([-1, 1, 0], [(2.5, -1.0), (1, 0), (True, False)]):
        yield Case("OneHot", operator("OneHot", 3, on, off, axis=axis), [indices], [0])
    yield Case("Where", operator("Where"), [floats(rng, 3, 4) > 0])
    for below, above in [(-1, 0), (1, 2), (0, -1), (-1, -1)]:
        yield Case("MatrixBandPart", operator("MatrixBandPart", below, above), [counting(1, 3, 4) + 1], [0])
