"""Runs ONNX's f32 and f16 node tests of single operators on a GPU.

A test must pass with no node on the CPU, unless the GPU has no kernel for it. Then it must pass with the
CPU's help, and is listed.
"""

import argparse
import os
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import onnx

from common import one_line
from conformance import judge, known_failures
from node_tests import all_tests

FLOATS = {onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16}
ON_CPU = "strict mode forbids the CPU"


def operator_of(test: Path) -> str | None:
    """The operator that a test is of, if it has a tensor of f32 or f16."""
    graph = onnx.load(test / "model.onnx", load_external_data=False).graph
    types = {info.type.tensor_type.elem_type for info in [*graph.input, *graph.output]}
    is_single = len(graph.node) == 1 and "_expanded" not in test.name
    return graph.node[0].op_type if is_single and types & FLOATS else None


def judge_on(device: str, test: Path) -> tuple[str, str]:
    options = ["--device", device, "--threads", "1"]
    verdict, detail = judge(test, [*options, "--strict"])
    if verdict == "refused" and ON_CPU in detail:
        verdict, detail = judge(test, options)
        return ("helped" if verdict == "passed" else verdict), detail
    return verdict, detail


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument("filters", nargs="*", default=[""], help="parts of the tests' names")
    args = parser.parse_args()
    known = known_failures({test.name for test in all_tests()})
    wanted = [t for t in all_tests() if t.name not in known and any(part in t.name for part in args.filters)]
    operators = {test: operator for test in wanted if (operator := operator_of(test))}
    passed: dict[str, list[str]] = defaultdict(list)
    helped: dict[str, list[str]] = defaultdict(list)
    failures = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = pool.map(partial(judge_on, args.device), operators)
        for (test, operator), (verdict, detail) in zip(operators.items(), outcomes, strict=True):
            if verdict in ("passed", "helped"):
                (passed if verdict == "passed" else helped)[operator].append(test.name)
            else:
                failures += 1
                print(f"{verdict:8}{test.name}: {one_line(detail)}", flush=True)
    print("operators on the CPU:", *sorted(helped.keys() - passed.keys()))
    print(
        "other tests on the CPU:",
        *(name for op in sorted(helped.keys() & passed.keys()) for name in helped[op]),
    )
    on_gpu, on_cpu = (sum(map(len, tests.values())) for tests in (passed, helped))
    print(
        f"{on_gpu} tests of {len(passed)} operators pass on the GPU and {on_cpu} on the CPU; {failures} fail"
    )
    sys.exit(failures > 0 or not passed)


if __name__ == "__main__":
    main()
