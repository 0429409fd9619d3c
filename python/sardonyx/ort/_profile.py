"""A session's profile, as a trace for Chrome or Perfetto."""

import json
import os
import threading
import time
from pathlib import Path
from typing import Any

from .._types import Event


class Profile:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{self.start_ns % 10**9:09}.json"
        self._trace: list[dict[str, Any]] = []

    def add_run(self, start_ns: int, events: list[Event]) -> None:
        start = (start_ns - self.start_ns) / 1e3
        for event in events:
            details = {"op_name": event.operator, "kernel": event.kernel, "shapes": event.shapes}
            name = f"{event.node or event.operator}_kernel_time"
            self._add("Node", name, start + event.start * 1e6, event.duration * 1e6, details)
        self._add("Session", "model_run", start, (time.time_ns() - start_ns) / 1e3, {})

    def _add(self, category: str, name: str, start: float, duration: float, details: dict[str, str]) -> None:
        where = {"pid": os.getpid(), "tid": threading.get_native_id()}
        when = {"ph": "X", "ts": start, "dur": duration}
        self._trace.append({"cat": category, "name": name, **where, **when, "args": details})

    def write(self) -> str:
        Path(self._path).write_text(json.dumps(self._trace))
        return self._path
