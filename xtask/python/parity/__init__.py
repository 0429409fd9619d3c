"""Models of one operator, on which we must agree with ONNX Runtime.

Each module of this package is one family, and has a function `cases(rng)` that yields `Case`s.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from common import Array, Arrays

Rng = np.random.Generator
MICROSOFT = "com.microsoft"
ML = "ai.onnx.ml"


@dataclass(frozen=True)
class Weight:
    """An operand that is stored in the model, and not fed to it."""

    value: Array


Operand = Array | Weight | None


@dataclass(frozen=True)
class Case:
    """An output may differ by `atol + rtol * |expected|`, and an integer by `atol` alone."""

    name: str
    model: onnx.ModelProto
    inputs: Arrays
    rtol: float = 1e-4
    atol: float = 1e-5
    refusal: str | None = None
    """For what we do not support: words that our error must contain."""


def noise(rng: Rng, *shape: int, scale: float = 1.0) -> Array:
    return (scale * rng.standard_normal(shape)).astype(np.float32)


def model_of(
    nodes: Sequence[onnx.NodeProto],
    inputs: Arrays,
    outputs: Iterable[str],
    weights: Mapping[str, Array] | None = None,
    opset: int = 22,
) -> onnx.ModelProto:
    """The outputs' types are left for the engines to infer."""
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in inputs.items()
    ]
    stored = [numpy_helper.from_array(value, name) for name, value in (weights or {}).items()]
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    domains = {node.domain for node in nodes}
    opsets = [helper.make_opsetid("", opset)]
    opsets += [helper.make_opsetid(domain, 3 if domain == ML else 1) for domain in sorted(domains - {""})]
    graph = helper.make_graph(nodes, "parity", declared, results, stored)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def single(
    operator: str,
    variant: str,
    operands: Sequence[Operand],
    *,
    domain: str = "",
    outputs: int | Sequence[bool] = 1,
    opset: int = 22,
    rtol: float = Case.rtol,
    atol: float = Case.atol,
    refusal: str | None = None,
    **attributes: Any,
) -> Case:
    """One node. `outputs` is their number, or whether each is there."""
    names = ["" if operand is None else f"x{k}" for k, operand in enumerate(operands)]
    given = {name: operand for name, operand in zip(names, operands, strict=True) if operand is not None}
    inputs = {name: operand for name, operand in given.items() if not isinstance(operand, Weight)}
    weights = {name: operand.value for name, operand in given.items() if isinstance(operand, Weight)}
    wanted = [True] * outputs if isinstance(outputs, int) else outputs
    results = [f"y{k}" if there else "" for k, there in enumerate(wanted)]
    node = helper.make_node(operator, names, results, domain=domain, **attributes)
    model = model_of([node], inputs, filter(None, results), weights, opset)
    name = f"{domain}.{operator}/{variant}".removeprefix(".")
    return Case(name, model, inputs, rtol, atol, refusal)
