"""Runs whose outputs feed the next run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

from . import _native
from ._options import Inputs, RunOptions


class State:
    """One stream of runs, such as a conversation, from `Session.state`. It is for one thread at a time.

    The first run gives the linked inputs itself, and a later one may too. A run that fails leaves the state
    as it was. A key/value cache grows in place, and never passes through Python.
    """

    def __init__(self, native: _native.State) -> None:
        self._native = native

    def run(
        self, inputs: Inputs, outputs: Sequence[str] | None = None, **options: Unpack[RunOptions]
    ) -> list[Any]:
        """Runs once, and returns the outputs that feed no input, or those that are named."""
        return self._native.run(inputs, outputs, options)

    def value(self, input: str) -> Any:
        """A copy of what the next run will get for an input, or `None` if that is nothing."""
        return self._native.value(input)

    def reset(self) -> None:
        """Forgets the earlier runs."""
        self._native.reset()

    def copy(self) -> State:
        """A state that goes on from the same point, on its own."""
        return State(self._native.copy())

    __copy__ = copy
