"""Where a session came from, which is what pickling it needs."""

from pathlib import Path
from typing import Any

from . import _native
from ._module import Module
from ._options import CompileOptions, path_or_bytes
from ._program import Model, Program, as_program
from .errors import FileError, OptionsError


class Origin:
    """A model as it was when a session was made of it, and the options."""

    def __init__(self, model: Model, tag: str | None, options: dict[str, Any]) -> None:
        self._tag, self._options = tag, options
        self._source: _native.Program | Path | bytes
        if isinstance(model, Program | Module):
            self._source = as_program(model)._native.copy()
        elif isinstance(source := path_or_bytes(model), bytes):
            self._source = source
        else:
            self._source = Path(source).absolute()
        self._stamp = self._stamp_of_file()

    def _stamp_of_file(self) -> tuple[int, int] | None:
        try:
            status = self._source.stat() if isinstance(self._source, Path) else None
        except OSError:
            return None
        return status and (status.st_size, status.st_mtime_ns)

    def compile(self) -> _native.Engine:
        if not isinstance(self._source, _native.Program):
            return _native.Engine.load(self._source, {**self._options, "tag": self._tag})
        if self._tag not in (None, self._source.tag()):
            raise OptionsError(f"the program's tag is {self._source.tag()!r}, not {self._tag!r}")
        return _native.Engine.compile(self._source, self._options)

    def portable(self) -> tuple[Program, dict[str, Any]]:
        """The program with all its weights, which another machine may lack, and the options to compile it."""
        compiling = {
            key: value for key, value in self._options.items() if key in CompileOptions.__annotations__
        }
        if isinstance(self._source, _native.Program):
            return Program._wrapping(self._source), compiling
        if self._stamp != self._stamp_of_file():
            raise FileError(f"cannot pickle the session: {self._source!s} has changed since it was loaded")
        parsing = {key: value for key, value in self._options.items() if key not in compiling}
        return Program._wrapping(_native.Program.load(self._source, parsing)), compiling
