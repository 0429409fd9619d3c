"""Runs ResNet-50 as a library in an empty folder, from C and Python, beside `sardonyx bench`."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import sardonyx
from common import Array, load, relative_error
from zoo import Case

CASE = Case("resnet50/b1")
TIMED = Path(__file__).parents[2] / "capi/tests/timed.c"
THREADS = 2
SECONDS = 1
LEAST_SPEED = 0.8
"""The share of the command's speed below which the cause is not noise."""


def output_of(command: list[str | Path], folder: Path) -> str:
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout


def bench(prefix: Path) -> float:
    flags = [f"--inputs={CASE.inputs}", f"--threads={THREADS}", f"--seconds={SECONDS}", "--json"]
    return float(
        json.loads(output_of([prefix / "bin/sardonyx", "bench", CASE.model, *flags], prefix))["median_ms"]
    )


def from_c(folder: Path, image: Array) -> tuple[Array, float]:
    image.tofile(folder / "input.bin")
    printed = output_of(["./timed", *map(str, [THREADS, SECONDS, *image.shape])], folder)
    return np.fromfile(folder / "output.bin", np.float32), json.loads(printed)["latency"]["median"] * 1e3


def from_python(folder: Path, image: Array) -> tuple[Array, float]:
    times: list[float] = []
    with sardonyx.Session(folder / "model.so", tag="resnet50", threads=THREADS) as session:
        (output,) = session.run([image])
        while sum(times) < SECONDS:
            start = time.perf_counter()
            session.run([image])
            times.append(time.perf_counter() - start)
    return output, statistics.median(times) * 1e3


def prepare(prefix: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as elsewhere:
        command: list[str | Path] = [prefix / "bin/sardonyx", "compile", CASE.model, "-o", "model.so"]
        print(output_of([*command, "--tag=resnet50"], Path(elsewhere)), end="")
        shutil.copy(Path(elsewhere, "model.so"), folder)
    output_of(["cc", TIMED, f"-I{prefix}/include", "./model.so", "-o", "timed"], folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where `cargo xtask capi install` put the files")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each caller takes")
    args = parser.parse_args()
    (image,), ((name, expected),) = load(CASE.inputs).values(), load(CASE.expected).items()
    callers = {"C": from_c, "Python": from_python}
    times: dict[str, list[float]] = {"sardonyx bench": [], "C": [], "Python": []}
    errors = dict.fromkeys(callers, 0.0)
    with tempfile.TemporaryDirectory() as folder:
        prepare(args.prefix, Path(folder))
        for _ in range(args.rounds):
            times["sardonyx bench"].append(bench(args.prefix))
            for caller, run in callers.items():
                output, median = run(Path(folder), image)
                error = relative_error({name: output.reshape(expected.shape)}, {name: expected})
                errors[caller] = max(errors[caller], error)
                times[caller].append(median)

    reference = min(times["sardonyx bench"])
    print(f"    {'sardonyx bench':16}{reference:8.2f} ms")
    verdicts = []
    for caller, error in errors.items():
        best = min(times[caller])
        verdicts.append(error <= CASE.tolerance and reference / best >= LEAST_SPEED)
        detail = f"{best:8.2f} ms, {reference / best:.2f} of its speed; error {error:.1e}"
        print(f"{'ok' if verdicts[-1] else 'FAIL':4}{caller:16}{detail}")
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
