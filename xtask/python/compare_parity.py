"""Runs the cases of the package `parity` in ONNX Runtime and through `sardonyx run`, and compares."""

import argparse
import importlib
import pkgutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import parity
from common import SARDONYX, Array, Arrays, load, one_line
from parity import Case


def all_cases() -> Iterator[tuple[str, Case]]:
    for family in pkgutil.iter_modules(parity.__path__):
        for case in importlib.import_module(f"parity.{family.name}").cases(np.random.default_rng(0)):
            yield f"{family.name}/{case.name}", case


def expected_outputs(case: Case) -> Arrays:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(case.model.SerializeToString(), options, ["CPUExecutionProvider"])
    names = [output.name for output in case.model.graph.output]
    return dict(zip(names, session.run(names, case.inputs), strict=True))


def actual_outputs(case: Case, options: list[str]) -> Arrays | str:
    """The outputs, or the error."""
    with tempfile.TemporaryDirectory() as folder:
        model, inputs, outputs = (Path(folder, name) for name in ["model.onnx", "in.npz", "out.npz"])
        model.write_bytes(case.model.SerializeToString())
        storable = {name: with_plain_strings(value) for name, value in case.inputs.items()}
        np.savez(inputs, allow_pickle=False, **storable)
        command = [SARDONYX, "run", str(model), "--inputs", str(inputs), "--outputs", str(outputs), *options]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        return f"exit {run.returncode}: {run.stderr}" if run.returncode else load(outputs)


def with_plain_strings(value: Array) -> Array:
    return value.astype(str) if value.dtype.kind == "O" else value


def difference(case: Case, got: Array, want: Array) -> str | None:
    if got.shape != want.shape or (got.dtype != want.dtype and {got.dtype.kind, want.dtype.kind} != {"U"}):
        return f"{got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    if want.dtype.kind == "f":
        close = np.isclose(got, want, case.rtol, case.atol, equal_nan=True)
    elif want.dtype.kind in "iu":
        close = np.maximum(got, want) - np.minimum(got, want) <= case.atol
    else:
        close = got == want
    if np.all(close):
        return None
    at = tuple(np.argwhere(~close)[0].tolist())
    return f"{np.sum(~close)} of {want.size} differ; at {list(at)}, {got[at]} is not {want[at]}"


def failure(case: Case, options: list[str]) -> str | None:
    actual = actual_outputs(case, options)
    if case.refusal is not None:
        refused = isinstance(actual, str) and actual.startswith("exit 1:") and case.refusal in actual
        return None if refused else f"not refused with {case.refusal!r}: {one_line(str(actual))}"
    try:
        expected = expected_outputs(case)
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base.
        return f"ONNX Runtime: {one_line(str(error)[-200:])}"
    if isinstance(actual, str):
        return one_line(actual)
    for name, want in expected.items():
        if found := difference(case, actual[name], with_plain_strings(want)):
            return f"{name}: {found}"
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", help="only the cases whose names contain one of these")
    parser.add_argument("--options", nargs=argparse.REMAINDER, default=[], help="for `sardonyx run`")
    args = parser.parse_args()
    chosen = [pair for pair in all_cases() if any(part in pair[0] for part in args.filters or [""])]
    if not chosen:
        sys.exit(f"no case matches {args.filters}")
    failures = 0
    for name, case in chosen:
        if found := failure(case, args.options):
            failures += 1
            print(f"FAIL {name}: {found}", flush=True)
    print(f"{len(chosen) - failures} of {len(chosen)} agree")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
