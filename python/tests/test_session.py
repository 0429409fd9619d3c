"""Making, describing and running sessions."""

import asyncio
import json
import logging
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from models import COUNT, FOREVER, STEP, Scale, floats, parse, python, unary
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator

import sardonyx


def test_every_kind_of_model_gives_the_reference(model, image):
    (expected,) = ReferenceEvaluator(str(model)).run(None, {"image": image})
    data, program = model.read_bytes(), sardonyx.load(model)
    for source in [model, str(model), data, bytearray(data), onnx.load(model), program, program.to_bytes()]:
        session = sardonyx.Session(source)
        for inputs in [[image], (image,), {"image": image}, [image.tolist()]]:
            assert_allclose(session.run(inputs)[0], expected, atol=1e-6)


def test_descriptions(model):
    batch = sardonyx.Dimension("batch", 1, 4)
    session = sardonyx.Session(model, dimensions={"batch": batch}, threads=3)
    (port,) = session.inputs
    assert (port.name, port.numpy_dtype, port.shape, port.dimensions[0]) == (
        "image",
        "float32",
        ("batch", 8, 8),
        batch,
    )
    assert json.loads(session.output_signature()) == [
        {"name": "probabilities", "type": "f32", "dims": [-1, 10]}
    ]
    assert (session.threads, session.device, session.stream, session.cpu_nodes()) == (3, "cpu", None, [])
    assert session.metadata.opsets[""] == onnx.load(model).opset_import[0].version
    assert "Softmax" in session.plan()
    with pytest.raises(sardonyx.InputError, match="length 5, outside"):
        session.run([np.zeros((5, 8, 8), np.float32)])


def test_entry_points_and_tags(tmp_path):
    path = tmp_path / "two.sdx"
    sardonyx.compile({"negate": unary("Neg"), "floor": unary("Floor")}, path, tag="v1")
    assert sardonyx.Session(path).run([[1.5]])[0] == -1.5
    session = sardonyx.Session(path, "v1", use_default_entry_point=False)
    assert (session.entry_points(), session.entry_point, session.tag) == (["negate", "floor"], None, "v1")
    with pytest.raises(sardonyx.OptionsError, match=r"set_entry_point.*negate"):
        session.run([[1.5]])
    session.set_entry_point("floor")
    with pytest.raises(sardonyx.OptionsError, match=r"ceil.*negate"):
        session.set_entry_point("ceil")
    assert session.run([[1.5]])[0] == pickle.loads(pickle.dumps(session)).run([[1.5]])[0] == 1
    with pytest.raises(sardonyx.OptionsError, match="'both' has the entry points"):
        sardonyx.compile({"both": path}, tmp_path / "lossy.sdx")
    for source in (path, sardonyx.load(path)):
        with pytest.raises(sardonyx.OptionsError, match=r"v1.*v2"):
            sardonyx.Session(source, tag="v2")


