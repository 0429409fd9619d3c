"""ONNX Runtime's attention operators."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from common import Array
from parity import MICROSOFT, Case, Operand, Rng, Weight, noise, single

BATCH, LENGTH, PAST, HEADS, SIZE = 2, 5, 3, 4, 16
WIDTH = HEADS * SIZE


def ints(*values: int) -> Array:
    return np.array(values, np.int32)


def masks(rng: Rng, keys: int) -> dict[str, Array | None]:
    def bits(*shape: int) -> Array:
        return np.array((rng.random(shape) < 0.6) | (np.arange(keys) == 0), np.int32)

    return {
        "no mask": None,
        "ends": ints(keys, 2),
        "ends and starts": ints(keys, 3, 1, 0),
        "keys": bits(BATCH, keys),
        "queries and keys": bits(BATCH, LENGTH, keys),
    }


def projecting(rng: Rng) -> Iterator[Case]:
    case = partial(single, "Attention", domain=MICROSOFT, num_heads=HEADS)
    weights, bias = Weight(noise(rng, 24, 3 * WIDTH, scale=0.2)), Weight(noise(rng, 3 * WIDTH))
    x, past = noise(rng, BATCH, LENGTH, 24), noise(rng, 2, BATCH, HEADS, PAST, SIZE)
    given: list[Operand] = [x, weights, bias]
    for name, mask in masks(rng, LENGTH).items():
        yield case(name, [*given, mask])
        yield case(f"{name}, filter", [*given, mask], mask_filter_value=-2.0, scale=0.1)
    cached = masks(rng, PAST + LENGTH)
    for name in ["no mask", "ends", "keys"]:
        for causal in [0, 1]:
            variant = f"{name}, past, causal {causal}"
            yield case(variant, [*given, cached[name], past], outputs=2, unidirectional=causal)
    yield case("present only", given, outputs=2, unidirectional=1)
    yield case("bias", [*given, ints(4, 2), None, noise(rng, 1, HEADS, LENGTH, LENGTH)])
    yield case("widths", given, qkv_hidden_sizes=[48, 48, 96])
    yield case("rotary", given, do_rotary=1, refusal="do_rotary")

    case = partial(single, "QAttention", domain=MICROSOFT, num_heads=HEADS, atol=1e-4)
    codes = rng.integers(0, 256, x.shape).astype(np.uint8)
    for dtype, zero in [(np.int8, 0), (np.uint8, 64)]:
        weights = Weight((rng.integers(-60, 60, (24, 3 * WIDTH)) + zero).astype(dtype))
        for shape in [(), (3 * WIDTH,)]:
            scales = Weight(rng.uniform(0.002, 0.006, shape).astype(np.float32))
            given = [codes, weights, bias, np.array(0.01, np.float32), scales]
            zeros: list[Operand] = [np.array(120, np.uint8), Weight(np.full(shape, zero, dtype))]
            variant = f"{dtype.__name__} {shape}"
            yield case(variant, [*given, ints(5, 2), *zeros])
            yield case(f"{variant}, past", [*given, None, *zeros, past], outputs=2, unidirectional=1)


def multi_head(rng: Rng) -> Iterator[Case]:
    case = partial(single, "MultiHeadAttention", domain=MICROSOFT, num_heads=HEADS)
    query, bias = noise(rng, BATCH, LENGTH, WIDTH), Weight(noise(rng, 2 * WIDTH + 32))
    cross: list[Operand] = [query, noise(rng, BATCH, 7, WIDTH), noise(rng, BATCH, 7, 32)]
    for name, mask in masks(rng, 7).items():
        if name != "ends and starts":
            yield case(name, [*cross, bias, mask])
    yield case("attention bias", [*cross, None, None, noise(rng, BATCH, 1, LENGTH, 7)], scale=0.2)
    own: list[Operand] = [query, noise(rng, *query.shape), noise(rng, *query.shape)]
    past: list[Operand] = [noise(rng, BATCH, HEADS, PAST, SIZE) for _ in range(2)]
    bias, mask = Weight(noise(rng, 3 * WIDTH)), masks(rng, PAST + LENGTH)["keys"]
    yield case("causal", own, outputs=3, unidirectional=1)
    yield case("past", [*own, bias, mask, None, *past], outputs=3, unidirectional=1)
    yield case("split key and value", [query, *past, bias])
    yield case("packed", [noise(rng, BATCH, LENGTH, HEADS, 3, SIZE)], refusal="packed")


def grouped(rng: Rng) -> Iterator[Case]:
    case = partial(
        single, "GroupQueryAttention", domain=MICROSOFT, outputs=3, num_heads=HEADS, kv_num_heads=2
    )
    options: dict[str, dict[str, Any]] = {
        "plain": {},
        "scale and cap": {"scale": 0.3, "softcap": 1.5},
        "window": {"local_window_size": 3},
        "rotary": {"do_rotary": 1},
        "interleaved": {"do_rotary": 1, "rotary_interleaved": 1},
    }
    tables: list[Operand] = [Weight(noise(rng, 16, SIZE // 2)), Weight(noise(rng, 16, SIZE // 2))]
    phases = {"prompt": (5, 0, [4, 4]), "token": (1, 6, [6, 3]), "further prompt": (3, 4, [6])}
    for phase, (new, cached, last) in phases.items():
        batch = len(last)
        parts = [noise(rng, batch, new, heads * SIZE) for heads in [HEADS, 2, 2]]
        past = [noise(rng, batch, 2, cached, SIZE) if cached else None for _ in range(2)]
        rest: list[Operand] = [*past, ints(*last), np.array(new + cached, np.int32)]
        for name, attributes in options.items():
            extra = tables if "do_rotary" in attributes else []
            yield case(f"{phase}, {name}", [*parts, *rest, *extra], **attributes)
            packed = np.concatenate(parts, axis=2)
            yield case(f"{phase}, {name}, packed", [packed, None, None, *rest, *extra], **attributes)
        ids = np.broadcast_to(np.arange(new) + (7 if cached else 0), (batch, new)).copy()
        yield case(f"{phase}, positions", [*parts, *rest, *tables, ids], do_rotary=1)
        yield case(
            f"{phase}, bias", [*parts, *rest, None, None, None, noise(rng, batch, 1, new, new + cached)]
        )
    yield case("sink", [*parts, *rest, None, None, None, None, noise(rng, HEADS)], refusal="head_sink")
    yield case("smooth", [*parts, *rest], smooth_softmax=1, refusal="smooth_softmax")


def rotary(rng: Rng) -> Iterator[Case]:
    case = partial(single, "RotaryEmbedding", domain=MICROSOFT)
    for shape in [(BATCH, LENGTH, WIDTH), (BATCH, HEADS, LENGTH, SIZE)]:
        for ids in [np.array([3]), rng.integers(0, 12, (BATCH, LENGTH))]:
            for interleaved in [0, 1]:
                variant, x = f"{shape} {ids.shape} interleaved {interleaved}", noise(rng, *shape)
                yield case(variant, [x, ids, noise(rng, 12, 8), noise(rng, 12, 8)], interleaved=interleaved)
                part = [x, ids, noise(rng, 12, 3), noise(rng, 12, 3)]
                yield case(
                    f"{variant}, part", part, interleaved=interleaved, num_heads=HEADS, rotary_embedding_dim=6
                )


def cases(rng: Rng) -> Iterator[Case]:
    for family in [projecting, multi_head, grouped, rotary]:
        yield from family(rng)
