"""Optimizes the zoo's files with `sardonyx optimize`, checks the results, and sets them beside onnxslim's."""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import onnx
import onnxslim

from check import outputs_of
from common import SARDONYX, load, one_line, relative_error
from reference import expected_outputs
from zoo import Case, selected_cases, selecting_parser


@dataclass(frozen=True)
class Written:
    """What one optimizer made of a model."""

    operators: Counter[str]
    seconds: float


def operators_in(graph: onnx.GraphProto) -> Counter[str]:
    """With those of subgraphs. A Constant is a weight, so it does not count."""
    counts = Counter(node.op_type for node in graph.node if node.op_type != "Constant")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                counts += operators_in(attribute.g)
    return counts


def operators_of(model: Path) -> Counter[str]:
    return operators_in(onnx.load(model, load_external_data=False).graph)


def by_sardonyx(source: Path, result: Path) -> None:
    command = [SARDONYX, "optimize", str(source), "-o", str(result)]
    subprocess.run(command, capture_output=True, text=True, check=True)


def by_onnxslim(source: Path, result: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        onnxslim.slim(str(source), str(result))


def write(optimize: Callable[[Path, Path], None], source: Path, result: Path) -> Written:
    start = time.perf_counter()
    optimize(source, result)
    seconds = time.perf_counter() - start
    return Written(operators_of(result), seconds)


def worst_error(model: Path, cases: list[Case]) -> float:
    """Of both engines, on every case."""
    errors = []
    for case in cases:
        for outputs in expected_outputs(model, load(case.inputs)), outputs_of(model, case, []):
            errors.append(relative_error(outputs, load(case.expected)))
    return max(errors)


def judge(source: Path, cases: list[Case]) -> tuple[str, list[str]]:
    """The figures of a row, and what is wrong."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "ours.onnx")
        ours = write(by_sardonyx, source, result)
        onnx.checker.check_model(result, full_check=True)
        error = worst_error(result, cases)
        theirs = write(by_onnxslim, source, Path(folder, "theirs.onnx"))
    faults = []
    if error > cases[0].tolerance:
        faults.append(f"the error is over {cases[0].tolerance:.1e}")
    if ours.operators.total() > theirs.operators.total():
        more, fewer = ours.operators - theirs.operators, theirs.operators - ours.operators
        faults.append(f"we leave more of {dict(more)} and fewer of {dict(fewer)}")
    nodes = f"{operators_of(source).total():7}{ours.operators.total():7}{theirs.operators.total():10}"
    times = f"{ours.seconds:9.2f}{theirs.seconds:12.2f}{theirs.seconds / ours.seconds:7.1f}"
    return f"{nodes}{times}{error:9.1e}", faults


def main() -> None:
    cases = selected_cases(selecting_parser(__doc__).parse_args())
    print(f"{'':23}{'nodes':>7}{'ours':>7}{'onnxslim':>10}{'ours, s':>9}{'onnxslim, s':>12}  ratio    error")
    failed = False
    for source, group in groupby(cases, lambda case: case.model):
        try:
            figures, faults = judge(source, list(group))
        except subprocess.CalledProcessError as failure:
            figures, faults = "", [f"exit {failure.returncode}: {one_line(failure.stderr)}"]
        except Exception as failure:  # The checker, ONNX Runtime and onnxslim share no narrower class.
            figures, faults = "", [f"{type(failure).__name__}: {one_line(str(failure))}"]
        print(
            f"{'FAIL' if faults else 'ok':5}{source.parent.name:18}{figures}",
            *faults,
            sep="\n     ",
            flush=True,
        )
        failed |= bool(faults)
    sys.exit(failed)


if __name__ == "__main__":
    main()