def test_failures_are_typed(session, model, image, tmp_path):
    reshape = parse('bad (float[n] x, int64[2] s) => (float[a, b] y) { ["shaper"] y = Reshape(x, s) }')
    unknown = parse("unknown (float x) => (float y) { y = test.Unknown(x) }")
    cases = [
        (sardonyx.FileError, "absent", lambda: sardonyx.Session(tmp_path / "absent")),
        (sardonyx.ModelError, "empty", lambda: sardonyx.Session(b"")),
        (sardonyx.UnsupportedError, "Unknown", lambda: sardonyx.Session(unknown)),
        (sardonyx.OptionsError, "threads cannot be -1", lambda: sardonyx.Session(model, threads=-1)),
        (sardonyx.OptionsError, "fastest", lambda: sardonyx.Session(model, level="fastest")),
        (sardonyx.DeviceError, "NVIDIA|99", lambda: sardonyx.Session(model, device="cuda:99")),
        (sardonyx.OptionsError, "GPU", lambda: session.run([image], stream=1)),
        (sardonyx.OptionsError, "timeout -1", lambda: session.run([image], timeout=-1)),
        (TypeError, "thread.*threads", lambda: sardonyx.Session(model, thread=1)),
        (TypeError, "not int", lambda: sardonyx.Session(3)),
        (TypeError, "list or a dict", lambda: session.run(image)),
        (sardonyx.InputError, "picture.*image", lambda: session.run({"picture": image})),
        (sardonyx.InputError, "missing", lambda: session.run([])),
        (sardonyx.InputError, "2 inputs", lambda: session.run([image, image])),
        (sardonyx.InputError, "no output", lambda: session.run([image], ["odds"])),
        (sardonyx.InputError, "list of names", lambda: session.run([image], "probabilities")),
        (sardonyx.TimedOutError, "timed out", lambda: sardonyx.Session(COUNT).run(FOREVER, timeout=0.01)),
        (sardonyx.Error, "3", lambda: sardonyx.Session(COUNT, loop_limit=3).run(FOREVER)),
    ]
    for kind, message, call in cases:
        with pytest.raises(kind, match=message):
            call()
    with pytest.raises(sardonyx.OperatorError) as caught:
        sardonyx.Session(reshape).run([floats(1, 2), [3, 1]])
    assert pickle.loads(pickle.dumps(caught.value)).node == "shaper"


def test_an_input_with_a_default_is_given_by_name(caplog):
    session = sardonyx.Session(parse("f (float b, float x) => (float y) <float b = {10}> { y = Add(x, b) }"))
    assert [(port.has_default, port.required) for port in session.inputs] == [(True, False), (False, True)]
    assert session.run([1]) + session.run({"x": 1, "b": 2}) == [11, 3]
    assert [(record.name, record.levelname) for record in caplog.records] == [("sardonyx", "WARNING")]


def test_the_log_level(caplog, model, image):
    caplog.set_level(logging.DEBUG, "sardonyx")
    sardonyx.Session(model).run([image])
    assert not caplog.records
    sardonyx.Session(model, log_level=logging.DEBUG).run([image])
    assert "ran run_main_graph elapsed=" in caplog.text


def test_state():
    state = sardonyx.Session(STEP).state({"next": "sum"})
    assert state.value("sum") is None
    assert state.run({"x": [1], "sum": [10]}) == [-11]
    fork = state.copy()
    state.run({"x": [1]}, ["next"])[0][:] = 0
    state.value("sum")[:] = 0
    with pytest.raises(sardonyx.InputError):
        state.run({"x": [[1]]})
    assert (state.run([[1]]), fork.run([[5]])) == ([-13], [-16])
    state.reset()
    with pytest.raises(sardonyx.InputError, match="missing"):
        state.run([[1]])


def test_reports(model, image, capsys):
    session, events = sardonyx.Session(model, instrumentation=True), []
    session.run([image], profile=events)
    assert sum(event.flops for event in events) == 2 * (64 * 128 + 128 * 10)
    session.print_instrumentation()
    assert "Softmax" in capsys.readouterr().out
    with pytest.raises(sardonyx.OptionsError, match="instrumentation=True"):
        sardonyx.Session(model).print_instrumentation()
    timed = session.benchmark(runs=20, warmup=2)
    assert 0 < timed.min <= timed.median <= timed.p95 <= timed.p99 <= timed.max and timed.throughput > 1
    assert (timed.runs, session.latency().runs, session.benchmark([image], seconds=0).runs) == (20, 23, 5)
    memory = session.memory_info()
    assert (
        4 * 64 * 128 <= memory.packed_weights < memory.host_available <= memory.host_total and memory.buffers
    )
    session.release_buffers()
    assert session.memory_info().buffers == 0


