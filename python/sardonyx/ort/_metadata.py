"""What a session says of its model."""

import re
from dataclasses import dataclass
from typing import Self

from .._types import BY_NAME, Port, Shape


def type_name(ours: str) -> str:
    """`sequence<map<i64, f32>>` as `seq(map(int64,tensor(float)))`."""
    match re.fullmatch(r"(\w+)<(.*)>", ours):
        case None:
            return f"tensor({BY_NAME[ours].onnx})"
        case found if found[1] == "map":
            key, item = found[2].split(", ")
            return f"map({BY_NAME[key].onnx},{type_name(item)})"
        case found:
            return f"{'seq' if found[1] == 'sequence' else found[1]}({type_name(found[2])})"


@dataclass(frozen=True, repr=False)
class NodeArg:
    """An input or output. The shape is empty for a container or an unknown rank."""

    name: str
    type: str
    _shape: Shape

    @property
    def shape(self) -> list[int | str | None]:
        """A new list each time, since applications fill in its open dimensions."""
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"

    @classmethod
    def _of(cls, port: Port) -> Self:
        return cls(port.name, type_name(port.dtype), (port.shape or ()) if port.dtype in BY_NAME else ())


@dataclass
class ModelMetadata:
    """What a model's file says about it."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]
