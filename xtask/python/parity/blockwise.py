"""Weights of a few bits, with a scale for each block."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from common import Array
from parity import MICROSOFT, Case, Operand, Rng, Weight, noise, single
from parity.quantized import levels, scale


def product_case(
    rng: Rng, name: str, rows: tuple[int, ...], depth: int, bits: int, block: int, *forms: str, **rest: Any
) -> Case:
    columns, blocks = 53, -(-depth // block)
    real = np.float16 if "half" in forms else np.float32
    packed = levels(rng, "uint8", columns, blocks, block * bits // 8)
    scales = scale(rng, 0.1 / 2**bits, columns, blocks).value.astype(real)
    zero_points: Operand = None
    if "packed" in forms:
        zero_points = Weight(levels(rng, "uint8", columns, -(-blocks * bits // 8)))
    if "float" in forms:
        zero_points = Weight(rng.uniform(0, 2**bits, (columns, blocks)).astype(real))
    groups = rng.permutation(depth) if "scattered" in forms else np.arange(depth)
    operands = [
        noise(rng, *rows, depth).astype(real),
        packed if "fed" in forms else Weight(packed),
        Weight(scales),
        zero_points,
        Weight((groups // block).astype(np.int32)) if {"scattered", "ordered"} & {*forms} else None,
        Weight(noise(rng, columns).astype(real)) if "bias" in forms else None,
    ]
    sizes: dict[str, Any] = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return single("MatMulNBits", "_".join([name, *forms]), operands, domain=MICROSOFT, **sizes, **rest)


def products(rng: Rng) -> Iterator[Case]:
    for bits, (rows, depth, block) in product(
        [2, 4, 8], [((1,), 160, 32), ((2, 9), 100, 16), ((3,), 300, 128)]
    ):
        for forms in [(), ("packed", "bias")]:
            yield product_case(rng, f"{bits}_{depth}", rows, depth, bits, block, *forms)
    # ONNX Runtime ignores packed zero points when `g_idx` is given, so that pair has no case here.
    for form in ["float", "scattered", "ordered", "fed"]:
        yield product_case(rng, "4", (7,), 96, 4, 32, form, "bias")
    yield product_case(rng, "4", (7,), 96, 4, 32, "half", "packed", "bias", rtol=2e-3, atol=2e-3)
    # At level 4, an engine may round the left factor to bytes.
    for height, (depth, block), form in product([1, 22], [(96, 32), (300, 128)], ["packed", "bias"]):
        name, bound = f"level_4_{height}_{depth}", 1.5e-3 * depth**0.5
        yield product_case(rng, name, (height,), depth, 4, block, form, accuracy_level=4, atol=bound)


def typed(values: Array, element: int) -> Weight:
    return Weight(values.astype(helper.tensor_dtype_to_np_dtype(element)))


def gathers(rng: Rng) -> Iterator[Case]:
    indices = np.array([[0, 5, -1], [2, 2, -6]])

    def case(name: str, data: Weight, rest: list[Operand], **attributes: Any) -> Case:
        operands = [data, indices, *rest]
        return single("GatherBlockQuantized", name, operands, domain=MICROSOFT, block_size=16, **attributes)

    for bits, shifted in product([2, 4, 8], [False, True]):
        zero_points = Weight(levels(rng, "uint8", 6, -(-3 * bits // 8))) if shifted else None
        data = Weight(levels(rng, "uint8", 6, 48 * bits // 8))
        yield case(f"bytes_{bits}_{shifted}", data, [scale(rng, 0.1, 6, 3), zero_points], bits=bits)
    for (element, least), gathered, quantized in product(
        [(TensorProto.INT4, -8), (TensorProto.UINT4, 0)], [0, 1, 2], [1, 2]
    ):
        shape = [7, 19, 35]
        blocks = [-(-length // 16) if axis == quantized else length for axis, length in enumerate(shape)]
        data, zeros = (typed(least + rng.integers(0, 16, size), element) for size in [shape, blocks])
        rest: list[Operand] = [scale(rng, 0.1, *blocks), zeros if gathered != 1 else None]
        yield case(
            f"{element}_{gathered}_{quantized}", data, rest, gather_axis=gathered, quantize_axis=quantized
        )
    for each in [(6, 3), (1, 3)]:
        data = typed(noise(rng, 6, 40), TensorProto.FLOAT8E4M3FN)
        yield case(f"float8_{each[0]}", data, [scale(rng, 0.1, *each)])


def cases(rng: Rng) -> Iterator[Case]:
    yield from products(rng)
    yield from gathers(rng)