def test_queued_runs_end_before_the_session_closes():
    async def awaited(future):
        return await asyncio.wrap_future(future)

    with sardonyx.Session(unary("Neg")) as session:
        futures = [session.run_async([[index]]) for index in range(20)]
        failing = session.run_async([])
        assert asyncio.run(awaited(futures[1])) == [-1]
    assert [future.result(0)[0][0] for future in futures] == list(range(0, -20, -1))
    assert isinstance(failing.exception(0), sardonyx.InputError)
    session.close()
    for call in (
        lambda: session.run([[1]]),
        session.entry_points,
        session.__enter__,
        lambda: pickle.dumps(session),
    ):
        with pytest.raises(sardonyx.InvalidatedError, match="closed"):
            call()


def test_a_pickle_holds_the_whole_model(model, image, session, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(onnx.load(model), path, save_as_external_data=True, location="weights")
    original = sardonyx.Session(path, threads=3, dimensions={"batch": 1})
    original.note = "kept"
    pickled = pickle.dumps(original)
    for file in tmp_path.iterdir():
        file.unlink()
    copy = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert (copy.threads, copy.inputs[0].shape, copy.note) == (3, (1, 8, 8), "kept")
    assert_allclose(copy.run([image])[0], session.run([image])[0], atol=1e-6)
    with pytest.raises(sardonyx.FileError, match="has changed"):
        pickle.dumps(original)


def test_a_pickle_is_of_the_program_as_it_was_compiled():
    module = unary(Scale(), by=3.0)
    session = sardonyx.Session(module)
    module.add_return("later", module.add_literal(0))
    assert pickle.loads(pickle.dumps(session)).run([[2]]) == [6]


def test_a_tensorflow_graph():
    def field(number, *parts):
        body = b"".join(parts)
        return bytes([number << 3 | 2, len(body)]) + body

    def node(name, operator, *more):
        return field(1, field(1, name), field(2, operator), *more)

    is_float = field(5, field(1, b"dtype"), field(2, b"\x30\x01"))
    graph = (
        node(b"x", b"Placeholder", is_float)
        + node(b"a", b"Neg", field(3, b"x"))
        + node(b"b", b"Relu", field(3, b"a"))
    )
    x = np.ones((1, 3, 2, 2), np.float32)
    session = sardonyx.Session(graph, shapes={"x": x.shape}, image_layout="nchw", output_names=["a"])
    assert_array_equal(session.run([x])[0], -x, strict=True)
    assert not sardonyx.Session(graph, shapes={"x": x.shape}).run([x])[0].any()
    with pytest.raises(sardonyx.OptionsError, match="TensorFlow"):
        sardonyx.Session(STEP, image_layout="nchw")


def test_the_command(model):
    assert "probabilities" in python("-m", "sardonyx", "inspect", model)
    for arguments, status in [(["inspect", "absent.onnx"], 1), (["--nonsense"], 2)]:
        assert (
            subprocess.run([sys.executable, "-m", "sardonyx", *arguments], capture_output=True).returncode
            == status
        )


def test_limits_are_named_and_the_session_goes_on(model):
    session = sardonyx.Session(unary("Neg"), limits={"tensor_bytes": 4})
    with pytest.raises(sardonyx.OutOfMemoryError, match="the limit tensor_bytes=4"):
        session.run([floats(1, 2)])
    assert_array_equal(session.run([floats(3)])[0], [-3])
    for read in [sardonyx.load, sardonyx.Session]:
        with pytest.raises(sardonyx.ModelError, match="the limit nodes=2"):
            read(model, limits={"nodes": 2})
    with pytest.raises(sardonyx.OptionsError, match='no limit "bytes"'):
        sardonyx.optimize(model, limits={"bytes": 1})


def test_a_file_that_is_not_mapped_may_be_truncated(model, image, tmp_path):
    (copy := tmp_path / "copy.onnx").write_bytes(model.read_bytes())
    program = sardonyx.load(copy, memory_map=False)
    copy.write_bytes(b"")
    assert_array_equal(sardonyx.Session(program).run([image])[0], sardonyx.Session(model).run([image])[0])
