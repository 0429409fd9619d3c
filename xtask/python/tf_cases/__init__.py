"""Small TensorFlow graphs. Each module of this package has a function `cases`, which yields them."""

import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from common import Array

# TensorFlow's own kernels are the reference, and give the same results on more processors than oneDNN's.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import tensorflow

tf: Any = tensorflow
raw = tf.raw_ops
Random = np.random.Generator
Builder = Callable[..., Any]


@dataclass
class Case:
    """A graph that `build` makes from placeholders for the inputs, before the next case is asked for.

    Cases of one name are variations of which the fixtures keep the first few.
    """

    name: str
    build: Builder
    inputs: Sequence[Array]
    # The axes of the inputs whose lengths the graph leaves unknown.
    open_axes: Sequence[int] = ()
    # Another graph for the same results, if TensorFlow cannot run this one on a CPU.
    reference: Builder | None = None
    # Whether TensorFlow may find the case invalid, which drops it.
    is_random: bool = False
    # Changes the `GraphDef` once it is built.
    edit: Callable[[Any], None] = lambda graph: None


def floats(rng: Random, *shape: int, low: float = -2, high: float = 2) -> Array:
    return rng.uniform(low, high, shape).astype(np.float32)


def ints(*values: Any) -> Array:
    return np.array(values, np.int32)


def counting(*shape: int) -> Array:
    return np.arange(np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)


def operator(name: str, *operands: Any, **attributes: Any) -> Builder:
    """Applies an operator to the inputs and then to these constants, in the order of its signature."""

    def build(*inputs: Any) -> Any:
        function = getattr(raw, name)
        names = inspect.signature(function).parameters
        return function(**dict(zip(names, [*inputs, *operands], strict=False)), **attributes)

    return build


def channels_first(x: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(x, -1, 1))


def through_channels_last(build: Builder) -> Builder:
    """Makes a graph on channels-last images take and give channels-first ones."""

    def wrapped(x: Any, *others: Any) -> Any:
        last = len(x.shape) - 1
        y = build(tf.transpose(x, [0, *range(2, last + 1), 1]), *others)
        return tf.transpose(y, [0, last, *range(1, last)])

    return wrapped
