"""Elementwise operators and reductions, on shapes large enough for every blocked and threaded path."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from common import Array
from parity import MICROSOFT, Case, Rng, Weight, noise, single

BROADCASTS = [
    ((70, 1, 3), (1, 500, 3)),
    ((3, 1, 2100), (5, 1)),
    ((), (40000,)),
    ((4, 1, 9, 1), (1, 7, 1, 300)),
]
REDUCED = [
    ((3, 70000), [1]),
    ((900, 70), [0]),
    ((3, 5, 4100), [1]),
    ((6, 50, 1, 7, 20), [0, 2, 3]),
    ((6, 50, 7, 20), [1, 3]),
    ((9000, 3), [-1]),
]


def numbers(rng: Rng, dtype: str, shape: tuple[int, ...]) -> Array:
    """Small values other than zero, with many ties."""
    return np.asarray(rng.integers(1, 40, shape) * rng.choice([-1, 1], shape)).astype(dtype)


def elementwise(rng: Rng) -> Iterator[Case]:
    for k, (left, right) in enumerate(BROADCASTS):
        for operator, dtype in [
            ("Sub", "int64"),
            ("Div", "int32"),
            ("Mod", "int16"),
            ("Max", "float64"),
            ("Greater", "float32"),
            ("BitwiseXor", "uint16"),
        ]:
            yield single(operator, f"{dtype}_{k}", [numbers(rng, dtype, left), numbers(rng, dtype, right)])
        yes, no = noise(rng, *left, 1), noise(rng, *right, 1)
        yield single("Where", f"{k}", [yes > no, yes, no])
        yield single("And", f"{k}", [yes > 0, no > 0])
        yield single("Pow", f"{k}", [np.abs(yes), no])


def reductions(rng: Rng) -> Iterator[Case]:
    for k, (shape, axes) in enumerate(REDUCED):
        for kind in ["Sum", "Mean", "Max", "Min", "L1", "L2", "LogSumExp"]:
            yield single(
                f"Reduce{kind}", f"{k}", [noise(rng, *shape) + 1, Weight(np.array(axes))], keepdims=k % 2
            )
        x, axis = numbers(rng, "int32", shape), axes[0]
        yield single("ReduceSum", f"int32_{k}", [x, Weight(np.array(axes))])
        yield single("CumSum", f"{k}", [x, Weight(np.array(axis))], exclusive=k % 2, reverse=k // 2 % 2)
        for flag, dtype in product([0, 1], ["int32", "float32"]):
            name, values = f"{dtype}_{k}_{flag}", x.astype(dtype)
            yield single(["ArgMax", "ArgMin"][k % 2], name, [values], axis=axis, select_last_index=flag)
            count = Weight(np.array([min(shape[axis], 40) - 1]))
            yield single("TopK", name, [values, count], outputs=2, axis=axis, largest=flag)
    for opset in [11, 13]:
        yield single("Hardmax", f"opset_{opset}", [noise(rng, 3, 4, 5)], opset=opset, axis=1)


def activations(rng: Rng) -> Iterator[Case]:
    x, bias = noise(rng, 2, 5, 37, scale=3), Weight(noise(rng, 37))
    yield single("Gelu", "plain", [x], domain=MICROSOFT)
    yield single("BiasGelu", "plain", [x, bias], domain=MICROSOFT)
    yield single("FastGelu", "plain", [x], domain=MICROSOFT)
    yield single("FastGelu", "bias", [x, bias], domain=MICROSOFT)
    yield single("QuickGelu", "plain", [x], domain=MICROSOFT)
    yield single("QuickGelu", "alpha", [x], domain=MICROSOFT, alpha=0.6)


def cases(rng: Rng) -> Iterator[Case]:
    for family in [elementwise, reductions, activations]:
        yield from family(rng)
