"""The operations of a module, and their results."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NoReturn

from ._native import Handle
from ._types import Array, Type
from .errors import InvalidatedError

if TYPE_CHECKING:
    from ._module import Module


class Value(ABC):
    """What an operation can read: an `Operation`, which stands for its first result, or a later `Result`."""

    _handle: Handle

    @property
    @abstractmethod
    def operation(self) -> Operation:
        """The operation that gives this value."""

    @property
    @abstractmethod
    def module(self) -> Module:
        """The module that it is in."""

    @property
    def type(self) -> Type:
        """The element type and the shape, as far as they are known before a run."""
        return self.module._native.type_of(self._handle)

    @property
    def users(self) -> list[Operation]:
        """The operations that read this value, once for each use."""
        module = self.module
        return [module._operation(handle) for handle in module._native.users(self._handle)]

    def replace_with(self, new: Value) -> None:
        """Makes what reads or returns this value take `new`, apart from what `new` is computed from.

        The shapes are inferred again, and if they do not fit nothing changes. The old operation stays.
        """
        module = self.module
        module._editable().replace(self._handle, module._handle_of(new))

    def __reduce__(self) -> NoReturn:
        raise TypeError("an operation cannot be copied or pickled apart from its program")


class Operation(Value):
    """A parameter, a literal or an operator's node. One operation is always the same object.

    Once it is erased, using it raises `InvalidatedError`.

    >>> main = sardonyx.load(model).main
    >>> relu = next(operation for operation in main if operation.kind == "Relu")
    >>> relu.replace_with(main.add("LeakyRelu", *relu.arguments, alpha=0.125))
    >>> relu.erase()
    >>> relu.is_valid
    False
    """

    def __init__(self, module: Module, handle: Handle) -> None:
        self._module: Module | None = module
        self._handle = handle
        self._kind, self._name = module._native.identity(handle)
        self._fate = ""

    def _invalidate(self, fate: str) -> None:
        del self.module._live[self._handle]
        self._module, self._fate = None, fate

    def _forget_erased(self) -> None:
        inner = [module for (handle, _), module in self.module._inner.items() if handle == self._handle]
        self._invalidate("was erased")
        while inner:
            module = inner.pop()
            module._is_erased = True
            inner += module._inner.values()
            for operation in list(module._live.values()):
                operation._invalidate("was erased")

    @property
    def is_valid(self) -> bool:
        """Whether it has been neither erased nor invalidated."""
        return self._module is not None

    @property
    def module(self) -> Module:
        """The module that it is in."""
        if self._module is None:
            raise InvalidatedError(f"this {self._kind} {self._fate}")
        return self._module

    @property
    def operation(self) -> Operation:
        """Itself."""
        return self.module._operation(self._handle)

    @property
    def kind(self) -> str:
        """The operator, such as `Conv` or `com.microsoft.Gelu`, or else `Parameter` or `Literal`."""
        return self.operation._kind

    @property
    def name(self) -> str | None:
        """That of a parameter, or what the model's file called a literal, a node or else its result."""
        return self.operation._name

    @property
    def attributes(self) -> dict[str, Any]:
        """A copy of the attributes that differ from their defaults, as in the newest opset."""
        return self.module._native.attributes(self._handle)

    @property
    def literal(self) -> Array | None:
        """The elements of a literal, read-only."""
        return self.module._native.literal(self._handle)

    @property
    def arguments(self) -> list[Value | None]:
        """What it reads, apart from its `captures`, with `None` for an optional argument that is left out."""
        module = self.module
        handles = module._native.arguments(self._handle)
        del handles[len(handles) - len(module._native.captures(self._handle)) :]
        return [None if handle is None else module._value(handle) for handle in handles]

    @property
    def captures(self) -> list[Value]:
        """What the last parameters of its `modules` receive."""
        module = self.module
        return [module._value(handle) for handle in module._native.captures(self._handle)]

    @property
    def modules(self) -> list[Module]:
        """The branches or the body that it runs. They are read-only: to change one, add a new operation."""
        return self.module._modules_of(self._handle)

    @property
    def results(self) -> list[Value]:
        """All its results, of which the first is itself."""
        module = self.module
        return [module._value(handle) for handle in module._native.results(self._handle)]

    def erase(self) -> None:
        """Removes it, and the literals that only it read. None of its results may be in use."""
        native = self.module._editable()
        inputs = [value.operation for value in (*self.arguments, *self.captures) if value is not None]
        native.erase(self._handle)
        for operation in {self, *inputs}:
            if not native.contains(operation._handle):
                operation._forget_erased()

    def __repr__(self) -> str:
        label = f"{self._kind} {self._name!r}" if self._name else self._kind
        if not self.is_valid:
            return f"<{label} that {self._fate}>"
        dtype, shape = self.type
        return f"<{label}: {dtype}{'' if shape is None else list(shape)}>"


class Result(Value):
    """A result of an operation other than its first."""

    def __init__(self, operation: Operation, handle: Handle, index: int) -> None:
        self._operation, self._handle = operation, handle
        self.index = index
        """Its position among the operation's results."""

    @property
    def operation(self) -> Operation:
        """The operation that gives it."""
        return self._operation.operation

    @property
    def module(self) -> Module:
        """The module that it is in."""
        return self._operation.module

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and (self._operation, self.index) == (other._operation, other.index)

    def __hash__(self) -> int:
        return hash((self._operation, self.index))

    def __repr__(self) -> str:
        return f"<result {self.index} of {self._operation!r}>"
