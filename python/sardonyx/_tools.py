"""Optimizing, quantizing and compiling."""

import copy
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Unpack

from . import _native
from ._options import CompileOptions, Inputs, Level, Limited, Path
from ._program import Model, Program, as_program
from .errors import OptionsError

Mode = Literal["weights", "dynamic", "static", "int4", "fp16", "bf16", "fp8", "fp8-fnuz"]


class Transformed(NamedTuple):
    """A new program, and what was done to make it, with the keys of the command's `--json` report."""

    program: Program
    report: dict[str, Any]


class OptimizeOptions(Limited, total=False):
    level: Level | None
    """How much to optimize; by default, `all`."""
    opset: int | None
    """The opset at which the result will be saved; by default the model's, but 13 at the least."""
    skip: Sequence[str] | None
    """Passes to leave out, or single rules as the report names them."""
    explain: bool | None
    """Reports why near matches were declined."""
    inputs: Sequence[str] | None
    """Makes these values inputs, and drops what computed them."""
    outputs: Sequence[str] | None
    """Gives these values instead of the model's outputs."""
    dimensions: Mapping[str, int] | None
    """Fixes the dimensions of these names."""
    shapes: Mapping[str, Sequence[int]] | None
    """Fixes the shapes of these inputs."""


class QuantizeOptions(Limited, total=False):
    method: Literal["min-max", "percentile", "mse"] | None
    """How to choose the ranges of activations; by default `mse`, but `min-max` for fp8."""
    percentile: float | None
    """The percentage of values that the method `percentile` keeps; by default 99.999."""
    include: Sequence[str] | None
    """The only layers to quantize: operator types or node names, in which `*` is any text."""
    exclude: Sequence[str] | None
    """Nodes to leave in float, in the same form."""
    max_error: float | None
    """The relative error that no sample may exceed. The most sensitive layers stay in float."""
    bias_correction: bool | None
    """Whether biases make up for the mean error of the weights, as they do if there are samples."""
    smoothing: float | None
    """How much, from 0 to 1, of an activation's outliers moves into the weights; by default 0.5."""
    block_size: int | None
    """The weights that share an int4 scale; by default 32."""
    progress: Callable[[str, int, int], object] | None
    """Called with the stage, the work done and all the work, after each sample or layer."""


def optimize(model: Model, **options: Unpack[OptimizeOptions]) -> Transformed:
    """Makes a smaller graph of standard operators, for export. A session optimizes by itself.

    >>> program, report = sardonyx.optimize(model, dimensions={"batch": 1})
    >>> report["nodes"]["after"] <= report["nodes"]["before"]
    True
    >>> program.save_onnx(folder / "optimized.onnx")
    """
    source = as_program(model)
    return _transformed(source, *_native.optimize(source._native, options))


def quantize(
    model: Model,
    mode: Mode,
    samples: Iterable[Inputs] = (),
    *,
    threads: int | None = None,
    **options: Unpack[QuantizeOptions],
) -> Transformed:
    """Makes a model with smaller weights and cheaper arithmetic.

    The samples calibrate it, on so many `threads`, and measure its error; `static` and `fp8` need them. They
    are read several times. Anything with a length and indexing, such as a list or a data set, is read as it
    is needed, and any other iterable is first copied to memory.

    >>> samples = ([np.full((1, 8, 8), ink, np.float32)] for ink in range(8))
    >>> program, report = sardonyx.quantize(model, "static", samples)
    >>> report["samples"], report["tensors_quantized"]
    (8, 2)
    >>> program.save_onnx(folder / "int8.onnx")
    """
    if isinstance(samples, Mapping):
        raise TypeError("the samples must be an iterable of inputs; put a single sample in a list")
    if not (hasattr(samples, "__len__") and hasattr(samples, "__getitem__")):
        # A generator may fill one buffer again and again.
        samples = [copy.deepcopy(dict(one) if isinstance(one, Mapping) else one) for one in samples]
    source = as_program(model)
    return _transformed(
        source, *_native.quantize(source._native, mode, samples, options, {"threads": threads})
    )


def _transformed(source: Program, result: _native.Program, report: str) -> Transformed:
    return Transformed(Program._wrapping(result, source.context), json.loads(report))


def compile(
    model: Model | Mapping[str, Model],
    output: Path,
    *,
    tag: str | None = None,
    **options: Unpack[CompileOptions],
) -> None:
    """Writes an `.sdx` file, which a session with these options maps without optimizing or packing.

    The models of a dict become entry points of those names, the first of them the default.

    >>> sardonyx.compile(model, folder / "digits.sdx", tag="v1")
    >>> sardonyx.Session(folder / "digits.sdx", tag="v1").is_from_cache
    True
    """
    if str(output).endswith(".so"):
        raise OptionsError("this writes an .sdx file; the command `sardonyx compile` makes a shared library")
    program = _joined(model) if isinstance(model, Mapping) else as_program(model).copy()
    if tag is not None:
        program.tag = tag
    program.save(output, compiled_for=options)


def _joined(models: Mapping[str, Model]) -> Program:
    if not models:
        raise OptionsError("there is no model to compile")
    programs = {name: as_program(model) for name, model in models.items()}
    for name, program in programs.items():
        if len(names := program.entry_points()) > 1:
            raise OptionsError(f"{name!r} has the entry points {names}; give one of its modules")
    (first, main), *others = ((name, program.main) for name, program in programs.items())
    program = Program(main)
    program.rename(program.main.name, first)
    for name, module in others:
        program.add_entry_point(name, module)
    return program
