"""Taking the place of onnxruntime."""

import sys
import warnings
from pathlib import Path

from .capi import onnxruntime_pybind11_state

# Holds a module and a distribution named `onnxruntime`, for new processes and for `importlib.metadata`.
ALIAS_FOLDER = str(Path(__file__).with_name("_alias"))


def install() -> None:
    """Makes `import onnxruntime` give this package, even where the real one is installed.

    It holds in this process and in the workers of `multiprocessing`. Call it before importing what uses
    onnxruntime: a module that already has the real one keeps it.
    """
    package = sys.modules[__name__.rpartition(".")[0]]
    previous = sys.modules.get("onnxruntime")
    if previous is not package:
        if hasattr(previous, "InferenceSession"):
            warnings.warn("onnxruntime is already imported, and what has imported it keeps it", stacklevel=2)
        for name in [name for name in sys.modules if name.startswith("onnxruntime.")]:
            del sys.modules[name]
    sys.modules.update(
        {
            "onnxruntime": package,
            "onnxruntime.capi": package.capi,
            "onnxruntime.capi.onnxruntime_pybind11_state": onnxruntime_pybind11_state,
            "onnxruntime.capi._pybind_state": onnxruntime_pybind11_state,
            "onnxruntime.capi.onnxruntime_inference_collection": package,
        }
    )
    if ALIAS_FOLDER not in sys.path:
        sys.path.insert(0, ALIAS_FOLDER)
