"""ONNX's node tests, generated from the `onnx` package into a cache, in ONNX's own layout.

A test is NAME/model.onnx, NAME/data.json (its tolerances) and NAME/test_data_set_0/{input,output}_K.pb.
"""

import json
import re
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from common import CACHE

ROOT = CACHE / "sardonyx-conformance" / onnx.__version__
DATA = "test_data_set_0"
# A correct engine may fail these. They expect NumPy's random numbers, one decoder's rounding of a lossy
# format, or more precision than the expanded formula has.
UNFAIR = re.compile(
    r"test_(bernoulli.*|training_dropout(_default)?(_mask)?"
    r"|image_decoder_decode_jpeg_.*|logsoftmax_small_.*_expanded.*)"
)


class Codec(NamedTuple):
    parse: Callable[[bytes], Any]
    from_python: Callable[[Any, str], Any]
    to_python: Callable[[Any], Any]


def from_tensor(value: Any, name: str) -> onnx.TensorProto:
    return value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value), name)


CODECS: dict[str | None, Codec] = {
    "tensor_type": Codec(onnx.TensorProto.FromString, from_tensor, numpy_helper.to_array),
    "sequence_type": Codec(onnx.SequenceProto.FromString, numpy_helper.from_list, numpy_helper.to_list),
    "optional_type": Codec(
        onnx.OptionalProto.FromString, numpy_helper.from_optional, numpy_helper.to_optional
    ),
}


def all_tests() -> list[Path]:
    if not ROOT.exists():
        generate()
    return sorted(model.parent for model in ROOT.glob("*/model.onnx"))


def generate() -> None:
    from onnx.backend.test.case.node import collect_testcases

    print(f"generating {ROOT}", flush=True)
    ROOT.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT.parent) as scratch, warnings.catch_warnings(action="ignore"):
        draft = Path(scratch, "tests")
        for test in collect_testcases(None):
            if not UNFAIR.fullmatch(test.name):
                write_test(draft / test.name, test)
        # Another run may have finished first.
        if not ROOT.exists():
            draft.rename(ROOT)


def write_test(folder: Path, test: Any) -> None:
    (folder / DATA).mkdir(parents=True)
    (folder / "model.onnx").write_bytes(test.model.SerializeToString())
    (folder / "data.json").write_text(json.dumps({"rtol": test.rtol, "atol": test.atol}))
    graph, (inputs, outputs) = test.model.graph, test.data_sets[0]
    weights = {tensor.name for tensor in graph.initializer}
    required = [info for info in graph.input if info.name not in weights]
    for role, infos, values in [("input", required, inputs), ("output", graph.output, outputs)]:
        for k, (info, value) in enumerate(zip(infos, values, strict=False)):
            message = CODECS[info.type.WhichOneof("value")].from_python(value, info.name)
            (folder / DATA / f"{role}_{k}.pb").write_bytes(message.SerializeToString())


def read_outputs(folder: Path, infos: Iterable[onnx.ValueInfoProto]) -> list[Any]:
    codecs = enumerate(CODECS[info.type.WhichOneof("value")] for info in infos)
    return [codec.to_python(codec.parse((folder / f"output_{k}.pb").read_bytes())) for k, codec in codecs]


def same(got: Any, want: Any, rtol: float, atol: float) -> bool:
    """Compares arrays, lists of them, or `None` for an empty optional."""
    if want is None or got is None:
        return got is want
    if isinstance(want, list):
        alike = isinstance(got, list) and len(got) == len(want)
        return alike and all(same(g, w, rtol, atol) for g, w in zip(got, want, strict=True))
    if isinstance(got, list) or got.shape != want.shape or got.dtype != want.dtype:
        return False
    if want.dtype.kind in "OUSbiu":
        return np.array_equal(got, want)
    # A half-precision reference is off by its own rounding.
    rtol = max(rtol, {"bfloat16": 2**-6, "float16": 2**-9}.get(want.dtype.name, 0))
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    return np.allclose(got.astype(wide), want.astype(wide), rtol, atol, equal_nan=True)
