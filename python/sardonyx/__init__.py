"""Sardonyx runs ONNX models.

>>> session = sardonyx.Session("examples/digits/model.onnx")
>>> (probabilities,) = session.run({"image": np.zeros((1, 8, 8), np.float32)})
>>> probabilities.shape
(1, 10)

`sardonyx.ort` has the API of onnxruntime, `sardonyx.backend` that of ONNX's backends, and `sardonyx.ray`
spreads a model over a cluster.
"""

from ._context import Context
from ._custom import Operator
from ._module import Module
from ._native import VERSION, CancelToken, Tensor
from ._operation import Operation, Result, Value
from ._options import CompileOptions, Limits, ParseOptions, RunOptions
from ._program import Program, load, unsupported_operators
from ._session import Session, devices
from ._state import State
from ._tools import Transformed, compile, optimize, quantize
from ._types import Device, Dimension, Event, Latency, MemoryInfo, Metadata, Port, Type
from .errors import (
    CancelledError,
    DeviceError,
    Error,
    FileError,
    InputError,
    InternalError,
    InvalidatedError,
    ModelError,
    OperatorError,
    OptionsError,
    OutOfMemoryError,
    TimedOutError,
    UnsupportedError,
)

__version__ = VERSION
__all__ = [
    "CancelToken",
    "CancelledError",
    "CompileOptions",
    "Context",
    "Device",
    "DeviceError",
    "Dimension",
    "Error",
    "Event",
    "FileError",
    "InputError",
    "InternalError",
    "InvalidatedError",
    "Latency",
    "Limits",
    "MemoryInfo",
    "Metadata",
    "ModelError",
    "Module",
    "Operation",
    "Operator",
    "OperatorError",
    "OptionsError",
    "OutOfMemoryError",
    "ParseOptions",
    "Port",
    "Program",
    "Result",
    "RunOptions",
    "Session",
    "State",
    "Tensor",
    "TimedOutError",
    "Transformed",
    "Type",
    "UnsupportedError",
    "Value",
    "compile",
    "devices",
    "load",
    "optimize",
    "quantize",
    "unsupported_operators",
]
