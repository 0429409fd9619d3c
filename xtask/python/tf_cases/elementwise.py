"""Maths, comparisons, casts and reductions."""

import itertools
from collections.abc import Iterator

import numpy as np

from . import Case, Random, floats, ints, operator, raw, tf

UNARY = """Abs Neg Sign Ceil Floor Round Rint Reciprocal Inv Square Sqrt Rsqrt Exp Expm1 Log Log1p Erf Erfc
Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Relu Relu6 LeakyRelu Elu Selu Sigmoid Softplus
Softsign IsNan IsInf IsFinite"""
BINARY = """Add AddV2 Sub Mul Div FloorDiv FloorMod Mod TruncateMod Minimum Maximum SquaredDifference
Equal NotEqual Less LessEqual Greater GreaterEqual"""
TYPES = ["float16", "float32", "float64", "int8", "uint8", "int16", "uint16", "int32", "int64", "bool"]


def cases(rng: Random) -> Iterator[Case]:
    yield from maths(rng)
    yield from choices(rng)
    yield from reductions(rng)


def maths(rng: Random) -> Iterator[Case]:
    x = np.array([-7, -2.5, -0.5, -1e-3, 0, 0.3, 0.5, 1.5, 2.5, 7], np.float32)
    for name in UNARY.split():
        special = [np.inf, -np.inf, np.nan] if name.startswith("Is") else []
        yield Case(name, operator(name), [np.append(x, special).astype(np.float32)])
    tiny = np.array([1e-30, -1e-9, 1e-5, -1e-3, 0.49, 80], np.float32)
    for name in ["Expm1", "Log1p"]:
        yield Case(f"{name}/ratio", lambda x, name=name: operator(name)(x) / x, [tiny])
    yield Case("LeakyRelu", operator("LeakyRelu", alpha=0.3), [x])
    a, b = ints([-7], [-6], [0], [3], [7]), ints(-3, -2, 2, 3)
    for name in ["Abs", "Neg", "Sign", "Round", "Square", "Relu", "Relu6", "Invert"]:
        yield Case(name, operator(name), [a])
    for name in BINARY.split():
        yield Case(name, operator(name), [a, b])
        yield Case(name, operator(name), [(a * 0.75).astype(np.float32), (b * 0.75).astype(np.float32)], [0])
    yield Case("FloorDiv", operator("FloorDiv"), [np.array([-128, 127], np.int8), np.array(3, np.int8)])
    for name in ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]:
        yield Case(name, operator(name), [a, b])
    yield Case("RealDiv", operator("RealDiv"), [floats(rng, 2, 3), floats(rng, 3)])
    yield Case("DivNoNan", operator("DivNoNan"), [floats(rng, 10), x])
    yield Case("Pow", operator("Pow"), [floats(rng, 2, 3, low=0.1), floats(rng, 3)])
    yield Case("Pow", operator("Pow"), [a, ints(0, 1, 3)])
    yield Case("AddN", lambda *terms: raw.AddN(inputs=terms), [floats(rng, 4) for _ in range(3)])
    yield Case("AddN", lambda *terms: raw.AddN(inputs=terms), [a, a])
    yield Case("ClipByValue", operator("ClipByValue", -1.0, 2.0), [x])
    yield Case("ClipByValue", operator("ClipByValue"), [x, floats(rng, 10, high=0), floats(rng, 10, low=0)])
    for source, target in itertools.product(TYPES, TYPES):
        yield Case("Cast", operator("Cast", DstT=target), [np.array([0, 0.6, 1, 2.5, 100]).astype(source)])


def choices(rng: Random) -> Iterator[Case]:
    truth, x, y = np.array([True, False, True]), floats(rng, 3, 3), floats(rng, 3, 3)
    yield Case("LogicalNot", operator("LogicalNot"), [truth])
    for name in ["LogicalAnd", "LogicalOr"]:
        yield Case(name, operator(name), [truth, truth[:, None]])
    for name, condition in itertools.product(["Select", "SelectV2"], [truth, x > y, np.array(False)]):
        yield Case(name, operator(name), [condition, x, y])


def reductions(rng: Random) -> Iterator[Case]:
    x = floats(rng, 2, 3, 2)
    for name in ["Sum", "Mean", "Prod", "Max", "Min", "EuclideanNorm", "Any", "All"]:
        values = x > (1 if name == "Any" else -1) if name in ["Any", "All"] else x
        for axes, keep_dims in itertools.product([ints(), ints(0, -1), 1, ints(0, 1, 2)], [False, True]):
            yield Case(name, operator(name, axes, keep_dims=keep_dims), [values], [0])
        yield Case(f"{name}/computed-axes", operator(name), [values, ints(2, 0)])
    yield Case("Mean/integers", operator("Mean", 1), [ints([-7, 2], [7, -2])])
    for name in ["Any", "All"]:
        yield Case(f"{name}/empty", operator(name, 1), [np.zeros((2, 0), bool)])
    for name, axis, dtype in itertools.product(["ArgMax", "ArgMin"], [-1, 1, 0], [tf.int32, tf.int64]):
        yield Case(name, operator(name, axis, output_type=dtype), [np.round(x)], [0])
    yield Case("ArgMax/Booleans", operator("ArgMax", 1), [x > 0])
    for exclusive, reverse in itertools.product([True, False], repeat=2):
        yield Case("Cumsum", operator("Cumsum", 1, exclusive=exclusive, reverse=reverse), [x])
    yield Case("TopKV2", operator("TopKV2", 3), [np.round(floats(rng, 2, 6))], [0])
    yield Case("TopKV2", operator("TopKV2"), [floats(rng, 6), np.array(2, np.int32)])
