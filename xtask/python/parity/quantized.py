"""Quantized operators. Integer sums are exact; requantized ones may fall on the other side of a tie."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from common import Array
from parity import MICROSOFT, Case, Operand, Rng, Weight, noise, single

BYTES = ["uint8", "int8"]
WINDOWS: dict[str, tuple[tuple[int, ...], tuple[int, ...], dict[str, Any]]] = {
    "deep": ((2, 70, 23, 25), (9, 70, 3, 3), {"pads": [1, 0, 2, 1]}),
    "grouped": ((1, 6, 11, 12), (4, 3, 2, 3), {"group": 2, "strides": [2, 1], "dilations": [2, 2]}),
    "depthwise": ((1, 5, 9, 9), (5, 1, 3, 3), {"group": 5, "strides": [2, 2], "auto_pad": "SAME_LOWER"}),
    "line": ((2, 3, 40), (4, 3, 5), {"pads": [2, 2]}),
    "volume": ((1, 2, 5, 6, 7), (3, 2, 2, 3, 2), {"auto_pad": "SAME_UPPER"}),
}


def levels(rng: Rng, dtype: str, *shape: int) -> Array:
    limits = np.iinfo(dtype)
    return np.asarray(rng.integers(limits.min, limits.max + 1, shape)).astype(dtype)


def weights(rng: Rng, dtype: str, *shape: int) -> Array:
    """Signed ones have seven bits: without VNNI, ONNX Runtime's sums of larger ones saturate."""
    values = levels(rng, dtype, *shape)
    return values // 2 if dtype == "int8" else values


def scale(rng: Rng, size: float, *shape: int) -> Weight:
    return Weight(np.asarray(size * rng.uniform(0.5, 1.5, shape), np.float32))


def parameters(rng: Rng, dtype: str, size: float, *shape: int) -> list[Operand]:
    """A scale, and a zero point near the middle of the range."""
    middle = 0 if dtype.startswith("int") else np.iinfo(dtype).max // 2
    return [scale(rng, size, *shape), Weight(np.asarray(middle + rng.integers(-9, 9, shape)).astype(dtype))]


def conversions(rng: Rng) -> Iterator[Case]:
    shape = (5, 70, 130)
    layouts: dict[str, tuple[tuple[int, ...], dict[str, Any]]] = {
        "tensor": ((), {}),
        "middle": ((70,), {"axis": 1}),
        "last": ((130,), {"axis": -1}),
        "middle_blocks": ((5, 5, 130), {"axis": 1, "block_size": 16}),
        "last_blocks": ((5, 70, 5), {"axis": 2, "block_size": 32}),
    }
    for (layout, (each, attributes)), dtype in product(layouts.items(), [*BYTES, "int16"]):
        for domain in ["", MICROSOFT][: 1 if "block_size" in attributes else 2]:
            name, given = f"{layout}_{dtype}", parameters(rng, dtype, 0.01, *each)
            yield single("QuantizeLinear", name, [noise(rng, *shape), *given], domain=domain, **attributes)
            yield single(
                "DequantizeLinear", name, [levels(rng, dtype, *shape), *given], domain=domain, **attributes
            )
    for offset in [-9, 0, 9]:
        yield single("DynamicQuantizeLinear", f"{offset}", [noise(rng, *shape) + offset], outputs=3)


def products(rng: Rng) -> Iterator[Case]:
    for dtype, columns, stored in product(BYTES, [(), (21,)], [False, True]):
        name = f"{dtype}_{len(columns)}_{stored}"
        a, values = levels(rng, "uint8", 2, 7, 600), weights(rng, dtype, 600, 21)
        b = Weight(values) if stored else values
        (a_scale, a_zero), (b_scale, b_zero) = (
            parameters(rng, "uint8", 0.01),
            parameters(rng, dtype, 0.01, *columns),
        )
        result, bias = parameters(rng, "uint8", 0.3), Weight(noise(rng, 21))
        yield single("MatMulInteger", name, [a, b, a_zero, b_zero])
        yield single("QLinearMatMul", name, [a, a_scale, a_zero, b, b_scale, b_zero, *result], atol=1)
        forms: dict[str, list[Operand]] = {"full": [b_zero, bias], "bare": [None, None]}
        for form, rest in forms.items():
            operands = [a, b, a_scale, b_scale, a_zero if form == "full" else None, *rest]
            yield single("MatMulIntegerToFloat", f"{name}_{form}", operands, domain=MICROSOFT)
            operands = [noise(rng, 2, 7, 600), b, b_scale, *rest]
            yield single("DynamicQuantizeMatMul", f"{name}_{form}", operands, domain=MICROSOFT)
    for left, right in [((2, 1, 5, 300), (3, 300, 4)), ((300,), (2, 300, 4)), ((2, 5, 300), (300,))]:
        yield single(
            "MatMulInteger", f"{left}_{right}", [levels(rng, "uint8", *left), levels(rng, "uint8", *right)]
        )


