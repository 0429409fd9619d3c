"""Tests on the GPU that `SARDONYX_TEST_DEVICE` names, as in `cuda` or `rocm:1`. Select them with `-m gpu`."""

import os

import numpy as np
import pytest
from models import STEP, Foreign, Scale, floats, unary

import sardonyx
import sardonyx.ort as ort

pytestmark = pytest.mark.gpu


@pytest.fixture
def step():
    return sardonyx.Session(STEP, device=os.environ["SARDONYX_TEST_DEVICE"], strict=True)


def test_tensors_stay_on_the_device(step):
    x = sardonyx.Tensor(floats(1, 2), step.device)
    assert step.device in [device.name for device in sardonyx.devices()]
    assert step.run([x, floats(1, 1)])[0].tolist() == [-2, -3]
    y, total = step.run([x, Foreign(x)], tensors=True)
    assert (y.device, y.numpy().tolist(), y.__dlpack_device__()[0] in (2, 10)) == (
        step.device,
        [-2, -4],
        True,
    )
    y.copy_from([5, 6])
    assert y.numpy().tolist() == sardonyx.Tensor(Foreign(y)).numpy().tolist() == [5, 6]
    assert sardonyx.Session(STEP).run([Foreign(y), total])[1].tolist() == [7, 10]
    assert step.memory_info().device_buffers > 0


def test_a_callers_stream_and_buffers(step):
    other = sardonyx.Session(STEP, device=step.device)
    x = total = sardonyx.Tensor(floats(1, 2), step.device)
    for _ in range(4):
        _, total = step.run([x, Foreign(total)], tensors=True, stream=other.stream)
    y = floats(0, 0)
    assert step.run_into([x, Foreign(total)], {"next": Foreign(total), "y": y}) == []
    assert (total.numpy().tolist(), y.tolist()) == ([6, 12], [-6, -12])


def test_state(step):
    state = step.state({"next": "sum"})
    assert state.run([[1], [10]]) + state.run([[1]]) + [state.value("sum")] == [-11, -12, 12]


def test_an_operator_works_on_the_stream(step):
    class OnDevice(Scale):
        gpus = ("cuda", "rocm")

        def enqueue(self, stream, inputs, attributes, outputs):
            step.run_into([inputs[0], inputs[0]], {"y": outputs[0]}, stream=stream)

    for operator, expected, cpu_nodes in [(Scale(), 6, 1), (OnDevice(), -6, 0)]:
        session = sardonyx.Session(unary(operator), device=step.device)
        assert (session.run([[3]]), len(session.cpu_nodes())) == ([expected], cpu_nodes)


def test_io_binding(step):
    family, number = step.device.split(":")
    provider, number = f"{family.upper()}ExecutionProvider", int(number)
    session = ort.InferenceSession(STEP, providers=[(provider, {"device_id": number})])
    assert (session.get_providers()[0], ort.get_device()) == (provider, "GPU")
    x, binding = ort.OrtValue.ortvalue_from_numpy(floats(1, 2), family, number), session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_input("sum", family, number, np.float32, [2], x.data_ptr())
    binding.bind_output("y", family, number)
    binding.bind_output("next")
    x.update_inplace(floats(3, 4))
    session.run_with_iobinding(binding)
    assert [value.device_name() for value in binding.get_outputs()] == [family, "cpu"]
    assert [array.tolist() for array in binding.copy_outputs_to_cpu()] == [[-6, -8], [6, 8]]
