"""The inference API of onnxruntime, run by Sardonyx.

>>> import sardonyx.ort as ort
>>> digits = ort.InferenceSession(model, providers=["CPUExecutionProvider"])
>>> digits.run(None, {"image": image})[0].shape
(1, 10)

For code that imports `onnxruntime` itself, call `install()` first, or start the program with
`python -m sardonyx.ort app.py`.
"""

from . import capi
from ._binding import IOBinding
from ._install import install
from ._logs import (
    disable_telemetry_events,
    enable_telemetry_events,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from ._metadata import ModelMetadata, NodeArg
from ._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from ._providers import (
    API_VERSION,
    get_all_providers,
    get_available_providers,
    get_build_info,
    get_device,
    get_version_string,
    preload_dlls,
)
from ._session import InferenceSession
from ._value import OrtValue

__version__ = API_VERSION
__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "install",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
