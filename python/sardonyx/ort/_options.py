"""The options of a session and of a run."""

import copy
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn, Self

from .._native import CancelToken
from ._errors import failure
from ._logs import log_level
from ._value import OrtValue
from .capi import onnxruntime_pybind11_state as state


class GraphOptimizationLevel(IntEnum):
    """How much a graph is optimized."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """Whether independent operators run at once."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """A hint for onnxruntime's scheduler. Sardonyx has one order."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


# onnxruntime folds constants from its basic level on, and fuses from its extended level on.
_LEVELS = {0: "none", 1: "extended", 2: "all", 3: "all", 99: "all"}


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no configuration entry {key!r}")
    return entries[key]


@dataclass(slots=True, eq=False)
class SessionOptions:
    """How a session is made.

    `execution_order`, `logid`, `use_deterministic_compute`, `use_per_session_threads` and the configuration
    entries tune parts of onnxruntime that have no counterpart here. They are kept, and change nothing.
    """

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _by_name: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _by_denotation: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, OrtValue] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, length: int) -> None:
        """Fixes the inputs' dimension of this name, if there is one."""
        self._by_name[name] = length

    def add_free_dimension_override_by_denotation(self, denotation: str, length: int) -> None:
        """Fixes the inputs' named dimensions that have this denotation."""
        self._by_denotation[denotation.lower()] = length

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Takes this value for the model's initializer of that name."""
        self._initializers[name] = value

    def add_external_initializers(self, names: list[str], values: list[OrtValue]) -> None:
        """Takes these values for the model's initializers of those names."""
        self._initializers.update(zip(names, values, strict=True))

    def register_custom_ops_library(self, path: str) -> NoReturn:
        """Fails: such a library is built on onnxruntime's C API."""
        raise failure(state.NotImplemented, f"{path} is for onnxruntime; see sardonyx.Operator")

    def _snapshot(self) -> Self:
        """A copy that later changes do not reach. It shares the initializers' memory."""
        options = copy.copy(self)
        options._entries, options._initializers = dict(self._entries), dict(self._initializers)
        options._by_name, options._by_denotation = dict(self._by_name), dict(self._by_denotation)
        return options

    def _for_engine(self) -> dict[str, Any]:
        parallel = self.execution_mode == ExecutionMode.ORT_PARALLEL
        return {
            "level": _LEVELS[GraphOptimizationLevel(self.graph_optimization_level)],
            "threads": self.intra_op_num_threads if self.intra_op_num_threads > 0 else None,
            "parallel": parallel,
            "inter_op_threads": self.inter_op_num_threads
            if parallel and self.inter_op_num_threads > 0
            else None,
            "arena": bool(self.enable_cpu_mem_arena),
            "memory_pattern": bool(self.enable_mem_pattern and self.enable_mem_reuse),
            "log_level": log_level(self.log_severity_level, self.log_verbosity_level),
        }


@dataclass(slots=True, eq=False)
class RunOptions:
    """How a run goes. Only `terminate` has an effect: a run logs as its session does, and computes only what
    its outputs need."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _token: CancelToken = field(default_factory=CancelToken, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """While true, runs with these options fail, those in progress included."""
        return self._token.cancelled

    @terminate.setter
    def terminate(self, terminate: bool) -> None:
        if terminate:
            self._token.cancel()
        elif self._token.cancelled:
            self._token = CancelToken()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)
