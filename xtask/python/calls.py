"""Times calls from Python: against the same runs from Rust, and silero-vad beside ONNX Runtime."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import load, relative_error
from zoo import ROOT as ZOO

import onnxruntime  # isort: skip
import sardonyx
import sardonyx.ort

MOST_OVERHEAD_US = 5.0
LEAST_SPEEDUP = 2.0
CASES = {
    "digits": (Path("examples/digits/model.onnx"), Path("examples/digits/seven.npz")),
    "silero-vad": (ZOO / "silero-vad/model.onnx", ZOO / "silero-vad/chunk.in.npz"),
}


def median_us(call: Callable[[], object], seconds: float) -> float:
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def rust_us(model: Path, inputs: Path, threads: int, seconds: float) -> float:
    """The package's own command, so both sides are one build."""
    options = [f"--inputs={inputs}", f"--threads={threads}", f"--seconds={seconds}", "--json"]
    report = subprocess.check_output([sys.executable, "-m", "sardonyx", "bench", str(model), *options])
    return float(json.loads(report)["median_ms"]) * 1e3


def inference_session(api: Any, model: Path, threads: int) -> Any:
    options = api.SessionOptions()
    options.intra_op_num_threads = threads
    return api.InferenceSession(model, options)


def measure(model: Path, inputs: Path, threads: int, rounds: int, seconds: float) -> dict[str, float]:
    """Each way's best median. They take turns, since a busy machine only ever adds time."""
    feeds, session = load(inputs), sardonyx.Session(model, threads=threads)
    ours, theirs = (inference_session(api, model, threads) for api in (sardonyx.ort, onnxruntime))
    calls: dict[str, Callable[[], list[Any]]] = {
        "Session": lambda: session.run(feeds),
        "sardonyx.ort": lambda: ours.run(None, feeds),
        "onnxruntime": lambda: theirs.run(None, feeds),
    }
    names = [port.name for port in session.outputs]
    *results, expected = (dict(zip(names, call(), strict=True)) for call in calls.values())
    if (error := max(relative_error(result, expected) for result in results)) > 5e-4:
        sys.exit(f"{model} gives a relative error of {error:.1e}")
    turns = [
        {"Rust": rust_us(model, inputs, threads, seconds)}
        | {way: median_us(call, seconds) for way, call in calls.items()}
        for _ in range(rounds)
    ]
    return {way: min(turn[way] for turn in turns) for way in turns[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=0.2, help="the length of a turn")
    options = vars(parser.parse_args())
    figures = {name: measure(*paths, **options) for name, paths in CASES.items()}
    print(f"{'median, µs':12}", *(f"{way:>13}" for way in figures["digits"]))
    for name, times in figures.items():
        print(f"{name:12}", *(f"{value:13.2f}" for value in times.values()))
    # Beside a larger model's time, the overhead is less than the noise.
    overhead = max(figures["digits"][way] for way in ("Session", "sardonyx.ort")) - figures["digits"]["Rust"]
    vad = figures["silero-vad"]
    speedup = vad["onnxruntime"] / max(vad["Session"], vad["sardonyx.ort"])
    print(f"A call adds {overhead:.2f} µs (goal: under {MOST_OVERHEAD_US}).")
    print(f"silero-vad is {speedup:.2f} times as fast as in ONNX Runtime (goal: {LEAST_SPEEDUP}).")
    sys.exit(overhead >= MOST_OVERHEAD_US or speedup < LEAST_SPEEDUP)


if __name__ == "__main__":
    main()
