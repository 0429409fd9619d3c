"""Measures how speed and memory hold up under new shapes, tenfold sizes, idleness and a second process."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import mean, median
from typing import Any

from zoo import Case

Run = dict[str, Any]
Driver = Callable[[str, Iterable[str]], list[Run]]


@dataclass
class Figure:
    name: str
    value: float
    least: float = 0
    most: float = float("inf")


def text(length: int, batch: int = 1) -> str:
    return f"batch_size={batch},sequence_length={length}"


def decoder(new: int, past: int) -> str:
    return f"batch=1,seq={new},past={past},total={past + new}"


def page(height: int, width: int) -> str:
    return ",".join(f"p2o.DynamicDimension.{axis}={length}" for axis, length in enumerate([1, height, width]))


def new_shapes(drive: Driver) -> Iterator[Figure]:
    """Every shape is one that the session has not seen. Several sessions outweigh the noise."""
    for case, shapes in [
        ("minilm/b1s16", [text(length) for length in range(8, 48)]),
        ("smollm2/decode128", [decoder(1, past) for past in range(128, 168)]),
    ]:
        runs = [run for _ in range(5) for run in drive(case, shapes)]
        extra = median(run["first_ms"] / run["repeated_ms"] - 1 for run in runs)
        yield Figure(f"{case.split('/')[0]}: extra time of a new shape, %", 100 * extra, least=-100, most=5)


def tenfold(drive: Driver) -> Iterator[Figure]:
    """The two sizes take turns, so that they meet the same noise."""
    for case, what, shapes in [
        ("resnet18/b1", "batch", ["batch=1", "batch=10"]),
        ("mobilenetv3/b1", "batch", ["batch=1", "batch=10"]),
        ("minilm/b1s128", "batch", [text(128), text(128, batch=10)]),
        ("ppocr-det/640", "area", [page(320, 512), page(1280, 1280)]),
        ("minilm/b1s128", "length", [text(51), text(510)]),
        ("smollm2/prefill128", "length", [decoder(64, 0), decoder(640, 0)]),
    ]:
        runs, name = drive(case, shapes * 3), f"{case.split('/')[0]} at ten times the {what}"
        rates = [run["flops"] / run["repeated_ms"] for run in runs]
        kept = median(large / small for small, large in zip(rates[::2], rates[1::2], strict=True))
        yield Figure(f"{name}: GFLOP/s kept, %", 100 * kept, least=80)
        yield Figure(f"{name}: growth of the buffers", runs[1]["buffers"] / runs[0]["buffers"], most=10)


def idle(drive: Driver) -> Iterator[Figure]:
    times = [run["idle_ms"] for run in drive("minilm/b1s16", [text(16)] * 21)]
    if None in times:
        sys.exit("this system does not tell the processor time of a thread")
    yield Figure("processor time of the pool after a run, ms", median(times), most=1)


def two_processes(drive: Driver) -> Iterator[Figure]:
    """Each has as many threads as there are cores."""
    for case, shapes in [("minilm/b1s16", [text(16)] * 60), ("resnet18/b1", ["batch=1"] * 20)]:
        alone = drive(case, shapes)
        with ThreadPoolExecutor() as pool:
            together = list(pool.map(drive, [case] * 2, [shapes] * 2))
        first, *others = (1 / mean(run["repeated_ms"] for run in runs) for runs in [alone, *together])
        yield Figure(f"{case}: throughput of two processes over one, %", 100 * sum(others) / first, least=70)


PARTS = {"shapes": new_shapes, "tenfold": tenfold, "idle": idle, "processes": two_processes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", help="the built example")
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)} [default: all]")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--strict", action="store_true", help="fail if a goal is missed")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])

    def drive(case: str, shapes: Iterable[str]) -> list[Run]:
        command = [args.example, str(Case(case).model), str(args.threads), *shapes]
        return [json.loads(line) for line in subprocess.check_output(command).splitlines()]

    misses = 0
    for part in args.parts or PARTS:
        for figure in PARTS[part](drive):
            is_met = figure.least <= round(figure.value, 2) <= figure.most
            goal = f"at least {figure.least}" if figure.least > 0 else f"at most {figure.most}"
            print(f"{figure.name:62}{figure.value:8.2f}   {goal}{'' if is_met else '   MISSED'}", flush=True)
            misses += not is_met
    print(f"goals missed: {misses}")
    sys.exit(args.strict and misses > 0)


if __name__ == "__main__":
    main()
