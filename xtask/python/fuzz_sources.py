"""Fills a folder with the files that the fuzz targets make their seeds from, each as `KIND/TOPIC-NUMBER`."""

import base64
import io
import json
import re
import struct
import sys
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

import node_tests
from common import Array
from compare_parity import all_cases

Sources = Iterator[tuple[str, bytes]]
MOST_BYTES = 12_000
# The parameters and the node of operators that no small test has.
RARE = [
    ("", "RandomNormal(shape=[2, 3], scale=2.0, seed=1.0)"),
    ("%x: f32[n, 3]", "RandomNormalLike(%x, mean=1.0, seed=1.0)"),
    ("%x: f32[n, 3]", "RandomUniformLike(%x, low=0.0, high=2.0, seed=1.0)"),
    ("%x: f32[n, 3]", "Bernoulli(%x, dtype=bool, seed=1.0)"),
    ("%x: f32[n, 3]", "Multinomial(%x, sample_size=2, seed=1.0)"),
    ("%x: f32[n, 2]", "ai.onnx.ml.ZipMap(%x, classlabels_int64s=[0, 1])"),
    ("%x: map<i64, f32>", "ai.onnx.ml.DictVectorizer(%x, int64_vocabulary=[0, 1])"),
    ("%x: map<i64, f32>", 'ai.onnx.ml.CastMap(%x, map_form="SPARSE", max_map=3)'),
    ("%x: u8[n, 3], %s: f32[]", "com.microsoft.MatMulIntegerToFloat(%x, i8[3, 2]{1}, %s, %s)"),
]


def with_inputs(model: onnx.ModelProto, inputs: list[onnx.TensorProto]) -> tuple[str, bytes]:
    """The inputs become initializers, which the target `run` takes out again and feeds."""
    model.graph.initializer.extend(inputs)
    return model.graph.node[-1].op_type, model.SerializeToString()


def onnx_models() -> Sources:
    for test in node_tests.all_tests():
        if test.name.endswith("_expanded") and len(test.name) % 4:
            continue  # These are long and much alike, so a quarter will do.
        model = onnx.load(test / "model.onnx")
        names = {info.name for info in model.graph.input if info.type.HasField("tensor_type")}
        files = sorted((test / node_tests.DATA).glob("input_*.pb"))
        inputs = [onnx.load_tensor(file) for file in files] if len(names) == len(files) else []
        yield with_inputs(model, inputs)
    for _, case in all_cases():
        inputs = [node_tests.from_tensor(as_onnx(value), name) for name, value in case.inputs.items()]
        yield with_inputs(onnx.ModelProto.FromString(case.model.SerializeToString()), inputs)


def as_onnx(value: Array) -> Array:
    return value.astype(object) if value.dtype.kind == "U" else value


def text_graphs() -> Sources:
    """Every graph in the files of cases, the expected results of passes among them."""
    for parameters, node in RARE:
        yield node.split("(")[0].split(".")[-1], f"graph({parameters}) {{ %y = {node} return %y }}".encode()
    for file in sorted(Path().glob("[or]*/tests/**/cases/*.txt")):
        text = file.read_text()
        for graph in re.findall(
            r"^(?:opset \d+ )?graph\((?:[^\n]*\}$|.*?^\})", text, re.MULTILINE | re.DOTALL
        ):
            operators = re.findall(r"= (?:[a-z.]+\.)?([A-Z]\w*)", graph)
            yield max(operators, key=len, default="none"), graph.encode()


def frozen_graphs() -> Sources:
    for file in sorted(Path("tf-import/tests/fixtures").glob("*.jsonl")):
        for line in file.read_text().splitlines():
            yield file.stem, base64.b64decode(json.loads(line)["graph"])


def tensor_files() -> Sources:
    """The topic is the end of the file's name."""
    table = np.arange(6).reshape(2, 3)
    numbers = [table.astype(code) for code in ["f4", ">f8", "i8", "u1", "?", "c8"]]
    for array in [*numbers, table.astype("f2").T, np.zeros((0, 3)), np.array(1), table.astype("U2")]:
        files = [io.BytesIO() for _ in range(3)]
        np.save(files[0], array)
        np.savez(files[1], array)
        np.savez_compressed(files[2], x=array, y=table[0])
        yield from zip(["npy", "npz", "npz"], (file.getvalue() for file in files), strict=True)

    tensors = [numpy_helper.from_array(table.astype(code), "x") for code in ["f4", "i8", "f2"]]
    keyed = [numpy_helper.from_dict({key: np.array(1, "f4")}) for key in ["a", 1]]
    nested: list[Any] = [numpy_helper.from_list([table]), numpy_helper.from_optional([table])]
    nested += [onnx.SequenceProto(elem_type=onnx.SequenceProto.MAP, map_values=keyed[1:])]
    yield from (("pb", message.SerializeToString()) for message in nested + tensors + keyed)

    for code, shape in [("F32", [2, 3]), ("BF16", [12]), ("BOOL", [1, 24])]:
        entry = {"dtype": code, "shape": shape, "data_offsets": [0, 24]}
        header = json.dumps({"__metadata__": {}, "x": entry}).encode()
        yield "safetensors", struct.pack("<Q", len(header)) + header + bytes(24)

    for channels, width in [(1, 1), (2, 2), (3, 3), (2, 4)]:
        file = io.BytesIO()
        with wave.open(file, "wb") as sound:
            sound.setparams((channels, width, 8000, 0, "NONE", ""))
            sound.writeframes(bytes(range(72)))
        yield "wav", file.getvalue()

    values = [table.tolist(), [["a"], ["NaN"]], {"x": [1.5], "y": [1], "z": ["a"]}, [{"1": 2.5}], None, True]
    yield from (("json", json.dumps(value).encode()) for value in values)
    tables = [
        "1,2,3\n4,5,6\n",
        "x;y;z\r\n1,5;2;a\r\n",
        ',0,1\n0,"1,000.5",-2e3\n',
        "sep=|\n# title\n1|true",
        "1 2\n3 4",
    ]
    yield from (("csv", text.encode(code)) for text in tables for code in ["utf-8", "utf-16"])


def main() -> None:
    kinds = {"onnx": onnx_models, "text": text_graphs, "tensorflow": frozen_graphs, "tensors": tensor_files}
    for kind, sources in kinds.items():
        folder = Path(sys.argv[1], kind)
        folder.mkdir(parents=True)
        for number, (topic, contents) in enumerate(sources()):
            if len(contents) <= MOST_BYTES:
                (folder / f"{topic}-{number}").write_bytes(contents)


if __name__ == "__main__":
    main()
