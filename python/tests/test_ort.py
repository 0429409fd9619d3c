"""The API of onnxruntime. With `-m heavy`, the real one must pass the same tests."""

import importlib
import json
import queue
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import COUNT, FOREVER, STEP, floats, parse

CPU = "CPUExecutionProvider"
WEIGHTED = parse("f (float[n] x) => (float[n] y) <float[1] w = {2}> { a = Identity(x) y = Mul(a, w) }")


@pytest.fixture(params=["sardonyx.ort", pytest.param("onnxruntime", marks=pytest.mark.heavy)])
def ort(request):
    return importlib.import_module(request.param)


def test_running(ort):
    session = ort.InferenceSession(STEP)
    feeds = {"x": [1, 2], "sum": ort.OrtValue.ortvalue_from_numpy(floats(1, 1))}
    for names, expected in [
        (None, [[-2, -3], [2, 3]]),
        ([], [[-2, -3], [2, 3]]),
        (["next", "y"], [[2, 3], [-2, -3]]),
    ]:
        assert [output.tolist() for output in session.run(names, feeds)] == expected
    values = {name: ort.OrtValue.ortvalue_from_numpy(floats(1)) for name in feeds}
    assert session.run_with_ort_values(["next"], values)[0].numpy() == 2


def test_loose_feeds_are_converted(ort):
    session = ort.InferenceSession(
        parse("""f (float[n] x, float by, string[m] s, int64[k] i) => (float[n] y, string[m] t, int64[k] j) {
            y = Mul(x, by)  t = Identity(s)  j = Neg(i)
        }""")
    )
    texts = np.array(["a", float("nan"), 3], object)
    feeds = {"x": ["1.5", None], "by": floats(2), "s": texts, "i": [2.5], "unknown": None}
    for options in (None, ort.RunOptions()):
        y, t, j = session.run(dict.fromkeys("ytj").keys(), feeds, options)
        assert (str(y.tolist()), t.tolist(), j.tolist()) == ("[3.0, nan]", ["a", "nan", "3"], [-2])


def test_a_shape_is_the_callers_to_change(ort):
    session = ort.InferenceSession(WEIGHTED)
    session.get_inputs()[0].shape[0] = 1
    (arg,) = set(session.get_inputs())
    assert str(arg) == "NodeArg(name='x', type='tensor(float)', shape=['n'])"


@pytest.mark.filterwarnings("ignore:running on the CPU", "ignore:(Specified|Duplicate) provider")
@pytest.mark.parametrize("given", [(CPU, None), ([[CPU]], None), (["CUDAExecutionProvider", CPU], [{}])])
def test_malformed_providers_give_the_cpu(ort, given):
    assert ort.InferenceSession(STEP, None, *given).get_providers() == [CPU]
    with pytest.raises(ValueError):
        ort.InferenceSession(STEP, providers=[[CPU]], enable_fallback=0)


def test_options_changed_later_reach_a_session_only_with_new_providers(ort):
    options = ort.SessionOptions()
    session = ort.InferenceSession(WEIGHTED, options)
    options.add_free_dimension_override_by_name("n", 5)
    options.add_session_config_entry("key", "value")
    with pytest.raises(RuntimeError, match="key"):
        session.get_session_options().get_session_config_entry("key")
    assert session.get_inputs()[0].shape == ["n"]
    session.set_providers([CPU])
    assert session.get_inputs()[0].shape == [5]


def test_arguments_in_the_wrong_place(ort):
    with pytest.raises(TypeError):
        ort.InferenceSession(WEIGHTED, [CPU])
    session = ort.InferenceSession(WEIGHTED)
    with pytest.raises(TypeError):
        session.run(None, {"x": floats(1)}, 3)
    with pytest.raises((TypeError, AttributeError), match="list"):
        session.run(None, [floats(1, 2), floats(1, 2)])


def test_a_subclass(ort, model, image):
    class Digits(ort.InferenceSession):
        def __init__(self):
            self._engine = self._options = self.session = "its own"
            super().__init__(model, providers=[(CPU, {})])

        def run(self, image):
            return super().run(None, {"image": image})[0].argmax()

    assert Digits().run(image) == 7 and Digits()._options == "its own"


def test_descriptions(ort):
    model = onnx.load_from_string(
        parse("""named (float[batch, ?, 2] x, int64 b, optional(float[]) o, float[1, 2] p)
            => (int64 c, seq(map(int64, float)) maps, bool has) <int64 b = {1}> {
        c = Neg(b)  maps = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 9]>(p)  has = OptionalHasElement(o)
    }""")
    )
    model.producer_name, model.doc_string, model.graph.doc_string, model.model_version = (
        "me",
        "model",
        "graph",
        3,
    )
    onnx.helper.set_model_props(model, {"key": "value"})
    session = ort.InferenceSession(model.SerializeToString())
    found = session.get_inputs() + session.get_overridable_initializers() + session.get_outputs()
    assert [(arg.name, arg.type, arg.shape) for arg in found] == [
        ("x", "tensor(float)", ["batch", None, 2]),
        ("o", "optional(tensor(float))", []),
        ("p", "tensor(float)", [1, 2]),
        ("b", "tensor(int64)", []),
        ("c", "tensor(int64)", []),
        ("maps", "seq(map(int64,tensor(float)))", []),
        ("has", "tensor(bool)", []),
    ]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.description, meta.graph_description) == (
        "me",
        "named",
        "model",
        "graph",
    )
    assert (meta.version, meta.custom_metadata_map) == (3, {"key": "value"})


