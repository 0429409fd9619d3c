"""Reading a model as onnxruntime's options ask."""

import os
from pathlib import Path
from typing import Any

from .. import _native, errors
from ._errors import failure
from ._options import SessionOptions
from .capi import onnxruntime_pybind11_state as state


class Model:
    """The bytes of an ONNX file.

    They are read, not mapped, since an application written for onnxruntime may rewrite the file later.
    """

    def __init__(self, path_or_bytes: str | bytes | os.PathLike[str], options: SessionOptions) -> None:
        self._parsing: dict[str, Any] = {}
        if isinstance(path_or_bytes, bytes):
            self._bytes, name = path_or_bytes, "the model"
            key = "session.model_external_initializers_file_folder_path"
            self._parsing["external_data"] = options._entries.get(key)
        else:
            path = Path(path_or_bytes)
            try:
                self._bytes, name = path.read_bytes(), str(path)
            except OSError as cause:
                raise failure(state.NoSuchFile, f"cannot read {path}: {cause.strerror}") from cause
            self._parsing["external_data"] = path.parent
        try:
            self.graph_name, self.graph_description, denotations = _native.describe(self._bytes)
        except errors.ModelError as cause:
            raise failure(state.InvalidProtobuf, f"cannot load {name}: {cause}") from cause
        if options._initializers:
            self._bytes = _native.replace_initializers(self._bytes, options._initializers)
        lengths = {
            name: options._by_name.get(name, options._by_denotation.get(denotation.lower()))
            for name, denotation in denotations.items()
        }
        self._parsing["dimensions"] = {name: length for name, length in lengths.items() if length is not None}

    def compile(self, options: dict[str, Any]) -> _native.Engine:
        return _native.Engine.load(self._bytes, {**self._parsing, **options})

    def save_optimized(self, path: str, level: str) -> None:
        optimized, _ = _native.optimize(_native.Program.load(self._bytes, self._parsing), {"level": level})
        optimized.save_onnx(path, None, False)
