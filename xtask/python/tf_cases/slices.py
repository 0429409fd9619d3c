"""Slices, with random combinations of every mask."""

import itertools
from collections.abc import Iterator

from . import Case, Random, counting, ints, operator

MASKS = ["begin_mask", "end_mask", "new_axis_mask", "shrink_axis_mask"]
SUBSCRIPTS = {
    "index": (1, -1),
    "ellipsis": (..., 0),
    "new-axes": (None, slice(1, None), ..., None),
    "backwards": (slice(None, None, -1), slice(2, -4, -2)),
    "backwards-from-before": (slice(None), slice(-9, None, -1)),
    "clamped": (slice(-9, 9), slice(2, 1)),
    "everything": (0, None, ..., slice(None, 0, -2), None),
}


def cases(rng: Random) -> Iterator[Case]:
    x = counting(2, 3, 4)
    for begin, size in [(ints(1, 0, 1), ints(1, -1, 2)), (ints(0, 3, 0), ints(-1, 0, 4))]:
        yield Case("Slice", operator("Slice", begin, size), [x], [0])
        yield Case("Slice", operator("Slice"), [x, begin, size])
    for axes in [ints(0, -1), ints()]:
        yield Case("ReverseV2", operator("ReverseV2", axes), [x], [0])
    for name, subscript in SUBSCRIPTS.items():
        yield Case(f"StridedSlice/{name}", lambda x, subscript=subscript: x[subscript], [x], [0, 1])
    # Every combination of the masks for one entry, then random ones for several.
    for bits in itertools.product([0, 1], repeat=5):
        masks = dict(zip([*MASKS, "ellipsis_mask"], bits, strict=True))
        yield Case("StridedSlice/masks", operator("StridedSlice", [1], [-1], [1], **masks), [counting(4, 2)])
    for sample in range(400):
        yield random_slice(rng, sample)


def random_slice(rng: Random, sample: int) -> Case:
    x, entries = counting(*rng.integers(1, 5, rng.integers(1, 5))), int(rng.integers(1, 5))
    begin, end = ints(*rng.integers(-5, 5, (2, entries)))
    strides = ints(*rng.choice([1, 1, 1, 2, 3, -1, -1, -2], entries))
    masks = {name: sum(1 << k for k in range(entries) if rng.random() < 0.3) for name in MASKS}
    masks["ellipsis_mask"] = int(rng.integers(2) << rng.integers(entries))
    open_axes = range(4) if sample % 2 else []
    if sample % 3 == 0:
        build, inputs = operator("StridedSlice", strides, **masks), [x, begin, end]
    else:
        build, inputs = operator("StridedSlice", begin, end, strides, **masks), [x]
    return Case("StridedSlice/random", build, inputs, open_axes, is_random=True)
