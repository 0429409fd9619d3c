"""Measures another engine on one case of the zoo, and prints what `sardonyx bench --json` would.

Run as `peers.py ENGINE MODEL/CASE THREADS SECONDS`. Importing the engine is neither timed nor weighed.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from common import Array, Arrays, load, relative_error
from zoo import Case

Run = Callable[[], Sequence[Array]]
Open = Callable[[Path, Arrays], Run]


def onnxruntime(threads: int) -> Open:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4

    def open_model(model: Path, inputs: Arrays) -> Run:
        session = ort.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
        return lambda: session.run(None, inputs)

    return open_model


def openvino(threads: int, precision: str = "f32") -> Open:
    """Left alone, OpenVINO computes in bf16 where the processor has it."""
    import openvino as ov

    core = ov.Core()
    config = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
    }

    def open_model(model: Path, inputs: Arrays) -> Run:
        graph = core.read_model(model)
        # Fixed shapes are its best case, but a decoder's change at every step.
        if not any(name.startswith("past") for name in inputs):
            graph.reshape({name: list(value.shape) for name, value in inputs.items() if value.ndim})
        request = core.compile_model(graph, "CPU", config).create_infer_request()
        return lambda: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()

    return open_model


PEERS: dict[str, Callable[[int], Open]] = {
    "onnxruntime": onnxruntime,
    "openvino": openvino,
    "openvino-bf16": partial(openvino, precision="bf16"),
}


def resident_mb(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(open_model: Open, case: Case, seconds: float) -> dict[str, float]:
    inputs, expected = load(case.inputs), load(case.expected)
    baseline, start = resident_mb("VmRSS"), time.perf_counter()
    run = open_model(case.model, inputs)
    outputs = run()
    first_result = time.perf_counter() - start
    error = relative_error(dict(zip(expected, outputs, strict=True)), expected)

    times: list[float] = []
    stop = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < stop:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return {
        "median_ms": statistics.median(times) * 1e3,
        "first_result_ms": first_result * 1e3,
        "peak_rss_mb": resident_mb("VmHWM") - baseline,
        "error": error,
    }


if __name__ == "__main__":
    engine, label, threads, seconds = sys.argv[1:]
    print(json.dumps(measure(PEERS[engine](int(threads)), Case(label), float(seconds))))
