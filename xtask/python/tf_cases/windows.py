"""Convolutions, poolings and resizing: in both layouts, at fixed and at unknown sizes."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import (
    Builder,
    Case,
    Random,
    channels_first,
    counting,
    floats,
    ints,
    operator,
    raw,
    tf,
    through_channels_last,
)

SAMPLES = 24


@dataclass
class Window:
    """A random window and an image that it fits."""

    sizes: list[int]
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    padding: str
    pads: list[list[int]]

    @staticmethod
    def draw(rng: Random, name: str, sample: int) -> "Window":
        axes, is_pool = 3 if "3D" in name else 2, "Pool" in name
        kernel, strides, dilations = (rng.integers(1, 4, axes).tolist() for _ in range(3))
        # TensorFlow's kernels for the CPU take no more than this.
        if is_pool or axes == 3 or "Backprop" in name or sample % 5 < 3:
            dilations = [1] * axes
        elif sample % 5 == 3:
            strides = [1] * axes
        if axes == 3:
            # With a stride beyond the kernel, these kernels depart from TensorFlow's own definition of SAME.
            strides = np.minimum(strides, kernel).tolist()
        if "Depthwise" in name:
            strides, dilations = [strides[0]] * axes, [1] * axes
        can_list = axes == 2 and name not in ["AvgPool", "MaxPoolV2"]
        padding = ["SAME", "EXPLICIT" if can_list else "SAME", "VALID"][sample // 2 % 3]
        extents = [(taps - 1) * dilation + 1 for taps, dilation in zip(kernel, dilations, strict=True)]
        sizes = [int(rng.integers(1 if padding == "SAME" else extent, extent + 4)) for extent in extents]
        pads = [rng.integers(0, taps, 2).tolist() for taps in kernel]
        return Window(sizes, kernel, strides, dilations, padding, pads)

    def attributes(self, name: str, is_first: bool) -> dict[str, Any]:
        layout = ("NCHW" if is_first else "NHWC").replace("H", "DH" if len(self.sizes) == 3 else "H")
        found = {"strides": spread(self.strides, is_first), "padding": self.padding, "data_format": layout}
        if "Pool" in name:
            found["ksize"] = spread(self.kernel, is_first)
        else:
            found["dilations"] = spread(self.dilations, is_first)
        if self.padding == "EXPLICIT":
            found["explicit_paddings"] = [
                pad for pair in spread(self.pads, is_first, [0, 0], [0, 0]) for pad in pair
            ]
        return found


def spread(spatial: list[Any], is_first: bool, batch: Any = 1, channels: Any = 1) -> list[Any]:
    return [batch, channels, *spatial] if is_first else [batch, *spatial, channels]


def cases(rng: Random) -> Iterator[Case]:
    for sample in range(SAMPLES):
        for name in [
            "Conv2D",
            "Conv3D",
            "DepthwiseConv2dNative",
            "MaxPool",
            "MaxPoolV2",
            "MaxPool3D",
            "AvgPool",
            "AvgPool3D",
        ]:
            yield sliding(rng, name, sample)
        for name in ["Conv2DBackpropInput", "Conv3DBackpropInputV2"]:
            yield from transposed(rng, name, sample)
    yield from special_convolutions(rng)
    yield from resizing(rng)
    yield from blocks(rng)


def in_layout(name: str, build: Any, inputs: list[Any], sample: int) -> Case:
    """Samples alternate between the layouts, and every six between unknown and fixed sizes."""
    is_first, spatial = sample % 2 == 1, range(inputs[0].ndim - 2)
    open_axes = [0, *(axis + 1 + is_first for axis in spatial)] if sample // 6 % 2 == 0 else []
    if not is_first:
        return Case(name, build(False), inputs, open_axes)
    inputs = [channels_first(inputs[0]), *inputs[1:]]
    return Case(name, build(True), inputs, open_axes, through_channels_last(build(False)))


def sliding(rng: Random, name: str, sample: int) -> Case:
    window = Window.draw(rng, name, sample)
    weights = floats(rng, *window.kernel, 2, 2)

    def build(is_first: bool) -> Builder:
        attributes = window.attributes(name, is_first)
        if name == "MaxPoolV2":
            return operator(name, attributes.pop("ksize"), attributes.pop("strides"), **attributes)
        return operator(name, *([] if "Pool" in name else [weights]), **attributes)

    return in_layout(name, build, [floats(rng, 1, *window.sizes, 2)], sample)


def transposed(rng: Random, name: str, sample: int) -> Iterator[Case]:
    window = Window.draw(rng, name, sample)
    weights = floats(rng, *window.kernel, 2, 3)
    forward = getattr(raw, name[:6])(
        input=tf.zeros([1, *window.sizes, 2]), filter=weights, **window.attributes(name, False)
    )
    x = floats(rng, *forward.shape)

    def build(is_first: bool) -> Builder:
        def apply(x: Any, given: Any = window.sizes) -> Any:
            sizes = tf.stack(spread(tf.unstack(given, len(window.sizes)), is_first, tf.shape(x)[0], 2))
            return operator(name, **window.attributes(name, is_first))(sizes, weights, x)

        return apply

    yield in_layout(name, build, [x], sample)
    yield in_layout(f"{name}/computed-sizes", build, [x, ints(*window.sizes)], sample)


def special_convolutions(rng: Random) -> Iterator[Case]:
    x, weights, ones = floats(rng, 1, 3, 3, 4), floats(rng, 2, 2, 2, 6), [1, 1, 1, 1]
    yield Case("Conv2D/groups", operator("Conv2D", weights, strides=ones, padding="SAME"), [x], [0, 1, 2])
    yield Case(
        "Conv2D/computed-filter", operator("Conv2D", strides=ones, padding="SAME"), [x[..., :2], weights]
    )
    x, weights, gain = floats(rng, 2, 5, 4, 2), floats(rng, 3, 3, 2, 2), floats(rng, 2)
    dilated = operator("DepthwiseConv2dNative", weights, strides=ones, padding="SAME", dilations=[1, 2, 2, 1])
    # On a CPU the operator ignores its dilations, where this function goes by way of the batch.
    by_batch: Builder = lambda x: tf.nn.depthwise_conv2d(x, weights, ones, "SAME", dilations=[2, 2])  # noqa: E731
    yield Case("DepthwiseConv2dNative/dilated", dilated, [x], [1, 2], by_batch)
    yield Case("atrous", by_batch, [x], [0, 1, 2])

    def doubled(x: Any) -> Any:
        return tf.nn.conv2d_transpose(x, weights, tf.shape(x) * [1, 2, 2, 1], 2, "SAME")

    yield Case("Conv2DBackpropInput/doubled", doubled, [x[:, :2, :2]], [0, 1, 2])

    # A dilated filter is one with zeros between its taps.
    spaced, small = np.zeros((5, 5, 2, 2), np.float32), x[:1, :3, :2]
    spaced[::2, ::2] = weights
    gradient = functools.partial(
        raw.Conv2DBackpropInput, input_sizes=[5, 4], strides=[1, 2, 2, 1], padding="SAME"
    )
    yield Case(
        "Conv2DBackpropInput/dilated",
        lambda x: gradient(filter=weights, out_backprop=x, dilations=[1, 2, 2, 1]),
        [small],
        reference=lambda x: gradient(filter=spaced, out_backprop=x),
    )

    def by_groups(x: Any) -> Any:
        halves = [gradient(filter=weights[..., [k]], out_backprop=x[..., k : k + 1]) for k in range(2)]
        return tf.concat(halves, -1)

    yield Case(
        "Conv2DBackpropInput/groups",
        lambda x: gradient(input_sizes=[1, 5, 4, 4], filter=weights, out_backprop=x),
        [small],
        reference=by_groups,
    )

    def block(x: Any) -> Any:
        y = tf.nn.conv2d(tf.pad(x, [[0, 0], [0, 1], [2, 0], [0, 0]]), weights, 2, "VALID")
        y = raw.FusedBatchNormV3(
            x=tf.nn.bias_add(y, gain),
            scale=gain,
            offset=gain,
            mean=-gain,
            variance=gain**2,
            is_training=False,
        )[0]
        return tf.nn.conv2d(tf.nn.relu6(y), weights, 1, "SAME") + y

    yield Case("residual-block", block, [x], [0, 1, 2])


def resizing(rng: Random) -> Iterator[Case]:
    conventions = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    for _, attributes in itertools.product(range(SAMPLES // 2), conventions):
        x, size = floats(rng, 1, *rng.integers(1, 8, 2), 1), ints(*rng.integers(1, 10, 2))
        yield Case("ResizeBilinear", operator("ResizeBilinear", size, **attributes), [x], [0])
        yield Case("ResizeNearestNeighbor", operator("ResizeNearestNeighbor", **attributes), [x, size], [0])
    for attributes in conventions:
        # TensorFlow takes the cubic's weights from a table, which is exact only for such ratios.
        size = ints(5, 2) if "align_corners" in attributes else ints(6, 10)
        yield Case("ResizeBicubic", operator("ResizeBicubic", size, **attributes), [floats(rng, 1, 3, 5, 1)])
    yield Case(
        "ResizeBilinear/bytes",
        operator("ResizeBilinear", ints(3, 3)),
        [counting(1, 2, 2, 3).astype(np.uint8)],
    )


def blocks(rng: Random) -> Iterator[Case]:
    for name, x in [("DepthToSpace", counting(1, 1, 2, 8)), ("SpaceToDepth", counting(1, 2, 4, 2))]:
        for sample in range(2):
            yield in_layout(
                name,
                lambda is_first, name=name: operator(
                    name, block_size=2, data_format="NCHW" if is_first else "NHWC"
                ),
                [x],
                sample,
            )
    for sample in range(SAMPLES // 2):
        block = ints(*rng.integers(1, 4, sample % 3 + 1))
        counts, rest = rng.integers(1, 3, len(block)), [[2], [], [1, 2]][sample // 2 % 3]
        margins = np.array([rng.integers(0, (length + 1) // 2, 2) for length in block * counts], np.int32)
        for name, x in [
            ("SpaceToBatchND", counting(2, *(block * counts - margins.sum(1)), *rest)),
            ("BatchToSpaceND", counting(2 * int(block.prod()), *counts, *rest)),
        ]:
            if sample % 2:
                yield Case(name, operator(name, block, margins), [x], range(sample % 4))
            else:
                yield Case(
                    name,
                    lambda x, margins, name=name, block=block: operator(name)(x, block, margins),
                    [x, margins],
                )
