"""The exceptions of Sardonyx. Each is also the built-in exception that fits it, if one does."""


class Error(Exception):
    """The base of them all."""

    node: str | None = None
    """The name of the innermost node that failed, if a node did."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class ModelError(Error, ValueError):
    """The model is malformed."""


class UnsupportedError(Error, NotImplementedError):
    """The model or the request is valid, but needs something that is not there."""


class InputError(Error, ValueError):
    """An input is missing, unknown, or not of the declared type and shape."""


class OperatorError(Error, ValueError):
    """An operator cannot be applied to what reached it. A custom operator's exception is the `__cause__`."""


class OptionsError(Error, ValueError):
    """An option or argument has a value that cannot be honoured."""


class InvalidatedError(Error, RuntimeError):
    """The session was closed, or the operation was erased or invalidated."""


class OutOfMemoryError(Error, MemoryError):
    """A tensor is too large to allocate."""


class DeviceError(Error, RuntimeError):
    """A GPU, its driver or its compiler is missing or failed."""


class CancelledError(Error):
    """The run was cancelled."""


class TimedOutError(Error, TimeoutError):
    """The run passed its time limit."""


class InternalError(Error, RuntimeError):
    """Sardonyx broke one of its own invariants."""
