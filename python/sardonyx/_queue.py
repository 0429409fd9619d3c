"""Runs that go on while the caller does something else."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


class Queue:
    """Does jobs in order, on a thread that it starts when first needed, and again after `fork`."""

    def __init__(self) -> None:
        self._by_process: dict[int, ThreadPoolExecutor] = {}
        self._worker = threading.local()

    def submit(self, job: Callable[[], T]) -> Future[T]:
        process = os.getpid()
        if process not in self._by_process:
            executor = ThreadPoolExecutor(1, "sardonyx-queue", setattr, (self._worker, "is_worker", True))
            self._by_process.setdefault(process, executor)
        return self._by_process[process].submit(job)

    def finish(self) -> None:
        """Waits for the jobs so far, unless one of them is the caller."""
        if executor := self._by_process.pop(os.getpid(), None):
            executor.shutdown(wait=not hasattr(self._worker, "is_worker"))