def test_exceptions(ort, tmp_path):
    state, session, x = ort.capi.onnxruntime_pybind11_state, ort.InferenceSession(STEP), floats(1)
    cases = [
        (state.NoSuchFile, "NO_SUCHFILE", lambda: ort.InferenceSession(tmp_path / "absent")),
        (state.InvalidProtobuf, "INVALID_PROTOBUF", lambda: ort.InferenceSession(b"nonsense")),
        (TypeError, None, lambda: ort.InferenceSession(3)),
        (ValueError, r"Required inputs \(\['sum'\]\)", lambda: session.run(None, {"x": x})),
        (state.InvalidArgument, "INVALID_ARGUMENT", lambda: session.run(["z"], {"x": x, "sum": x})),
        (state.InvalidArgument, "z", lambda: session.run(None, {"x": x, "sum": x, "z": x})),
        (state.InvalidArgument, None, lambda: session.run(None, {"x": x, "sum": np.ones(1)})),
        (state.Fail, "Add", lambda: session.run(None, {"x": floats(1, 2), "sum": floats(1, 2, 3)})),
    ]
    for kind, message, call in cases:
        with pytest.raises(kind, match=message):
            call()


def test_providers(ort):
    assert CPU in ort.get_available_providers() and set(ort.get_all_providers()) >= {
        CPU,
        "CUDAExecutionProvider",
    }
    with pytest.warns(UserWarning, match="CoreML"):
        session = ort.InferenceSession(
            STEP, providers=["CoreMLExecutionProvider", CPU], provider_options=[{}, {}]
        )
    session.set_providers([CPU])
    assert (session.get_providers(), session.get_provider_options()) == ([CPU], {CPU: {}})
    with pytest.raises(ValueError):
        session.set_providers([CPU], [{}, {}])


def test_session_options(ort, tmp_path):
    options, three = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(floats(3))
    options.execution_mode, options.inter_op_num_threads = ort.ExecutionMode.ORT_PARALLEL, 2
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("n", 2)
    options.add_free_dimension_override_by_name("absent", 2)
    options.add_initializer("w", three)
    session = ort.InferenceSession(WEIGHTED, options)
    assert session.get_inputs()[0].shape == [2] and session.run(None, {"x": [1, 2]})[0].tolist() == [3, 6]
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert [node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node] == ["Mul"]
    trace = json.loads(Path(session.end_profiling()).read_text())
    assert {event["cat"] for event in trace} == {"Node", "Session"}
    with pytest.raises(AttributeError):
        options.threads = 2


def test_a_dimension_is_fixed_by_its_denotation(ort):
    model, options = onnx.load_from_string(WEIGHTED), ort.SessionOptions()
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options.add_free_dimension_override_by_denotation("DATA_BATCH", 5)
    assert ort.InferenceSession(model.SerializeToString(), options).get_inputs()[0].shape == [5]


def test_the_file_may_be_rewritten(ort, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(parse("f (int64 i) => (float y) <float[2] t = {5, 6}> { y = Gather(t, i) }"))
    session = ort.InferenceSession(path)
    path.write_bytes(b"")
    assert session.run(None, {"i": np.array(1)}) == [6]


def test_terminate(ort):
    session, options = ort.InferenceSession(COUNT), ort.RunOptions()
    feeds = {"trips": np.array(FOREVER[0]), "x": np.zeros((), np.float32)}
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.Fail):
        session.run(None, feeds, options)
    options.terminate = False
    assert session.run(None, feeds | {"trips": np.array(1)}, options) == [1]


def test_run_async(ort):
    options, results = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session, x, wrong = ort.InferenceSession(STEP, options), floats(1), np.ones(1)
    session.run_async(["y"], {"x": x, "sum": x}, lambda *given: results.put(given), "data")
    assert results.get(timeout=60) == ([-2], "data", "")
    session.run_async(["y"], {"x": x, "sum": wrong}, lambda *given: results.put(given), None)
    assert results.get(timeout=60)[2]


def test_values(ort):
    array = floats(1, 2)
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert (value.data_ptr(), value.element_type(), value.tensor_size_in_bytes()) == (array.ctypes.data, 1, 8)
    assert value.is_tensor() and value.has_value() and not value.is_tensor_sequence()
    value.update_inplace(floats([3], [4]))
    assert (
        array.tolist()
        == np.from_dlpack(value).tolist()
        == ort.OrtValue.from_dlpack(array).numpy().tolist()
        == [3, 4]
    )
    made = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.int64)
    assert (made.shape(), made.data_type(), made.device_name()) == ([2, 3], "tensor(int64)", "cpu")
    bits = np.zeros(2, np.uint16)
    assert (
        ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16).data_type()
        == "tensor(bfloat16)"
    )


def test_io_binding(ort):
    session, x, total, y = ort.InferenceSession(STEP), floats(1, 2), floats(10, 20), floats(0, 0)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_input("sum", "cpu", 0, np.float32, total.shape, total.ctypes.data)
    binding.bind_output("next")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    copies = binding.copy_outputs_to_cpu()
    binding.bind_ortvalue_input("sum", binding.get_outputs()[0])
    binding.clear_binding_outputs()
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(y))
    session.run_with_iobinding(binding)
    assert [array.tolist() for array in (*copies, y)] == [[11, 22], [-11, -22], [-12, -24]]
