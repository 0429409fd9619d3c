"""Small models, and other things that several tests need."""

import subprocess
import sys

import numpy as np
import onnx

import sardonyx


def parse(graph):
    header = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3, "test" : 1]>'
    return onnx.parser.parse_model(header + graph).SerializeToString()


def unary(operator, dtype="f32", shape=("n",), **attributes):
    module = sardonyx.Module()
    module.add_return("y", module.add(operator, module.add_parameter("x", dtype, shape), **attributes))
    return module


def floats(*values):
    return np.array(values, np.float32)


def python(*arguments, **options):
    """What a new interpreter prints."""
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


STEP = parse(
    "step (float[n] x, float[n] sum) => (float[n] y, float[n] next) { next = Add(x, sum) y = Neg(next) }"
)
COUNT = parse("""count (int64 trips, float x) => (float y) {
    y = Loop(trips, , x) <body = body (int64 i, bool go, float a) => (bool again, float b) {
        again = Identity(go)
        b = Cos(a)
    }>
}""")
FOREVER = [2**62, 0.0]


class Scale(sardonyx.Operator):
    name = "test.Scale"

    def infer(self, inputs, attributes):
        return inputs[0]

    def compute(self, inputs, attributes):
        return inputs[0] * np.float32(attributes.get("by", 2))


class Foreign:
    """An array of another library, which has only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()
