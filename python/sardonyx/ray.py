"""Batch inference on a Ray cluster: `pip install "sardonyx[ray]"`.

dataset.map_batches(
    sardonyx.ray.Predictor,
    fn_constructor_args=[ray.put(sardonyx.load("model.onnx"))],
    compute=ray.data.ActorPoolStrategy(size=4),
    num_cpus=2,
)
"""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import ray

from ._options import SessionOptions
from ._program import Model
from ._session import Session
from ._types import Array, Port, converted
from .errors import InputError


class Predictor:
    """A class for `Dataset.map_batches`. Each actor has one session, with a thread for each of its CPUs.

    `model` is whatever a `Session` takes, or an `ObjectRef` to that; a path must exist on every node.
    `inputs` maps the model's inputs to columns, where their names differ. `outputs` lists those that are
    wanted, or maps them to columns. `keep` names the columns to pass on; by default, all but the inputs.
    """

    def __init__(
        self,
        model: Model | ray.ObjectRef,
        *,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | Sequence[str] | None = None,
        keep: Sequence[str] | None = None,
        entry_point: str | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        if options.get("threads") is None:
            options["threads"] = _cpu_share()
        self.session = Session(ray.get(model) if isinstance(model, ray.ObjectRef) else model, **options)
        if entry_point is not None:
            self.session.set_entry_point(entry_point)
        ports, columns = self.session.inputs, dict(inputs or {})
        if unknown := columns.keys() - {port.name for port in ports}:
            raise InputError(
                f"the model has no inputs {sorted(unknown)}, only {[port.name for port in ports]}"
            )
        self._inputs = [(port, columns.get(port.name, port.name)) for port in ports]
        wanted = [port.name for port in self.session.outputs] if outputs is None else outputs
        self._outputs = dict(wanted) if isinstance(wanted, Mapping) else {name: name for name in wanted}
        self._keep = keep

    def __call__(self, batch: Mapping[str, Array]) -> dict[str, Any]:
        """Runs on a batch in Ray's `numpy` format."""
        if missing := [column for port, column in self._inputs if port.required and column not in batch]:
            raise InputError(f"the batch has no columns {missing}, only {list(batch)}")
        feeds = {port.name: _dense(batch[column], port) for port, column in self._inputs if column in batch}
        read = {column for _, column in self._inputs}
        kept = [column for column in batch if column not in read] if self._keep is None else self._keep
        if clashing := [column for column in self._outputs.values() if column in kept]:
            raise InputError(f"the outputs would replace the columns {clashing}; rename them with `outputs`")
        results = zip(self._outputs.values(), self.session.run(feeds, list(self._outputs)), strict=True)
        return {column: batch[column] for column in kept} | dict(results)


def _cpu_share() -> int | None:
    """Ray does not confine an actor to its share, so a thread for each core would crowd the other actors."""
    if not ray.is_initialized() or ray.get_runtime_context().get_actor_id() is None:
        return None
    return max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)))


def _stacked(column: Any) -> Array:
    """Parquet's lists arrive as arrays of arrays, to any depth."""
    array = np.asarray(column)
    if array.dtype != object or not array.size or not isinstance(array.flat[0], np.ndarray | list):
        return array
    rows = [_stacked(row) for row in array]
    if len(shapes := {row.shape for row in rows}) > 1:
        raise InputError(f"a column's lists have the shapes {sorted(shapes)}; pad them to one")
    return np.stack(rows)


def _dense(column: Array, port: Port) -> Array:
    """A column as the input's type, with flat rows in the input's shape."""
    column = converted(_stacked(column), port.dtype)
    row = [length for length in (port.shape or ())[1:] if isinstance(length, int)]
    is_fixed = port.shape is not None and len(row) == len(port.shape) - 1
    if is_fixed and column.ndim <= 2 and column.size == len(column) * np.prod(row):
        return column.reshape(len(column), *row)
    return column