def gemms(rng: Rng) -> Iterator[Case]:
    for dtype, trans_a, trans_b, quantized in product(BYTES, [0, 1], [0, 1], [False, True]):
        a, b = levels(rng, dtype, 5, 40), weights(rng, dtype, 40, 9)
        bias = Weight(levels(rng, "int16", 9).astype(np.int32)) if trans_a == trans_b else None
        operands = [
            a.T.copy() if trans_a else a,
            *parameters(rng, dtype, 0.01),
            Weight(b.T.copy() if trans_b else b),
        ]
        operands += [*parameters(rng, dtype, 0.01, *[9][:trans_b]), bias]
        operands += parameters(rng, dtype, 0.1) if quantized else []
        name, atol = f"{dtype}_{trans_a}_{trans_b}_{quantized}", 1 if quantized else Case.atol
        yield single(
            "QGemm", name, operands, domain=MICROSOFT, atol=atol, alpha=0.7, transA=trans_a, transB=trans_b
        )


def convolutions(rng: Rng) -> Iterator[Case]:
    for name, (image, filters, attributes) in WINDOWS.items():
        x, w = levels(rng, "uint8", *image), Weight(levels(rng, "uint8", *filters))
        of_x, of_w = parameters(rng, "uint8", 0.01), parameters(rng, "uint8", 0.01)
        yield single("ConvInteger", name, [x, w, of_x[1], of_w[1]], **attributes)
        bias = Weight(levels(rng, "int16", filters[0]).astype(np.int32))
        result, by_filter = parameters(rng, "uint8", 0.2), scale(rng, 0.01, filters[0])
        yield single("QLinearConv", name, [x, *of_x, w, *of_w, *result], atol=1, **attributes)
        operands = [x, *of_x, w, by_filter, of_w[1], *result, bias]
        yield single("QLinearConv", f"{name}_bias", operands, atol=1, **attributes)


def quantized_forms(rng: Rng) -> Iterator[Case]:
    for dtype in BYTES:

        def tensor(*shape: int, dtype: str = dtype) -> list[Operand]:
            return [levels(rng, dtype, *shape), *parameters(rng, dtype, 0.02)]

        def case(
            operator: str, variant: str, operands: list[Operand], dtype: str = dtype, **rest: Any
        ) -> Case:
            return single(
                f"QLinear{operator}", f"{dtype}_{variant}", operands, domain=MICROSOFT, atol=1, **rest
            )

        result = parameters(rng, dtype, 0.03)
        for operator, operands, attributes in [
            ("Add", [*tensor(2, 3, 40), *tensor(3, 1), *result], {}),
            ("Mul", [*tensor(40), *tensor(2, 3, 40), *result], {}),
            ("Sigmoid", [*tensor(300), *parameters(rng, dtype, 0.008)], {}),
            ("LeakyRelu", [*tensor(300), *result], {"alpha": 0.2}),
        ]:
            yield case(operator, "plain", operands, dtype, **attributes)
            # ONNX Runtime needs the zero points of two operands, whatever its schemas say.
            if len(operands) == 5:
                bare = [*operands[:2], None, operands[3], None]
                yield case(operator, "no_zero_points", bare, dtype, **attributes)
        yield case("Concat", "three", [*result, *tensor(2, 3), *tensor(2, 5), *tensor(2, 1)], axis=-1)
        for last in [0, 1]:
            image = [*tensor(2, 6, 7, 8), *parameters(rng, dtype, 0.01)]
            yield case("GlobalAveragePool", f"{last}", image, channels_last=last)
            for ceil, include in [(0, 0), (0, 1), (1, 0)]:
                window: dict[str, Any] = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 0]}
                window |= {"channels_last": last, "ceil_mode": ceil, "count_include_pad": include}
                yield case("AveragePool", f"{last}_{ceil}_{include}", image, **window)
            yield case(
                "AveragePool",
                f"{last}_same",
                image,
                kernel_shape=[2, 3],
                auto_pad="SAME_UPPER",
                channels_last=last,
            )


def cases(rng: Rng) -> Iterator[Case]:
    for family in [conversions, products, gemms, convolutions, quantized_forms]:
        yield from family(rng)
