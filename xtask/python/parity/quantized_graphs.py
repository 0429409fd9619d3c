"""Operators between DequantizeLinear and QuantizeLinear, which run on bytes or on packed weights."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from common import Array, Arrays
from parity import Case, Operand, Rng, Weight, model_of, noise
from parity.blockwise import typed
from parity.quantized import BYTES, WINDOWS, levels, parameters, scale


class Graph:
    """Nodes whose operands are earlier results, inputs or weights."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.inputs: Arrays = {}
        self.weights: dict[str, Array] = {}

    def name(self, operand: Operand | str) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        name = f"x{len(self.inputs) + len(self.weights)}"
        if isinstance(operand, Weight):
            self.weights[name] = operand.value
        else:
            self.inputs[name] = operand
        return name

    def add(self, operator: str, *operands: Operand | str, **attributes: Any) -> str:
        names, result = [self.name(operand) for operand in operands], f"y{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def real(self, rng: Rng, dtype: str, *shape: int) -> str:
        return self.add("DequantizeLinear", levels(rng, dtype, *shape), *parameters(rng, dtype, 0.01))

    def filters(self, rng: Rng, dtype: str, axis: int, *shape: int) -> str:
        values, given = Weight(levels(rng, dtype, *shape)), parameters(rng, dtype, 0.002, shape[axis])
        return self.add("DequantizeLinear", values, *given, axis=axis)

    def case(self, name: str, atol: float = 1e-4) -> Case:
        return Case(
            name,
            model_of(self.nodes, self.inputs, self.nodes[-1].output, self.weights),
            self.inputs,
            atol=atol,
        )

    def quantized(self, rng: Rng, name: str, dtype: str, size: float) -> Case:
        self.add("QuantizeLinear", self.nodes[-1].output[0], *parameters(rng, dtype, size))
        return self.case(name, atol=1)


def integer(rng: Rng) -> Iterator[Case]:
    pools: dict[str, dict[str, Any]] = {
        "MaxPool": {"dilations": [1, 2]},
        "AveragePool": {"count_include_pad": 1},
    }
    wide = {"wide_groups": ((1, 10, 7, 7), (36, 5, 3, 3), {"group": 2, "pads": [1, 1, 1, 1]})}
    for (name, (image, filters, attributes)), dtype in product((WINDOWS | wide).items(), BYTES):
        graph = Graph()
        x, bias = graph.real(rng, dtype, *image), Weight(noise(rng, filters[0]))
        graph.add("Relu", graph.add("Conv", x, graph.filters(rng, dtype, 0, *filters), bias, **attributes))
        yield graph.case(f"conv_{name}_{dtype}_real")
        yield graph.quantized(rng, f"conv_{name}_{dtype}", dtype, 0.02)
    for left, right in product(BYTES, BYTES):
        graph = Graph()
        graph.add("MatMul", graph.real(rng, left, 3, 9, 70), graph.filters(rng, right, 1, 70, 37))
        yield graph.quantized(rng, f"product_{left}_{right}", right, 0.03)
        graph = Graph()
        graph.add("Relu", graph.add("Add", graph.real(rng, left, 9, 333), graph.real(rng, right, 9, 333)))
        yield graph.quantized(rng, f"add_{left}_{right}", right, 0.02)
        for operator, extra in pools.items():
            graph = Graph()
            window: dict[str, Any] = {
                "kernel_shape": [3, 2],
                "strides": [2, 1],
                "pads": [1, 0, 1, 1],
                "ceil_mode": 1,
            }
            graph.add(operator, graph.real(rng, left, 2, 21, 8, 9), **window, **extra)
            yield graph.quantized(rng, f"{operator}_{left}_{right}", right, 0.01)


def weight_only(rng: Rng) -> Iterator[Case]:
    kinds = [(TensorProto.INT4, -8, 16), (TensorProto.UINT4, 0, 16), (TensorProto.INT8, -128, 256)]
    for (element, least, count), block, columns in product(kinds, [0, 48], [0, 1]):
        shape, each = [37, 100], [37, 3] if block else [37]
        shape, each = (shape, each) if columns == 0 else (shape[::-1], each[::-1])
        values, zeros = (typed(least + rng.integers(0, count, size), element) for size in [shape, each])
        given: list[Operand] = [values, scale(rng, 1 / count, *each), zeros]
        axis, name = 1 - columns if block else columns, f"{element}_{block}_{columns}"
        graph = Graph()
        matrix = graph.add("DequantizeLinear", *given, axis=axis, block_size=block)
        graph.add(
            "Gemm", noise(rng, 1 + 8 * columns, 100), matrix, Weight(noise(rng, 37)), transB=1 - columns
        )
        yield graph.case(f"weights_{name}")
        graph = Graph()
        table = graph.add("DequantizeLinear", *given, axis=axis, block_size=block)
        graph.add("Gather", table, np.array([[3, -1], [0, 36]]))
        yield graph.case(f"table_{name}")


def cases(rng: Rng) -> Iterator[Case]:
    yield from integer(rng)
    yield from weight_only(rng)
