"""Our exceptions as those of onnxruntime."""

from collections.abc import Iterator
from contextlib import contextmanager

from .. import errors
from .capi import onnxruntime_pybind11_state as state

# Each exception's status code and its name, which applications look for in messages.
_STATUSES: dict[type[Exception], str] = {
    state.Fail: "1 : FAIL",
    state.InvalidArgument: "2 : INVALID_ARGUMENT",
    state.NoSuchFile: "3 : NO_SUCHFILE",
    state.EngineError: "5 : ENGINE_ERROR",
    state.RuntimeException: "6 : RUNTIME_EXCEPTION",
    state.InvalidProtobuf: "7 : INVALID_PROTOBUF",
    state.NotImplemented: "9 : NOT_IMPLEMENTED",
    state.InvalidGraph: "10 : INVALID_GRAPH",
    state.EPFail: "11 : EP_FAIL",
}
_COUNTERPARTS: dict[type[Exception], type[Exception]] = {
    errors.InputError: state.InvalidArgument,
    errors.FileError: state.NoSuchFile,
    errors.InternalError: state.EngineError,
    errors.OutOfMemoryError: state.RuntimeException,
    errors.DeviceError: state.EPFail,
    errors.UnsupportedError: state.NotImplemented,
    errors.ModelError: state.InvalidGraph,
}


def failure(kind: type[Exception], message: object) -> Exception:
    return kind(f"[ONNXRuntimeError] : {_STATUSES[kind]} : {message}")


def counterpart(error: errors.Error) -> Exception:
    message = "\n  ".join([str(error), *getattr(error, "__notes__", ())])
    return failure(_COUNTERPARTS.get(type(error), state.Fail), message)


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except errors.Error as error:
        raise counterpart(error) from error
