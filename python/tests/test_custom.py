"""Operators written in Python."""

import numpy as np
import pytest
from models import Scale, floats, parse, unary

import sardonyx

TWICE = parse(
    "f (float[n] x) => (float[n] y) { a = test.Scale<by = 3.0>(x) b = test.Scale(x) y = Add(a, b) }"
)


@pytest.mark.parametrize("parallel", [False, True])
def test_an_operator_of_an_onnx_file(parallel, tmp_path):
    assert sardonyx.Session(TWICE, operators=[Scale()], parallel=parallel).run([[1, 2]])[0].tolist() == [
        5,
        10,
    ]
    (tmp_path / "twice.onnx").write_bytes(TWICE)
    assert sardonyx.unsupported_operators(tmp_path / "twice.onnx") == {"test.Scale": 2}
    assert sardonyx.unsupported_operators(tmp_path / "twice.onnx", operators=[Scale()]) == {}


def test_several_outputs_whose_length_depends_on_the_elements():
    class Positives(sardonyx.Operator):
        name = "test.Positives"

        def infer(self, inputs, attributes):
            return [sardonyx.Type(inputs[0].dtype, (None,)), sardonyx.Type("i64", ())]

        def compute(self, inputs, attributes):
            return inputs[0][inputs[0] > 0], int((inputs[0] > 0).sum())

    main = sardonyx.Module()
    for index, result in enumerate(
        main.add(Positives(), main.add_parameter("x", "f32", [3]), results=2).results
    ):
        main.add_return(f"y{index}", result)
    session = sardonyx.Session(main)
    assert [[y.tolist() for y in session.run([x])] for x in ([1, -1, 2], [0, 0, 3])] == [
        [[1, 2], 2],
        [[3], 1],
    ]


def test_inputs_are_read_only_and_may_be_kept():
    class Keeper(Scale):
        def compute(self, inputs, attributes):
            kept.append(inputs[0])
            return inputs[0]

    kept, x, main = [], floats(0), unary("Neg")
    for argument in list(main):
        main.add_return(f"of {argument.kind}", main.add(Keeper(), argument))
    session = sardonyx.Session(main)
    for x[0] in (1, 2, 3):
        session.run([x])
    assert sorted(float(array[0]) for array in kept) == [-3, -2, -1, 1, 2, 3]
    assert not any(array.flags.writeable for array in kept)


@pytest.mark.parametrize(("pure", "expected"), [(True, 1), (False, 2)])
def test_only_pure_calls_are_merged(pure, expected):
    class Counted(Scale):
        def compute(self, inputs, attributes):
            calls.append(1)
            return inputs[0]

    calls, operator, main = [], Counted(), sardonyx.Module()
    operator.pure, x = pure, main.add_parameter("x", "f32", [])
    main.add_return("y", main.add("Add", main.add(operator, x), main.add(operator, x)))
    assert sardonyx.Session(main).run([2]) == [4] and len(calls) == expected


def test_failures_reach_the_caller():
    class Faulty(Scale):
        def compute(self, inputs, attributes):
            if isinstance(outcome, BaseException):
                raise outcome
            return outcome

    session, outcome = sardonyx.Session(unary(Faulty())), KeyError("lost")
    with pytest.raises(sardonyx.OperatorError, match=r"(?s)KeyError.*test\.Scale") as caught:
        session.run([[1]])
    assert caught.value.__cause__ is outcome
    outcome = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        session.run([[1]])
    for message, outcome in {r"f64\[1\], but was inferred": np.ones(1), "gave 0 outputs": []}.items():  # noqa: B007
        with pytest.raises(sardonyx.OperatorError, match=message):
            session.run([[1]])
    outcome = floats(4)
    assert session.run([[1]]) == [4]
