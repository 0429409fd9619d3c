"""Operators that a user defines."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from ._native import Tensor
from ._types import Array, Type


class Operator(ABC):
    """An operator of one's own. Pass an instance to `Module.add`, or in the option `operators`.

    >>> class Snap(sardonyx.Operator):
    ...     name = "com.example.Snap"
    ...     def infer(self, inputs, attributes):
    ...         return inputs[0]
    ...     def compute(self, inputs, attributes):
    ...         return np.round(inputs[0] / attributes["step"]) * attributes["step"]
    >>> main = sardonyx.Module()
    >>> main.add_return("y", main.add(Snap(), main.add_parameter("x", "f32", ["n"]), step=0.5))
    >>> sardonyx.Session(main).run([[0.2, 0.7, 1.9]])
    [array([0. , 0.5, 2. ], dtype=float32)]
    """

    name: str
    """The domain and the name, as in `com.example.Snap`."""
    pure: bool = False
    """Whether the outputs follow from the inputs alone, so that nodes may be merged or computed ahead."""
    gpus: Sequence[str] = ()
    """Of `cuda` and `rocm`, those that `enqueue` serves. On any other GPU the operands go to `compute`."""

    @abstractmethod
    def infer(self, inputs: list[Type], attributes: dict[str, Any]) -> Type | Sequence[Type]:
        """The type of the output, or a list of them.

        It is called when a node is added, where a dimension may be a name or `None`, and again whenever the
        actual shapes change. A length that depends on the elements is `None`.
        """

    @abstractmethod
    def compute(self, inputs: list[Array], attributes: dict[str, Any]) -> Array | Sequence[Array]:
        """The output, or a list of them. The inputs are read-only, and may be kept."""

    def enqueue(
        self, stream: int, inputs: list[Tensor], attributes: dict[str, Any], outputs: list[Tensor]
    ) -> None:
        """Adds to a GPU's stream the work that fills the outputs. The tensors are valid for that alone."""
        raise NotImplementedError(f"{self.name} has gpus={self.gpus!r}, but no method `enqueue`")
