"""Fourier transforms, Einsum and determinants."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from parity import Case, Rng, noise, single

EQUATIONS: dict[str, list[tuple[int, ...]]] = {
    "bhqd,bhkd->bhqk": [(2, 3, 4, 5), (2, 3, 6, 5)],
    "bchw,bkc->bkhw": [(2, 3, 4, 5), (2, 6, 3)],
    "abcd,dbe->eca": [(2, 3, 4, 5), (5, 3, 6)],
    "ij,jk,kl,l": [(2, 3), (3, 4), (4, 5), (5,)],
    "ia,ib,ic->cab": [(5, 2), (5, 3), (5, 4)],
    "...ij,...jk->...ik": [(2, 1, 3, 4), (1, 5, 4, 2)],
    "i...i->...": [(3, 2, 3)],
    "iiji,k->kji": [(3, 3, 2, 3), (4,)],
    "ij,ij->i": [(3, 1), (3, 4)],
    "ij,kl->li": [(2, 3), (4, 5)],
    "ba": [(2, 3)],
    ",i->i": [(), (3,)],
}


def cases(rng: Rng) -> Iterator[Case]:
    for equation, shapes in EQUATIONS.items():
        yield single(
            "Einsum", equation, [np.asarray(noise(rng, *shape)) for shape in shapes], equation=equation
        )
    yield single("Det", "batch", [noise(rng, 2, 3, 6, 6)], opset=11)
    for parts, inverse, axis, length in product([1, 2], [0, 1], [1, 2], [None, 4, 11]):
        operands = [noise(rng, 2, 6, 7, parts), None if length is None else np.array(length)]
        variant = f"{parts}-{inverse}-{axis}-{length}"
        yield single("DFT", f"{variant}-17", operands, opset=17, axis=axis, inverse=inverse, atol=1e-4)
        # ONNX Runtime, unlike the standard, does not drop the bins of an inverse that is too short for them.
        if parts == 1 + inverse and not (inverse and length):
            yield single(
                "DFT",
                f"{variant}-onesided",
                [*operands, np.array(axis)],
                inverse=inverse,
                onesided=1,
                atol=1e-4,
            )
    for onesided, window in product([0, 1], [None, noise(rng, 20)]):
        operands = [noise(rng, 2, 100, 1), np.array(7), window, np.array(20)]
        yield single("STFT", f"{onesided}-{window is None}", operands, onesided=onesided, atol=1e-4)
    edges = [np.array(hertz, np.float32) for hertz in (20, 7600)]
    yield single("MelWeightMatrix", "speech", [np.array(40), np.array(512), np.array(16000), *edges])
