"""Constants in each encoding, control inputs, defaults and conditionals."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from . import Case, Random, floats, raw, tf
from .elementwise import TYPES

v1 = tf.compat.v1


def listed(values: list[Any], dtype: str, shape: list[int]) -> Any:
    """A constant that lists only its first elements, of which the last stands for the rest."""
    tensor = tf.make_tensor_proto(values[:1], dtype)
    for value in values[1:]:
        tensor.MergeFrom(tf.make_tensor_proto(value, dtype))
    tensor.tensor_shape.CopyFrom(tf.TensorShape(shape).as_proto())
    attributes = {"value": v1.AttrValue(tensor=tensor), "dtype": v1.AttrValue(type=tensor.dtype)}
    return (
        v1.get_default_graph()
        ._create_op_internal("Const", [], [tf.as_dtype(dtype)], attrs=attributes)
        .outputs[0]
    )


def constants(dtype: str) -> list[Any]:
    values = np.array([0, 3], dtype).tolist()
    short = [listed(values, dtype, [2, 2]), listed([], dtype, [2]), tf.constant(np.array(values, dtype))]
    long = [listed(values, dtype, [2, 1000]), listed(values[1:], dtype, [2, 1000])]
    return [*short, *(tensor[:, ::999] for tensor in long)]


def guarded(x: Any) -> Any:
    with tf.control_dependencies([raw.NoOp(), raw.Assert(condition=tf.size(x) > 0, data=["empty", x])]):
        return -x


def conditional(flag: Any, x: Any) -> list[Any]:
    """As TensorFlow 1 writes the dropout and the batch normalization of a model that may be in training."""
    v1.disable_control_flow_v2()
    try:
        nested = lambda: tf.cond(flag, lambda: x * tf.random.uniform([2]), lambda: x + 1)  # noqa: E731
        return [
            tf.cond(~flag, nested, lambda: -x),
            tf.cond(flag, lambda: tf.constant(1), lambda: tf.constant(2)),
        ]
    finally:
        v1.enable_control_flow_v2()


def cases(rng: Random) -> Iterator[Case]:
    x = floats(rng, 2)
    for dtype in [*TYPES, "uint32", "uint64"]:
        yield Case(f"Const/{dtype}", lambda dtype=dtype: constants(dtype), [])
    yield Case("Const/bfloat16", lambda: tf.cast(listed([1.5], "bfloat16", [2]), tf.float32), [])
    yield Case("Const/string", lambda: tf.equal(listed(["a", "é"], "string", [3]), "é"), [])
    yield Case("control-inputs", guarded, [x], [0])
    yield Case("PlaceholderWithDefault", lambda x: x * v1.placeholder_with_default(0.5, []), [x])
    yield Case("PlaceholderWithDefault", lambda x: v1.placeholder_with_default(-x, [None]), [x])
    for value in [False, True]:
        yield Case(
            "Switch", lambda x, value=value: conditional(v1.placeholder_with_default(value, []), x), [x]
        )
