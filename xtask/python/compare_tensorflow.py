"""Runs the cases of the package `tf_cases` in TensorFlow and through `sardonyx run`, and compares.

A run of every case also rewrites the fixtures, which `cargo test` runs without TensorFlow.
"""

import argparse
import base64
import importlib
import json
import pkgutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tf_cases
from common import SARDONYX, Array, Arrays, load, one_line
from tf_cases import Builder, Case, tf

FIXTURES = Path("tf-import/tests/fixtures")
VARIATIONS_KEPT = 4
# The absolute and relative tolerance for floats of each width.
TOLERANCES = {2: 2e-3, 4: 1e-5, 8: 1e-12}


@dataclass
class Sample:
    """A graph, and what TensorFlow computes with it."""

    graph: Any
    inputs: Arrays
    outputs: Arrays


def graph_of(case: Case, build: Builder) -> tuple[Any, list[str]]:
    """The graph, and the names of its results."""
    with tf.Graph().as_default() as graph:
        placeholders = []
        for index, value in enumerate(case.inputs):
            is_open = [index == 0 and axis in case.open_axes for axis in range(value.ndim)]
            shape = [
                None if unknown else length for unknown, length in zip(is_open, value.shape, strict=True)
            ]
            placeholders.append(tf.compat.v1.placeholder(value.dtype, shape, f"x{index}"))
        results = tf.nest.flatten(build(*placeholders))
        names = [tf.identity(result, f"y{index}").op.name for index, result in enumerate(results)]
    return graph, names


def sample_of(case: Case) -> Sample:
    inputs = {f"x{index}": value for index, value in enumerate(case.inputs)}
    graph, names = graph_of(case, case.build)
    config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    reference = graph_of(case, case.reference)[0] if case.reference else graph
    with tf.compat.v1.Session(graph=reference, config=config) as session:
        feeds = {f"{name}:0": value for name, value in inputs.items()}
        outputs = session.run({name: f"{name}:0" for name in names}, feeds)
    definition = graph.as_graph_def()
    case.edit(definition)
    return Sample(definition, inputs, {name: np.asarray(value) for name, value in outputs.items()})


def all_samples(filters: list[str]) -> Iterator[tuple[str, str, Sample]]:
    for family in pkgutil.iter_modules(tf_cases.__path__):
        for case in importlib.import_module(f"tf_cases.{family.name}").cases(np.random.default_rng(0)):
            if any(part in f"{family.name}/{case.name}" for part in filters):
                try:
                    yield family.name, case.name, sample_of(case)
                except (ValueError, tf.errors.OpError) as error:
                    if not case.is_random:
                        error.add_note(f"in case {case.name}")
                        raise


def difference(got: Array, want: Array) -> str | None:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"{got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    tolerance = TOLERANCES.get(want.itemsize, 0)
    close = (
        np.isclose(got, want, tolerance, tolerance, equal_nan=True) if want.dtype.kind == "f" else got == want
    )
    if np.all(close):
        return None
    at = tuple(np.argwhere(~close)[0].tolist())
    return f"{np.sum(~close)} of {want.size} differ; at {list(at)}, {got[at]} is not {want[at]}"


def failure(sample: Sample, options: list[str]) -> str | None:
    """Runs the graph without and with optimization, and then as an ONNX file."""
    with tempfile.TemporaryDirectory() as folder:
        model, onnx, inputs, outputs = (
            f"{folder}/{name}" for name in ["m.pb", "m.onnx", "in.npz", "out.npz"]
        )
        Path(model).write_bytes(sample.graph.SerializeToString())
        np.savez(inputs, allow_pickle=False, **sample.inputs)
        names, files = (
            ["--output-names", ",".join(sample.outputs)],
            ["--inputs", inputs, "--outputs", outputs],
        )
        steps = {
            "unoptimized": ["run", model, *names, *files, "--opt-level", "none", *options],
            "optimized": ["run", model, *names, *files, *options],
            "converting": ["optimize", model, *names, "-o", onnx],
            "converted": ["run", onnx, *files, *options],
        }
        for step, arguments in steps.items():
            run = subprocess.run([SARDONYX, *arguments], capture_output=True, text=True, check=False)
            if run.returncode:
                return f"{step}: exit {run.returncode}: {one_line(run.stderr)}"
            for name, got in load(Path(outputs)).items():
                if found := difference(got, sample.outputs[name]):
                    return f"{step}: {name}: {found}"
    return None


def fixture(name: str, sample: Sample) -> str:
    """A line of JSON, with the graph and the elements in Base64."""

    def encoded(arrays: Arrays) -> dict[str, Any]:
        return {
            name: [value.dtype.name, value.shape, base64.b64encode(value.tobytes()).decode()]
            for name, value in arrays.items()
        }

    graph = base64.b64encode(sample.graph.SerializeToString(deterministic=True)).decode()
    line = {
        "name": name,
        "graph": graph,
        "inputs": encoded(sample.inputs),
        "outputs": encoded(sample.outputs),
    }
    return json.dumps(line, separators=(",", ":")) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", help="only the cases whose names contain one of these")
    parser.add_argument("--options", nargs=argparse.REMAINDER, default=[], help="for `sardonyx run`")
    args = parser.parse_args()
    seen, fixtures, failures = Counter[str](), defaultdict(list), 0
    for family, name, sample in all_samples(args.filters or [""]):
        seen[name] += 1
        if seen[name] <= VARIATIONS_KEPT:
            fixtures[family].append(fixture(f"{name} {seen[name]}", sample))
        if found := failure(sample, args.options):
            failures += 1
            print(f"FAIL {family}/{name} {seen[name]}: {found}", flush=True)
    if not seen:
        sys.exit(f"no case matches {args.filters}")
    if not args.filters:
        for family, lines in fixtures.items():
            (FIXTURES / f"{family}.jsonl").write_text("".join(lines))
    print(f"{seen.total() - failures} of {seen.total()} agree with TensorFlow {tf.__version__}")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
