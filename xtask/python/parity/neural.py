"""Products, convolutions, poolings and normalizations with random attributes, and in older versions."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from parity import MICROSOFT, Case, Rng, Weight, noise, single


def window(rng: Rng, axes: int, *, dilated: bool = True) -> dict[str, Any]:
    """ONNX Runtime takes no dilation together with automatic padding, and no pad as large as the kernel."""
    kernel = rng.integers(1, 5, axes)
    attributes: dict[str, Any] = {"kernel_shape": kernel.tolist()}
    if rng.random() < 0.3:
        mode = str(rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
        return attributes | {"auto_pad": mode, "strides": rng.integers(1, kernel + 1).tolist()}
    attributes["strides"] = rng.integers(1, 4, axes).tolist()
    attributes["pads"] = rng.integers(0, np.tile(kernel, 2)).tolist()
    return attributes | ({"dilations": rng.integers(1, 3, axes).tolist()} if dilated else {})


def convolutions(rng: Rng) -> Iterator[Case]:
    for operator, k in product(["Conv", "ConvTranspose"], range(40)):
        axes, group = 1 + k % 3, int(rng.choice([1, 1, 2, 19]))
        inputs, outputs = (1, 1) if group == 19 else rng.integers(1, 20, 2).tolist()
        attributes = window(rng, axes)
        x = noise(rng, 1 + k % 2, group * inputs, *rng.integers(7, 12, axes))
        channels = (group * outputs, inputs) if operator == "Conv" else (group * inputs, outputs)
        w, b = noise(rng, *channels, *attributes["kernel_shape"], scale=0.1), noise(rng, group * outputs)
        if operator == "ConvTranspose" and "pads" in attributes:
            attributes["output_padding"] = rng.integers(0, attributes["strides"]).tolist()
        operands = [x, Weight(w) if k % 5 else w, [Weight(b), None, b, Weight(b)][k % 4]]
        yield single(operator, str(k), operands, group=group, **attributes)
    x, weights, bias = noise(rng, 2, 3, 5, 6), Weight(noise(rng, 3, 3, 3, 3)), Weight(noise(rng, 3))
    for mode in ["NOTSET", "SAME_UPPER", "SAME_LOWER"]:
        yield single(
            "ConvTranspose", mode, [x, weights], strides=[2, 2], output_shape=[10, 10], auto_pad=mode
        )
    for name, parameters in [
        *((name, []) for name in ["Relu", "Tanh", "Sigmoid"]),
        ("LeakyRelu", [0.3]),
        ("HardSigmoid", [0.3, 0.4]),
        ("Clip", [-1.0, 2.0]),
    ]:
        attributes = {"activation": name} | ({"activation_params": parameters} if parameters else {})
        for z in [None, noise(rng, 2, 3, 3, 4)]:
            yield single(
                "FusedConv", f"{name}-{z is None}", [x, weights, bias, z], domain=MICROSOFT, **attributes
            )


def poolings(rng: Rng) -> Iterator[Case]:
    for k in range(24):
        axes = 1 + k % 3
        x = noise(rng, 2, 5, *rng.integers(7, 12, axes))
        attributes: dict[str, Any] = window(rng, axes) | {"ceil_mode": k // 3 % 2}
        yield single("MaxPool", str(k), [x], **attributes)
        yield single("MaxPool", f"indices-{k}", [x], outputs=2, storage_order=k % 2, **attributes)
        # On the divisor of a dilated window in ceil mode, ONNX Runtime departs from ONNX's node test.
        disputed = attributes["ceil_mode"] and max(attributes.get("dilations", [1])) > 1
        yield single("AveragePool", str(k), [x], count_include_pad=0 if disputed else k % 2, **attributes)
        if k < 6:
            yield single("LpPool", str(k), [x], p=1 + k // 2, **attributes)
            yield single("MaxPool", f"i8-{k}", [(30 * x).astype(np.int8)], opset=12, **attributes)
            yield single("MaxPool", f"f64-{k}", [x.astype(np.float64)], opset=12, **attributes)
        if k < 3:
            for operator in ["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"]:
                yield single(operator, str(k), [x], opset=17)


def products(rng: Rng) -> Iterator[Case]:
    shapes = [
        ([5], [5]),
        ([5], [2, 5, 3]),
        ([2, 4, 5], [5]),
        ([2, 1, 4, 5], [3, 5, 6]),
        ([4, 5], [1, 1, 5, 6]),
    ]
    for (a, b), dtype in product(shapes, [np.float32, np.float64, np.int64]):
        x, w = (noise(rng, *shape, scale=2).astype(dtype) for shape in (a, b))
        yield single("MatMul", f"{a}x{b}-{x.dtype}", [x, Weight(w)])
    for k, (ta, tb, c) in enumerate(product([0, 1], [0, 1], [[], [6], [4, 1], [4, 6]])):
        x, w = noise(rng, *[4, 5][:: 1 - 2 * ta]), noise(rng, *[5, 6][:: 1 - 2 * tb])
        operands = [x, Weight(w) if k % 3 else w, Weight(np.asarray(noise(rng, *c)))]
        yield single("Gemm", str(k), operands, transA=ta, transB=tb, alpha=0.5, beta=float(k % 3))
    for flags in product([0, 1], repeat=4):
        attributes: dict[str, Any] = dict(
            zip(["transA", "transB", "transBatchA", "transBatchB"], flags, strict=True)
        )
        operands = [noise(rng, 3, 3, 3, 3), noise(rng, 3, 3, 3, 3)]
        yield single("FusedMatMul", str(flags), operands, domain=MICROSOFT, alpha=0.25, **attributes)


def normalizations(rng: Rng) -> Iterator[Case]:
    x = noise(rng, 2, 6, 3, 5)
    for operator, opset, axis in product(["Softmax", "LogSoftmax"], [11, 13], [0, 2, -1]):
        yield single(operator, f"{opset}-{axis}", [x], opset=opset, axis=axis)
    for p, axis in product([1, 2], [1, -1]):
        yield single("LpNormalization", f"{p}-{axis}", [x], opset=17, p=p, axis=axis)
    for beta in [0.75, 0.5]:
        yield single("LRN", str(beta), [x], size=3, alpha=0.5, beta=beta)
    yield single("MeanVarianceNormalization", "axes", [x], axes=[1, 3])
    for shape in [[3, 5], [5], [2, 1, 1, 5]]:
        operands = [x, noise(rng, *shape), noise(rng, *shape)]
        yield single("LayerNormalization", str(shape), operands, outputs=3, axis=2)
    for opset, count in [(18, 3), (21, 6)]:
        operands = [x, noise(rng, count), noise(rng, count)]
        yield single("GroupNormalization", str(opset), operands, opset=opset, num_groups=3)
    for spatial, shape in [(1, [6]), (0, [6, 3, 5])]:
        parameters = [Weight(np.abs(noise(rng, *shape)) + 0.1) for _ in range(4)]
        yield single("BatchNormalization", f"spatial-{spatial}", [x, *parameters], opset=7, spatial=spatial)


def cases(rng: Rng) -> Iterator[Case]:
    for family in [convolutions, poolings, products, normalizations]:
        yield from family(rng)
