"""The keywords that several functions share. `None` stands for an option's default."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from ._custom import Operator
from ._native import CancelToken
from ._types import DimensionLike, Event

Path: TypeAlias = str | os.PathLike[str]
Level: TypeAlias = Literal["none", "basic", "extended", "all"]
Inputs: TypeAlias = Mapping[str, Any] | list[Any] | tuple[Any, ...]


class Serializable(Protocol):
    """A protobuf message, such as an `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


Source: TypeAlias = Path | bytes | bytearray | memoryview | Serializable


def path_or_bytes(source: Source) -> str | bytes:
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if hasattr(source, "SerializeToString"):
        return source.SerializeToString()
    raise TypeError(f"a model is a path, bytes or a ModelProto, not {type(source).__name__}")


class Limits(TypedDict, total=False):
    """The most that a model may ask for. Past a limit, the error names it."""

    tensor_bytes: int
    """The size of one computed tensor; by default, 64 GiB."""
    run_bytes: int
    """The tensors that one run holds at once, apart from inputs and weights; by default, 256 GiB."""
    fold_bytes: int
    """How much the constants may grow by being computed ahead; by default, 4 GiB."""
    rank: int
    """The axes of a weight or a result; by default, 64."""
    subgraph_depth: int
    """The levels of subgraphs within subgraphs; by default, 32."""
    call_depth: int
    """The levels of functions that call functions; by default, 64."""
    nodes: int
    """The nodes of an ONNX model once its functions are inlined; by default, 16,777,216."""


class Limited(TypedDict, total=False):
    limits: Limits | None
    """Changes to the default limits."""


class ParseOptions(Limited, total=False):
    """How a model is read."""

    shapes: Mapping[str, Sequence[DimensionLike]] | None
    """Replaces the dimensions of these inputs."""
    dimensions: Mapping[str, DimensionLike] | None
    """Fixes or bounds the dimensions of these names."""
    default_dimension: DimensionLike
    """Fixes or bounds every other open dimension."""
    default_loop_limit: int | None
    """Fails a run in which a loop without a trip count needs more trips."""
    loop_limit: int | None
    """Fails a run in which any loop needs more trips."""
    external_data: Path | None
    """The folder of the weights' files, if it is not the model's."""
    memory_map: bool | None
    """Maps the files, as by default. If false they are copied into memory, and may then change freely."""
    operators: Sequence[Operator] | None
    """The custom operators that the model uses."""
    image_layout: Literal["nhwc", "nchw"] | None
    """For a TensorFlow graph: the order of the axes of inputs and outputs of rank 4; by default `nhwc`."""
    output_names: Sequence[str] | None
    """For a TensorFlow graph: its outputs, as in `node` or `node:1`; by default, what nothing reads."""


class CompileOptions(Limited, total=False):
    """How a program is compiled."""

    device: str | None
    """`cpu` (the default), `cuda`, `cuda:1`, `rocm` or `auto`."""
    level: Level | None
    """How much the graph is optimized; by default, `all`."""
    precision: Literal["f32", "f16", "bf16"] | None
    """The arithmetic of products. One that the device lacks is an error."""
    fast_math: bool | None
    """Lets a GPU round the operands of products to TF32, and approximate functions."""
    exhaustive_tuning: bool | None
    """Has a GPU's tuner try more kernels, and tune each exact shape."""
    strict: bool | None
    """Makes a node that the GPU lacks an error, instead of running it on the CPU."""
    threads: int | None
    """The threads that share an operator's work; by default, one for each core that the process may use."""
    parallel: bool | None
    """Runs independent operators at once."""
    inter_op_threads: int | None
    """How many operators may run at once."""
    arena: bool | None
    """Keeps buffers between runs, as by default."""
    memory_pattern: bool | None
    """Shares buffers by a plan, as by default."""
    instrumentation: bool | None
    """Adds every run to what `Session.print_instrumentation` shows."""
    log_level: int | None
    """The least level to send to the logger `sardonyx`: `logging.WARNING`, or down to 5 for each operator."""


class SessionOptions(ParseOptions, CompileOptions, total=False):
    """How a model is read and compiled."""


class RunOptions(TypedDict, total=False):
    """How one run goes."""

    timeout: float | None
    """Fails the run after so many seconds, which are checked between operators."""
    cancel: CancelToken | None
    """Fails the run once this is cancelled."""
    profile: list[Event] | None
    """A list to which each call of a kernel is added."""
    tensors: bool | None
    """Gives `Tensor`s instead of NumPy arrays. Those of a GPU stay there."""
    stream: int | None
    """The handle of a live stream of the session's GPU. With `tensors`, a run on it may return at once."""
