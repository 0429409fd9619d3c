"""Threads, signals and processes."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from models import COUNT, FOREVER
from numpy.testing import assert_array_equal

import sardonyx

PATIENCE = 60


def test_another_thread_runs_meanwhile_and_cancels():
    session, token = sardonyx.Session(COUNT), sardonyx.CancelToken()
    threading.Timer(0.05, token.cancel).start()
    with pytest.raises(sardonyx.CancelledError):
        session.run(FOREVER, cancel=token, timeout=PATIENCE)
    assert session.run([1, 0.0]) == [1]


def test_ctrl_c_stops_a_run():
    session, start = sardonyx.Session(COUNT), time.monotonic()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        session.run(FOREVER, timeout=PATIENCE)
    signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - start < PATIENCE / 2
    assert session.run([1, 0.0]) == [1]


def test_a_handler_that_does_not_raise_runs_during_a_run():
    session, token, seen = sardonyx.Session(COUNT), sardonyx.CancelToken(), []

    def handler(*_):
        seen.append(session.run([1, 0.0]))
        token.cancel()

    previous = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    with pytest.raises(sardonyx.CancelledError):
        session.run(FOREVER, cancel=token, timeout=PATIENCE)
    signal.signal(signal.SIGALRM, previous)
    assert seen == [[1]]


def test_threads_share_a_session(session):
    batches = [np.random.default_rng(size).random((size, 8, 8), np.float32) for size in range(1, 40)]
    expected = [session.run([batch])[0] for batch in batches]
    with ThreadPoolExecutor(4) as pool:
        for result, wanted in zip(
            pool.map(lambda x: session.run([x])[0], batches * 5), expected * 5, strict=True
        ):
            assert_array_equal(result, wanted)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_session_works_after_fork(model):
    session, batch = (
        sardonyx.Session(model, threads=2),
        np.random.default_rng(0).random((2000, 8, 8), np.float32),
    )
    (expected,) = session.run_async([batch]).result()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(PATIENCE)
            results = session.run([batch]) + session.run_async([batch]).result()
            session.close()
            os._exit(0 if all(np.array_equal(result, expected) for result in results) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert_array_equal(session.run([batch])[0], expected)
