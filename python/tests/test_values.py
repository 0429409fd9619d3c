"""What goes into a run and what comes out."""

import sys
import weakref

import ml_dtypes
import numpy as np
import pytest
from models import STEP, Foreign, floats, parse, unary
from numpy.testing import assert_array_equal

import sardonyx
from sardonyx._types import ELEMENT_TYPES


@pytest.mark.parametrize("element", [e for e in ELEMENT_TYPES if e.name != "string"], ids=lambda e: e.name)
def test_every_type_goes_through(element):
    dtype = np.dtype(getattr(ml_dtypes, element.numpy, element.numpy))
    x = np.array([[1, 2 if element.name == "f8e8m0" else 0, -1 if element.name[0] == "i" else 1]]).astype(
        dtype
    )
    (y,) = sardonyx.Session(unary("Transpose", element.name, [1, 3])).run([x])
    assert y.dtype == dtype
    assert y.tobytes() == x.tobytes() and y.shape == (3, 1)


def test_the_table_of_types_is_in_the_order_of_onnx():
    import onnx

    names = [onnx.TensorProto.DataType.Name(code + 1).lower() for code in range(len(ELEMENT_TYPES))]
    assert names == [element.onnx for element in ELEMENT_TYPES]


BASE = np.arange(48, dtype=np.float32).reshape(6, 8)
LAYOUTS = {
    "plain": BASE,
    "transposed": BASE.T,
    "stepped": BASE[::2, 1::3],
    "reversed": BASE[::-1, ::-1],
    "broadcast": np.broadcast_to(BASE[0], (3, 8)),
    "empty": BASE[:0],
    "misaligned": np.frombuffer(b"\0" + BASE.tobytes(), np.float32, offset=1).reshape(6, 8),
    "swapped": BASE.astype(BASE.dtype.newbyteorder()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read(layout):
    session, x = sardonyx.Session(unary("Neg", shape=["a", "b"])), LAYOUTS[layout]
    assert_array_equal(session.run([x])[0], -x.astype(np.float32), strict=True)
    if layout != "swapped":
        assert_array_equal(session.run([Foreign(x)])[0], -x, strict=True)


def test_a_large_run_copies_nothing():
    import tracemalloc

    session, x = sardonyx.Session(unary("Neg"), threads=1), np.ones(1 << 20, np.float32)
    tracemalloc.start()
    (y,) = session.run([x])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000 and session.memory_info().buffers == x.nbytes
    address = y.ctypes.data
    del y
    assert session.run([x])[0].ctypes.data == address, "the engine's buffer is given out again"


@pytest.mark.parametrize("level", ["none", "all"])
def test_outputs_are_the_callers_to_keep_and_change(level):
    model = parse("""outputs (float[2] x, bool c) => (float[2] y, float[2] again, float[2] same,
            float[2] fixed, float[2] chosen, seq(float[2]) list) {
        y = Neg(x)  again = Identity(y)  same = Identity(x)  fixed = Constant<value = float[2] {5, 6}>()
        chosen = If(c) <then_branch = t () => (float[2] a) { a = Constant<value = float[2] {7, 8}>() },
                        else_branch = e () => (float[2] b) { b = Abs(x) }>
        list = SequenceConstruct(y, fixed)
    }""")
    session, x, kept = sardonyx.Session(model, level=level), floats(1, 2), []
    expected = [[-1, -2], [-1, -2], [1, 2], [5, 6], [7, 8], [-1, -2], [5, 6]]
    for _ in range(4):
        *arrays, items = session.run([x, True])
        for array, values in zip(arrays + items, expected, strict=True):
            assert array.tolist() == values
            array[:] = 99
            kept.append(array)
    session.close()
    assert x.tolist() == [1, 2] and all(array.tolist() == [99, 99] for array in kept)


def test_an_output_that_is_named_twice_is_two_arrays():
    first, second = sardonyx.Session(unary("Neg")).run([[1]], ["y", "y"])
    first[:] = 99
    assert second.tolist() == [-1]


def test_a_run_keeps_no_reference():
    session, x = sardonyx.Session(STEP), floats(1, 2)
    counts = sys.getrefcount(x), sys.getrefcount(x.dtype)
    for _ in range(50):
        session.run([x, Foreign(x)])
    assert (sys.getrefcount(x), sys.getrefcount(x.dtype)) == counts
    gone = weakref.ref(x)
    del x
    assert gone() is None


def test_lists_take_the_inputs_type_unless_they_would_change():
    session = sardonyx.Session(unary("Abs", "i8"))
    assert_array_equal(session.run([[1, -2.0]])[0], np.array([1, 2], np.int8), strict=True)
    for values, message in [
        ([1.5], "1.5 is not"),
        ([300], "300 is not"),
        (["1"], "numbers"),
        ([[1], []], "array"),
    ]:
        with pytest.raises(sardonyx.InputError, match=message) as caught:
            session.run([values])
        assert caught.value.__notes__ == ['for input "x"']
    with pytest.raises(sardonyx.InputError, match=r'"x" is i64\[1\], but the model takes i8'):
        session.run([np.array([1], np.int64)])
    with pytest.raises(sardonyx.InputError, match="datetime64"):
        session.run([np.array([1], "datetime64[s]")])


def test_large_numbers_in_lists_are_exact_or_refused():
    for dtype, values in [("u64", [2**64 - 1, 2**63 + 1, 1]), ("i64", [2**62 + 1, 2.0])]:
        assert sardonyx.Session(unary("Identity", dtype)).run([values])[0].tolist() == values
    for dtype, values in [("u64", [2**63, -1]), ("i64", [2**62, 0.5]), ("f16", [70000]), ("f32", [1e39])]:
        with pytest.raises(sardonyx.InputError, match=f"not a value of type {dtype}"):
            sardonyx.Session(unary("Identity", dtype)).run([values])


@pytest.mark.parametrize("dtype", [object, str, bytes, np.dtypes.StringDType(), list])
def test_strings(dtype):
    rows = [["a", "bc"], ["", "d" if dtype is bytes else "é"]]
    session = sardonyx.Session(unary("Transpose", "string", [2, 2]))
    (y,) = session.run([rows if dtype is list else np.array(rows, dtype).T.copy().T])
    assert y.dtype == object and y.T.tolist() == rows
    with pytest.raises(sardonyx.InputError, match="UTF-8 text, not 3"):
        session.run([np.array([["a", 3], ["", ""]], object)])


def test_containers():
    model = parse("""containers (seq(float[]) items, map(string, float[]) counts, optional(float[]) maybe)
            => (seq(float[]) more, float[] vector, seq(map(int64, float[])) maps, bool has) {
        vector = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(counts)
        more = SequenceInsert(items, vector)
        maps = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 9]>(vector)
        has = OptionalHasElement(maybe)
    }""")
    session = sardonyx.Session(model)
    more, _, maps, has = session.run([[floats(1), [2, 3]], {"b": 0.5}, None])
    assert ([item.tolist() for item in more], maps, has) == (
        [[1], [2, 3], [[0, 0.5]]],
        [{4: 0, 9: 0.5}],
        False,
    )
    assert session.run({"items": [], "counts": {}, "maybe": floats(1)}, ["has"]) == [True]


def test_tensors_are_shared_through_dlpack():
    session = sardonyx.Session(unary("Neg"))
    (y,) = session.run([floats(1, 2)], tensors=True)
    assert (y.dtype, y.shape, y.device, y.__dlpack_device__()) == ("f32", (2,), "cpu", (1, 0))
    shared = np.from_dlpack(y)
    assert shared.ctypes.data == y.data_ptr() == y.numpy().ctypes.data
    assert np.from_dlpack(y, copy=True).ctypes.data != y.data_ptr()
    assert np.asarray(y).ctypes.data == y.data_ptr() != np.array(y).ctypes.data
    assert_array_equal(np.asarray(y, np.float64), np.array([-1.0, -2.0]), strict=True)
    y.copy_from([3, 4])
    assert session.run([y])[0].tolist() == [-3, -4]
    del y
    session.run([floats(0, 0)])
    assert shared.tolist() == [3, 4]


def test_dlpack_without_versions_and_beyond_numpy():
    class Old(Foreign):
        def __dlpack__(self):
            return self.array.__dlpack__()

    x = sardonyx.Tensor(np.array([1.5, -2], ml_dtypes.bfloat16))
    assert sardonyx.Session(unary("Neg", "bf16")).run([Old(x)])[0].tolist() == [-1.5, 2]


def test_outputs_go_to_the_callers_buffers():
    session, x, total, y = sardonyx.Session(STEP), floats(1, 2), floats(0, 0), floats(0, 0)
    for _ in range(3):
        assert session.run_into([x, total], {"next": total, "y": Foreign(y)}) == []
    assert (total.tolist(), y.tolist()) == ([3, 6], [-3, -6])
    assert session.run_into([x, x], {"y": y}, ["next"])[0].tolist() == [2, 4]
    refused = {
        "contiguous": {"y": np.zeros(4, np.float32)[::2]},
        "read-only": {"y": np.frombuffer(bytes(8), np.float32)},
        "overlaps": {"y": y, "next": y},
        r"its buffer is f32\[3\]": {"y": floats(0, 0, 0)},
        "array of numbers": {"y": [0.0, 0.0]},
        "byte order": {"y": y.astype(y.dtype.newbyteorder())},
    }
    for message, buffers in refused.items():
        with pytest.raises(sardonyx.InputError, match=message):
            session.run_into([x, x], buffers)
