"""Resizing, sampling and detection, across attributes and old opsets."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from common import Array
from parity import Case, Rng, Weight, noise, single

COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
FILTERS: dict[str, dict[str, Any]] = {
    **{mode: {"nearest_mode": mode} for mode in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]},
    "linear": {"mode": "linear"},
    "cubic": {"mode": "cubic"},
    "cubic-inside": {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
    "linear-antialias": {"mode": "linear", "antialias": 1},
    "cubic-antialias": {"mode": "cubic", "antialias": 1, "exclude_outside": 1},
}


def floats(*values: float) -> Array:
    return np.array(values, np.float32)


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def resize(rng: Rng) -> Iterator[Case]:
    x = noise(rng, 2, 3, 10, 14)
    targets: dict[str, list[Array | None]] = {
        "doubled": [floats(1, 1, 2, 2)],
        "scaled": [floats(1, 1, 0.7, 1.6)],
        "sized": [None, ints(2, 3, 23, 5)],
        "one-row": [None, ints(2, 3, 1, 21)],
    }
    for (name, options), mode, (target, given) in product(FILTERS.items(), COORDINATES, targets.items()):
        variant = f"{name}-{mode}-{target}"
        yield single("Resize", variant, [x, None, *given], coordinate_transformation_mode=mode, **options)
    for mode in ["nearest", "linear", "cubic"]:
        crop: dict[str, Any] = {
            "coordinate_transformation_mode": "tf_crop_and_resize",
            "extrapolation_value": 7.0,
        }
        roi = floats(0, 0, -0.21, 0.3, 1, 1, 0.8, 1.13)
        yield single("Resize", f"{mode}-crop", [x, roi, None, ints(2, 3, 7, 9)], mode=mode, **crop)
        for policy in ["not_larger", "not_smaller"]:
            bound: dict[str, Any] = {"axes": [3, 2], "keep_aspect_ratio_policy": policy}
            yield single("Resize", f"{mode}-{policy}", [x, None, None, ints(9, 17)], mode=mode, **bound)
    for mode in ["nearest", "linear"]:
        yield single("Resize", f"{mode}-channels-last", [x, None, floats(1, 3, 0.5, 1)], mode=mode)
        yield single(
            "Resize", f"{mode}-volume", [noise(rng, 1, 2, 4, 5, 6), None, floats(1, 1, 2, 0.6, 3)], mode=mode
        )
        yield single("Resize", f"{mode}-11", [x, floats(), floats(), ints(2, 3, 5, 30)], mode=mode, opset=11)
        for scales in [(2, 2.5), (0.6, 0.3), (0.6, 1.5)]:
            factors, variant = floats(1, 1, *scales), f"{mode}-10-{scales}"
            yield single("Resize", f"{variant}-fed", [x, factors], mode=mode, opset=10)
            yield single("Resize", f"{variant}-stored", [x, Weight(factors)], mode=mode, opset=10)
        yield single("Upsample", f"{mode}-7", [x], mode=mode, scales=[1.0, 1.0, 2.0, 1.5], opset=7)
        yield single("Upsample", f"{mode}-9", [x, floats(1, 1, 3, 2)], mode=mode, opset=9)
    old: dict[str, Any] = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
    yield single("Resize", "tf_half_pixel_for_nn", [x, floats(), floats(1, 1, 0.5, 3)], opset=11, **old)
    for dtype in [np.uint8, np.int32]:
        pixels = rng.integers(0, 255, x.shape).astype(dtype)
        yield single("Resize", f"nearest-{dtype.__name__}", [pixels, None, floats(1, 1, 2, 1.5)])
        # We round, as the standard's evaluator does; ONNX Runtime truncates.
        yield single(
            "Resize", f"linear-{dtype.__name__}", [pixels, None, floats(1, 1, 2, 1.5)], mode="linear", atol=1
        )


def sample(rng: Rng) -> Iterator[Case]:
    plane = [noise(rng, 2, 3, 7, 9), noise(rng, 2, 30, 20, 2, scale=1.5)]
    volume = [noise(rng, 2, 2, 4, 5, 6), noise(rng, 2, 3, 4, 5, 3)]
    modes = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}
    for (mode, old), padding, corners in product(modes.items(), ["zeros", "border", "reflection"], [0, 1]):
        options: dict[str, Any] = {"padding_mode": padding, "align_corners": corners}
        variant = f"{mode}-{padding}-{corners}"
        yield single("GridSample", f"{variant}-16", plane, mode=old, opset=16, **options)
        if mode != "cubic":
            yield single("GridSample", f"{variant}-volume", volume, mode=mode, opset=20, **options)
    for corners, size in product([0, 1], [(2, 3, 4, 5), (2, 1, 3, 4, 5)]):
        theta = noise(rng, 2, len(size) - 2, len(size) - 1)
        yield single("AffineGrid", f"{len(size)}-{corners}", [theta, ints(*size)], align_corners=corners)
    operands = [noise(rng, 2, 4, 40, 19), noise(rng, 6, 2, 3, 2), noise(rng, 2, 24, 21, 18, scale=3)]
    window: dict[str, Any] = {
        "strides": [2, 1],
        "dilations": [1, 2],
        "pads": [1, 0, 2, 1],
        "group": 2,
        "offset_group": 2,
    }
    yield single("DeformConv", "plain", operands, **window)
    yield single("DeformConv", "masked", [*operands, noise(rng, 6), noise(rng, 2, 12, 21, 18)], **window)


def detect(rng: Rng) -> Iterator[Case]:
    x, images = noise(rng, 2, 3, 12, 16), rng.integers(0, 2, 20)
    corners = rng.uniform(-8, 28, (20, 2))
    boxes = np.hstack([corners, corners + rng.uniform(0, 30, (20, 2))]).astype(np.float32)
    bins: dict[str, Any] = {"output_height": 3, "output_width": 4, "spatial_scale": 0.5}
    for mode, ratio, opset in product(["avg", "max"], [0, 1, 3], [10, 16]):
        options = {"mode": mode, "sampling_ratio": ratio, **bins}
        yield single("RoiAlign", f"{mode}-{ratio}-{opset}", [x, boxes, images], opset=opset, **options)
    rois = np.hstack([images[:, None], boxes]).astype(np.float32)
    yield single("MaxRoiPool", "scaled", [x, rois], opset=13, pooled_shape=[3, 4], spatial_scale=0.5)
    many, scores = rng.uniform(0, 10, (2, 300, 4)).astype(np.float32), noise(rng, 2, 3, 300).round(1)
    limits: dict[str, list[Array]] = {
        "none": [],
        "few": [ints(5)],
        "all": [ints(2**63 - 1), floats(0.5)],
        "good": [ints(100), floats(0.3), floats(0.5)],
    }
    for (name, given), centred in product(limits.items(), [0, 1]):
        yield single(
            "NonMaxSuppression",
            f"{name}-{centred}",
            [many, scores, *given],
            center_point_box=centred,
            opset=11,
        )


def cases(rng: Rng) -> Iterator[Case]:
    for family in (resize, sample, detect):
        yield from family(rng)
