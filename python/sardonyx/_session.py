"""A program that is ready to run."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NoReturn, Self, TextIO, Unpack

import numpy as np

from . import _native
from ._options import Inputs, RunOptions, SessionOptions
from ._origin import Origin
from ._program import Model
from ._queue import Queue
from ._state import State
from ._types import BY_NAME, Device, Latency, MemoryInfo, Metadata, Port
from .errors import InputError, InvalidatedError, OptionsError

_FEWEST_TIMED_RUNS = 5


def devices() -> list[Device]:
    """The devices that work on this machine, in the order that `device="auto"` prefers.

    >>> sardonyx.devices()[-1].name
    'cpu'
    """
    return [Device(*device) for device in _native.devices()]


class Session:
    """A compiled model. Any number of threads may run it at once; it pickles, and works after `fork`.

    `model` is a path, bytes, a `ModelProto`, a `Program` or a `Module`. With a `tag`, a program that has
    another is refused. Without `use_default_entry_point`, nothing runs until `set_entry_point` is called.
    The options are those of `ParseOptions` and `CompileOptions`.

    A file's weights are mapped, not copied, so it must not be rewritten in place while the session lives.

    >>> with sardonyx.Session("examples/digits/model.onnx", threads=1) as digits:
    ...     (probabilities,) = digits.run(np.load("examples/digits/seven.npz"))
    >>> int(probabilities.argmax())
    7
    """

    def __init__(
        self,
        model: Model,
        tag: str | None = None,
        use_default_entry_point: bool = True,
        **options: Unpack[SessionOptions],
    ) -> None:
        origin = Origin(model, tag, dict(options))
        self._compiled: tuple[_native.Engine, Origin] | None = (origin.compile(), origin)
        self._selected = self._whole() if use_default_entry_point else None
        self._queue = Queue()

    def _open(self) -> tuple[_native.Engine, Origin]:
        if self._compiled is None:
            raise InvalidatedError("the session is closed")
        return self._compiled

    def _whole(self) -> _native.Engine:
        return self._open()[0]

    def _refuse(self) -> NoReturn:
        raise OptionsError(
            f"no entry point is selected; call set_entry_point with one of {self.entry_points()}"
        )

    def _entry(self) -> _native.Engine:
        return self._selected or self._refuse()

    def run(
        self, inputs: Inputs, outputs: Sequence[str] | None = None, **options: Unpack[RunOptions]
    ) -> list[Any]:
        """Computes all the outputs, in the model's order, or only those that are named.

        The inputs are a dict, or a list in the model's order. Each is a NumPy array, anything with DLPack, or
        nested lists; a list for a sequence; a dict for a map. Contiguous arrays are read in place. The
        outputs are the engine's buffers, and the caller's to keep and change. The GIL is released meanwhile,
        and Ctrl-C stops the run.

        >>> session.run([image], ["probabilities"], timeout=1.0)[0].shape
        (1, 10)
        """
        return (self._selected or self._refuse()).run(inputs, outputs, options)

    def run_into(
        self,
        inputs: Inputs,
        buffers: Mapping[str, Any],
        outputs: Sequence[str] | None = None,
        **options: Unpack[RunOptions],
    ) -> list[Any]:
        """Writes outputs to the caller's contiguous arrays, and returns any other `outputs` that are named.

        >>> probabilities = np.empty((1, 10), np.float32)
        >>> session.run_into([image], {"probabilities": probabilities})
        []
        """
        return self._entry().run_into(inputs, dict(buffers), outputs, options)

    def run_async(
        self, inputs: Inputs, outputs: Sequence[str] | None = None, **options: Unpack[RunOptions]
    ) -> Future[list[Any]]:
        """Queues a run and returns at once. The arrays must not change until it is done.

        Runs happen one at a time, in order. To await one, use `asyncio.wrap_future`.

        >>> session.run_async([image]).result()[0].shape
        (1, 10)
        """
        engine = self._entry()
        given = dict(inputs) if isinstance(inputs, Mapping) else inputs[:]
        return self._queue.submit(lambda: engine.run(given, outputs, options))

    def state(self, links: Mapping[str, str]) -> State:
        """A stream of runs in which each output that `links` names feeds the input that it maps to."""
        return State(self._entry().state(list(links.items())))

    def entry_points(self) -> list[str]:
        """The names of the entry points, the default one first."""
        return self._whole().entry_points()

    def set_entry_point(self, name: str) -> None:
        """Selects the entry point that later calls are about."""
        self._selected = self._whole().select(name)

    @property
    def entry_point(self) -> str | None:
        """The name of the selected entry point."""
        return None if self._selected is None else self._selected.entry_point()

    @property
    def inputs(self) -> list[Port]:
        """The inputs, in the model's order. Those with a default can be given only by name."""
        return self._entry().inputs()

    @property
    def outputs(self) -> list[Port]:
        """The outputs, in the model's order."""
        return self._entry().outputs()

    def input_signature(self) -> str:
        """The inputs that have no default, as JSON.

        >>> session.input_signature()
        '[{"name":"image","type":"f32","dims":[-1,8,8]}]'
        """
        return self._entry().input_signature()

    def output_signature(self) -> str:
        """The outputs, in the form of `input_signature`."""
        return self._entry().output_signature()

    @property
    def metadata(self) -> Metadata:
        """What the model's file says about it."""
        return self._entry().metadata()

    @property
    def tag(self) -> str | None:
        """The label that the program was saved with."""
        return self._whole().tag()

    @property
    def device(self) -> str:
        """Where it runs, which is never `auto`."""
        return self._whole().device()

    @property
    def stream(self) -> int | None:
        """The handle of the stream that it runs on, if that is on a GPU."""
        return self._whole().stream()

    def cpu_nodes(self) -> list[str]:
        """The nodes that run on the CPU although the device is a GPU."""
        return self._entry().cpu_nodes()

    @property
    def threads(self) -> int:
        """How many threads share the work of an operator."""
        return self._whole().threads()

    @property
    def is_from_cache(self) -> bool:
        """Whether it was mapped from a compiled file, and so was neither optimized nor packed."""
        return self._whole().is_from_cache()

    def plan(self) -> str:
        """The compiled steps with their kernels and buffers, for people to read."""
        return self._entry().plan()

    def print_instrumentation(self, file: TextIO | None = None) -> None:
        """Prints the time that each node has taken so far. The session needs `instrumentation=True`."""
        table = self._entry().instrumentation()
        if table is None:
            raise OptionsError("nothing was recorded; make the session with instrumentation=True")
        print(table, end="", file=file)

    def latency(self) -> Latency:
        """The times of the runs so far, within the engine. The percentiles are of the last 1,024."""
        runs, times = self._entry().latency()
        return Latency(runs, *times)

    def benchmark(
        self, inputs: Inputs | None = None, *, runs: int | None = None, seconds: float = 1.0, warmup: int = 1
    ) -> Latency:
        """Times so many `runs` or, by default, as many as fit in `seconds` and at least 5.

        Without inputs it generates some, with each open dimension at its least length above 0.

        >>> session.benchmark(runs=10).runs
        10
        """
        if runs is not None and runs < 1:
            raise OptionsError(f"a benchmark needs at least 1 run, not {runs}")
        if inputs is None:
            inputs = {port.name: _generated(port) for port in self.inputs if port.required}
        for _ in range(warmup):
            self.run(inputs)
        times: list[float] = []
        end = time.perf_counter() + (seconds if runs is None else 0)
        while (start := time.perf_counter()) < end or len(times) < (runs or _FEWEST_TIMED_RUNS):
            self.run(inputs)
            times.append(time.perf_counter() - start)
        times.sort()
        percentiles = (times[math.ceil(len(times) * percent / 100) - 1] for percent in (50, 95, 99))
        return Latency(len(times), sum(times) / len(times), times[0], times[-1], *percentiles)

    def memory_info(self) -> MemoryInfo:
        """The memory that all the entry points hold, and the host's."""
        return MemoryInfo(*self._whole().memory())

    def release_buffers(self) -> None:
        """Frees the buffers, which have grown to fit the largest recent run."""
        self._whole().release_buffers()

    def close(self) -> None:
        """Waits for queued runs and lets go of the model. Outputs, states and runs in progress stay valid."""
        self._compiled = self._selected = None
        self._queue.finish()

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[Any, ...]:
        ours = ("_compiled", "_selected", "_queue")
        others = {name: value for name, value in vars(self).items() if name not in ours}
        return *self._open()[1].portable(), self.entry_point, others

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        program, options, entry_point, others = state
        Session.__init__(self, program, use_default_entry_point=False, **options)
        vars(self).update(others)
        if entry_point is not None:
            self.set_entry_point(entry_point)

    def __repr__(self) -> str:
        if self._compiled is None:
            return "<sardonyx.Session, closed>"
        return f"<sardonyx.Session at {self.entry_point!r} on {self.device}>"


def _generated(port: Port) -> Any:
    if port.dtype not in BY_NAME or port.shape is None:
        raise InputError(
            f"cannot generate input {port.name!r} ({port.dtype} of shape {port.shape}); give inputs"
        )
    shape = [dimension.min or int(dimension.max != 0) for dimension in port.dimensions]
    return (
        np.full(shape, "0", object) if port.dtype == "string" else _native.Tensor.generate(port.dtype, shape)
    )
