"""ONNX's backend interface."""

import numpy as np
import onnx
from models import STEP, floats, parse

import sardonyx.backend as backend


def test_models():
    model = onnx.load_from_string(STEP)
    outputs = backend.prepare(model, "CPU", threads=1).run([floats(1), floats(2)])
    assert (outputs["y"], outputs[1]) == (-3, 3)
    assert backend.run_model(model, {"x": floats(1), "sum": floats(1)})["next"] == 2
    assert backend.is_compatible(model) and not backend.is_compatible(
        parse("f (float x) => (float y) { y = test.F(x) }")
    )
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA:99")


def test_nodes_run_at_any_opset():
    x = np.arange(4.0)
    clip = onnx.helper.make_node("Clip", ["x", "", "most"], ["y"])
    assert backend.run_node(clip, [x, np.float64(2)])["y"].tolist() == [0, 1, 2, 2]
    old = onnx.helper.make_node("Clip", ["x"], ["y"], max=1.0)
    assert backend.run_node(old, {"x": x}, opset_version=6)[0].tolist() == [0, 1, 1, 1]
