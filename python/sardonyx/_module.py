"""One graph of a program."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from numpy.typing import DTypeLike

from . import _native
from ._context import Context
from ._custom import Operator
from ._operation import Operation, Result, Value
from ._types import DimensionLike, Port, as_array, converted, dtype_name
from .errors import InvalidatedError, OptionsError

# Held while an object is looked for and made, so that two threads get the same one.
IDENTITY = threading.RLock()


class Module:
    """Parameters, literals, operations and what is returned.

    Shapes are inferred as operations are added, so an error comes from the call that causes it, and a call
    that fails changes nothing. `Module()` makes one outside any program, such as a branch of an `If`.

    >>> main = sardonyx.Module()
    >>> x = main.add_parameter("x", np.float32, ["n", 3])
    >>> y = main.add("Transpose", main.add("Mul", x, main.add_literal(2.0)), perm=[1, 0])
    >>> y
    <Transpose: f32[3, 'n']>
    >>> main.add_return("y", y)
    >>> [operation.kind for operation in main]
    ['Parameter', 'Literal', 'Mul', 'Transpose']
    """

    def __init__(self, *, context: Context | None = None) -> None:
        self._attach(main_of(_native.Program()), context or Context(), None)

    @classmethod
    def _wrapping(cls, native: _native.Module, context: Context, owner: object) -> Module:
        module = cls.__new__(cls)
        module._attach(native, context, owner)
        return module

    def _attach(self, native: _native.Module, context: Context, owner: object) -> None:
        self._native = native
        # The program or, for a branch or a body, the outer module: whichever knows this object's identity.
        self._owner = owner
        self._is_erased = False
        self._live: WeakValueDictionary[_native.Handle, Operation] = WeakValueDictionary()
        self._inner: WeakValueDictionary[tuple[_native.Handle, int], Module] = WeakValueDictionary()
        self.context = context
        """What watches this object and its operations."""
        context._modules.add(self)

    def _operation(self, handle: _native.Handle) -> Operation:
        if self._is_erased:
            raise InvalidatedError("this module was erased with its operation")
        with IDENTITY:
            return self._live.get(handle) or self._live.setdefault(handle, Operation(self, handle))

    def _value(self, handle: _native.Handle) -> Value:
        results = self._native.results(handle)
        operation, index = self._operation(results[0]), results.index(handle)
        return Result(operation, handle, index) if index else operation

    def _modules_of(self, handle: _native.Handle) -> list[Module]:
        copies = [main_of(program) for program in self._native.modules(handle)]
        with IDENTITY:
            return [
                self._inner.setdefault((handle, index), Module._wrapping(copy, self.context, self))
                for index, copy in enumerate(copies)
            ]

    def _handle_of(self, value: Value) -> _native.Handle:
        if not isinstance(value, Value):
            raise TypeError(
                f"expected an operation, not {type(value).__name__}; see add_literal for constants"
            )
        if value.module is not self:
            raise OptionsError(f"{value!r} belongs to another module")
        return value._handle

    def _editable(self) -> _native.Module:
        if isinstance(self._owner, Module):
            raise OptionsError("an operation's module is read-only; edit a copy, and add a new operation")
        return self._native

    @property
    def name(self) -> str:
        """The name within its program."""
        return self._native.name()

    @property
    def inputs(self) -> list[Port]:
        """The parameters' names and types."""
        return self._native.inputs()

    @property
    def outputs(self) -> list[Port]:
        """The names and types of what is returned."""
        return self._native.outputs()

    @property
    def returns(self) -> list[Value]:
        """What is returned."""
        return [self._value(handle) for handle in self._native.returns()]

    def __iter__(self) -> Iterator[Operation]:
        """The operations, in the order they were added or last sorted. The module may be edited meanwhile."""
        handles = self._native.operations()
        return (self._operation(handle) for handle in handles if self._native.contains(handle))

    def walk(self) -> Iterator[Operation]:
        """The operations, each followed by those of the modules that it runs."""
        for operation in self:
            yield operation
            for module in operation.modules if operation.is_valid else ():
                yield from module.walk()

    def sort(self) -> None:
        """Puts each operation after its arguments, as a replacement may not have left it."""
        self._native.sort()

    def add_parameter(self, name: str, dtype: DTypeLike, shape: Sequence[DimensionLike]) -> Operation:
        """Adds an input after the others."""
        return self._operation(self._editable().add_parameter(name, dtype, shape))

    def add_literal(self, data: Any, dtype: DTypeLike | None = None) -> Operation:
        """Adds a copy of an array. Python's floats become `f32` and its integers `i64`, as ONNX prefers."""
        if dtype is not None:
            data = converted(as_array(data, dtype_name(dtype)), dtype_name(dtype))
        elif not hasattr(data, "dtype") and as_array(data, None).dtype.kind == "f":
            data = as_array(data, "f32")
        return self._operation(self._editable().add_literal(data))

    def add_allocation(self, dtype: DTypeLike, shape: Sequence[int]) -> Operation:
        """Adds a tensor of zeros that takes no room in the program."""
        return self._operation(self._editable().add_allocation(dtype, shape))

    def add(
        self,
        operator: str | Operator,
        /,
        *arguments: Value | None,
        results: int | None = None,
        modules: Sequence[Module] = (),
        captures: Sequence[Value] = (),
        **attributes: Any,
    ) -> Operation:
        """Adds an operator, with its ONNX name and the attributes of the newest opset.

        `None` leaves an argument out. `results` is how many it has: by default 1, or all that its modules
        give. The `modules` of an `If`, `Loop` or `Scan` are copied as they are now, and their last parameters
        receive the `captures`.
        """
        handle = self._editable().add(
            operator,
            [None if argument is None else self._handle_of(argument) for argument in arguments],
            attributes,
            results,
            [module._native for module in modules],
            [self._handle_of(capture) for capture in captures],
        )
        return self._operation(handle)

    def add_return(self, name: str, value: Value) -> None:
        """Returns a value under a name, after what is returned already."""
        self._editable().add_return(name, self._handle_of(value))

    def copy(self) -> Module:
        """A module outside any program, with the same operations. The literals' elements are shared."""
        return Module._wrapping(main_of(self._native.to_program()), self.context, None)

    __copy__ = copy

    def __reduce__(self) -> NoReturn:
        raise TypeError("a module cannot be pickled apart from its program")

    def __str__(self) -> str:
        return self._native.text()

    def __repr__(self) -> str:
        return f"<sardonyx.Module {self.name!r}>"


def main_of(program: _native.Program) -> _native.Module:
    return program.module(program.module_names()[0])
