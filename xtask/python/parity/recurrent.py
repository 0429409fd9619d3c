"""RNN, GRU and LSTM, with what ONNX's own tests leave out, and the quantized LSTM."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from parity import MICROSOFT, Case, Operand, Rng, Weight, noise, single

STEPS, BATCH, INPUT, HIDDEN = 5, 3, 7, 19
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
UNUSUAL: dict[str, dict[str, Any]] = {
    "RNN": {
        "activations": ["ScaledTanh", "Softsign"],
        "activation_alpha": [0.8, 0.0],
        "activation_beta": [0.6, 0.0],
    },
    "GRU": {
        "activations": ["HardSigmoid", "LeakyRelu", "Sigmoid", "Affine"],
        "activation_alpha": [0.3, 0.1, 0.5],
        "activation_beta": [0.4, 0.2],
    },
    "LSTM": {
        "activations": ["Sigmoid", "Elu", "Softplus", "Sigmoid", "Relu", "ThresholdedRelu"],
        "activation_alpha": [0.7, 0.1],
    },
}


def operands(rng: Rng, operator: str, directions: int, lengths: list[int] | None) -> list[Operand]:
    rows, state = GATES[operator] * HIDDEN, (directions, BATCH, HIDDEN)
    given: list[Operand] = [
        noise(rng, STEPS, BATCH, INPUT),
        Weight(noise(rng, directions, rows, INPUT, scale=0.3)),
        Weight(noise(rng, directions, rows, HIDDEN, scale=0.2)),
        Weight(noise(rng, directions, 2 * rows, scale=0.3)),
        None if lengths is None else np.array(lengths, np.int32),
        noise(rng, *state),
    ]
    return [*given, noise(rng, *state), noise(rng, directions, 3 * HIDDEN)] if operator == "LSTM" else given


def standard(rng: Rng, operator: str) -> Iterator[Case]:
    def case(variant: str, given: list[Operand], **attributes: Any) -> Case:
        outputs = 3 if operator == "LSTM" else 2
        return single(operator, variant, given, outputs=outputs, hidden_size=HIDDEN, **attributes)

    for direction, count in [("forward", 1), ("reverse", 1), ("bidirectional", 2)]:
        for lengths in [None, [5, 2, 3], [4, 0, 1]]:
            yield case(f"{direction} {lengths}", operands(rng, operator, count, lengths), direction=direction)
    one, two = operands(rng, operator, 1, None), operands(rng, operator, 2, [5, 1, 4])
    yield case("required inputs", one[:3])
    yield case("fed weights", [x.value if isinstance(x, Weight) else x for x in one])
    yield case("opset 7", one, opset=7)
    yield case("clip", one, clip=0.4)
    yield case("activations", two, direction="bidirectional", **UNUSUAL[operator])
    if operator == "GRU":
        yield case("linear before reset", two, direction="bidirectional", linear_before_reset=1)
        yield case("linear before reset, no bias", one[:3], linear_before_reset=1)
    if operator == "LSTM":
        yield case("input forget", one, input_forget=1)


def quantized(rng: Rng) -> Iterator[Case]:
    for direction, count in [("forward", 1), ("reverse", 1), ("bidirectional", 2)]:
        for dtype, zero in [(np.int8, 0), (np.uint8, 60)]:
            for shape in [(count,), (count, 4 * HIDDEN)]:
                given = operands(rng, "LSTM", count, None)
                for k, depth in [(1, INPUT), (2, HIDDEN)]:
                    codes = rng.integers(-60, 60, (count, depth, 4 * HIDDEN)) + zero
                    given[k] = Weight(codes.astype(dtype))
                    scale = rng.uniform(0.002, 0.006, shape).astype(np.float32)
                    given += [Weight(scale), Weight(np.full(shape, zero, dtype))]
                variant = f"{direction} {dtype.__name__} {shape}"
                options: dict[str, Any] = {"hidden_size": HIDDEN, "direction": direction}
                yield single("DynamicQuantizeLSTM", variant, given, domain=MICROSOFT, outputs=3, **options)


def cases(rng: Rng) -> Iterator[Case]:
    for operator in GATES:
        yield from standard(rng, operator)
    yield from quantized(rng)
