"""The normalizations that ONNX Runtime's optimizer writes into transformers."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from common import Array
from parity import MICROSOFT, Case, Operand, Rng, Weight, noise, single

BATCH, LENGTH, WIDTH = 2, 5, 24


def cases(rng: Rng) -> Iterator[Case]:
    x = noise(rng, BATCH, LENGTH, WIDTH)
    gamma, beta, bias = (Weight(noise(rng, WIDTH)) for _ in range(3))
    yield single("SimplifiedLayerNormalization", "plain", [x, gamma])
    operands = [x, noise(rng, LENGTH, WIDTH)]
    yield single("SimplifiedLayerNormalization", "axis", operands, outputs=2, axis=1, epsilon=0.1)

    optional = {"SkipLayerNormalization": [beta, bias], "SkipSimplifiedLayerNormalization": [bias]}
    for operator, extras in optional.items():
        case = partial(single, operator, domain=MICROSOFT)
        for shape in [x.shape, (1, LENGTH, WIDTH), (LENGTH, WIDTH)]:
            yield case(f"skip {shape}", [x, noise(rng, *shape), gamma])
        given: list[Operand] = [x, noise(rng, *x.shape), gamma, *extras]
        yield case("sum", given, outputs=[True, False, False, True], epsilon=0.1)
        yield case("rank 2", [x[0], x[1], gamma, *extras])

    def ids(limit: int) -> Array:
        return rng.integers(0, limit, (BATCH, LENGTH)).astype(np.int32)

    case = partial(single, "EmbedLayerNormalization", domain=MICROSOFT)
    words, places, segments = (Weight(noise(rng, rows, WIDTH)) for rows in [11, 8, 2])
    given = [ids(11), ids(2), words, places, segments, gamma, beta]
    mask = (np.arange(LENGTH) < np.array([[5], [2]])).astype(np.int32)
    yield case("no mask", given, outputs=2)
    yield case("mask and sum", [*given, mask], outputs=3, epsilon=0.1, mask_index_type=1)
    yield case("positions", [*given, mask, ids(8)], outputs=2)
    yield case("no segments", [ids(11), None, words, places, None, gamma, beta], outputs=2)
