"""The exceptions of onnxruntime. That of Sardonyx is the `__cause__` of each."""

import sys
from typing import Any


class Fail(Exception):
    """A run failed or was terminated, or an option cannot be honoured."""


class InvalidArgument(Exception):
    """An input or an output's name does not suit the model."""


class NoSuchFile(Exception):
    """A file could not be read or written."""


class InvalidProtobuf(Exception):
    """The bytes are not a model."""


class InvalidGraph(Exception):
    """The model is malformed."""


class NotImplemented(Exception):
    """The model or the request needs something that is not there."""


class RuntimeException(Exception):
    """Memory ran out."""


class EngineError(Exception):
    """Sardonyx broke one of its own invariants."""


class EPFail(Exception):
    """A GPU, its driver or its compiler failed."""


# Never raised, but named in applications' `except` clauses.
class NoModel(Exception): ...


class ModelLoaded(Exception): ...


class NotFound(Exception): ...


class DeviceReset(Exception): ...


class ModelLoadCanceled(Exception): ...


class ModelRequiresCompilation(Exception): ...


def __getattr__(name: str) -> Any:
    """The original also has the package's classes and functions."""
    package = sys.modules[__name__.rsplit(".", 2)[0]]
    if name not in getattr(package, "__all__", ()):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(package, name)
