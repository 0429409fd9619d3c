"""Programs: what is built or loaded, and then compiled."""

from __future__ import annotations

from typing import Any, TypeAlias, Unpack
from weakref import WeakValueDictionary

from . import _native
from ._context import Context
from ._module import IDENTITY, Module
from ._options import CompileOptions, ParseOptions, Path, Source, path_or_bytes
from ._types import Metadata


class Program:
    """Named modules, of which some are entry points that a `Session` can run.

    `Program()` has an empty main module, and `Program(module)` a copy of that one.

    >>> program = sardonyx.Program()
    >>> for module, operator in [(program.main, "Neg"), (program.add_entry_point("abs"), "Abs")]:
    ...     module.add_return("y", module.add(operator, module.add_parameter("x", "i64", [])))
    >>> program.entry_points()
    ['run_main_graph', 'abs']
    >>> sardonyx.load(program.to_bytes()) == program
    True
    """

    def __init__(self, main: Module | None = None, *, context: Context | None = None) -> None:
        self._native = _native.Program() if main is None else main._native.to_program()
        self._modules: WeakValueDictionary[int, Module] = WeakValueDictionary()
        self.context = context or Context()
        """What watches this program's module and operation objects."""

    @classmethod
    def _wrapping(cls, native: _native.Program, context: Context | None = None) -> Program:
        program = cls(context=context)
        program._native = native
        return program

    def module(self, name: str) -> Module:
        """The module of this name. One module is always the same object."""
        native, index = self._native.module(name), self._native.module_names().index(name)
        with IDENTITY:
            known = self._modules.get(index)
            return known or self._modules.setdefault(index, Module._wrapping(native, self.context, self))

    @property
    def main(self) -> Module:
        """The main module, which is the default entry point."""
        return self.module(self._native.module_names()[0])

    @property
    def modules(self) -> list[Module]:
        """The modules, the main one first."""
        return [self.module(name) for name in self._native.module_names()]

    @property
    def metadata(self) -> Metadata:
        """What the main module's file said about it."""
        return self._native.metadata()

    @property
    def tag(self) -> str | None:
        """A label that can be checked when the saved program is loaded."""
        return self._native.tag()

    @tag.setter
    def tag(self, tag: str) -> None:
        self._native.set_tag(tag)

    def entry_points(self) -> list[str]:
        """The names of the entry points, the default one first."""
        return self._native.entry_points()

    def add_entry_point(self, name: str, module: Module | None = None) -> Module:
        """Adds a module that sessions can run: an empty one, or a copy of `module`."""
        self._native.add_module(name, (module or Module())._native, True)
        return self.module(name)

    def add_module(self, name: str, module: Module | None = None) -> Module:
        """As `add_entry_point`, for a module that is only a branch or a loop's body."""
        self._native.add_module(name, (module or Module())._native, False)
        return self.module(name)

    def rename(self, name: str, new_name: str) -> None:
        """Gives a module another name."""
        self._native.rename(name, new_name)

    def save(self, path: Path, *, json: bool = False, compiled_for: CompileOptions | None = None) -> None:
        """Writes an `.sdx` file, atomically.

        With `compiled_for`, even if it is `{}`, the file also holds the optimized graphs and packed weights,
        which a session with those options on such a machine maps instead of compiling.
        """
        self._native.save(path, json, compiled_for)

    def to_bytes(self, *, json: bool = False, compiled_for: CompileOptions | None = None) -> bytes:
        """The bytes that `save` would write."""
        return self._native.to_bytes(json, compiled_for)

    def save_onnx(self, path: Path, *, opset: int | None = None, external_data: bool = False) -> None:
        """Writes an ONNX file, at the model's own opset unless another from 13 on is given.

        Large weights go to a file beside it if `external_data` says so, or past 2 GiB.
        """
        self._native.save_onnx(path, opset, external_data)

    def to_onnx(self, *, opset: int | None = None) -> bytes:
        """The bytes of an ONNX file."""
        return self._native.to_onnx(opset)

    def copy(self) -> Program:
        """A program that can be changed on its own. The literals' elements are shared."""
        return Program._wrapping(self._native.copy(), self.context)

    __copy__ = copy

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.to_bytes(), self._native.operators())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self._native.equals(other._native)

    def __str__(self) -> str:
        return self._native.text()

    def __repr__(self) -> str:
        return f"<sardonyx.Program with entry points {self.entry_points()}>"


Model: TypeAlias = Source | Program | Module


def _unpickle(saved: bytes, operators: list[Any]) -> Program:
    return load(saved, operators=operators)


def load(
    source: Source, *, tag: str | None = None, context: Context | None = None, **options: Unpack[ParseOptions]
) -> Program:
    """Reads a model from a path, bytes or a `ModelProto`. Its format is recognised by its content.

    A file's weights are mapped, not copied, so it must not be rewritten in place while they are in use.

    >>> sardonyx.load(model, dimensions={"batch": 4}).main.outputs[0].shape
    (4, 10)
    """
    return Program._wrapping(_native.Program.load(path_or_bytes(source), {**options, "tag": tag}), context)


def as_program(model: Model) -> Program:
    if isinstance(model, Program):
        return model
    return Program(model, context=model.context) if isinstance(model, Module) else load(model)


def unsupported_operators(path: Path, **options: Unpack[ParseOptions]) -> dict[str, int]:
    """The operators of an ONNX file that cannot be run, each with its number of nodes."""
    return _native.unsupported_operators(path, options)
