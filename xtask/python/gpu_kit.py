"""Checks the CUDA back end on this machine's GPU: its tests, compute-sanitizer, and parity and latency.

`cargo xtask gpu-kit` packs this beside the programs. It needs PyTorch, torchvision, transformers, onnx and
onnxruntime, and no network. Each step's output is kept in the folder of results.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import site
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import gpu_kit_models as models
from common import load, one_line, relative_error

KIT = Path(__file__).resolve().parent
# The bounds on the relative L2 error, against ONNX Runtime's f32 on the CPU.
TOLERANCES = {"f32": 5e-4, "f16": 2e-2}
BENCH_SECONDS = 1.0
# The cases that are small enough for compute-sanitizer, by file or title.
SANITIZED = (
    "segments.txt|a residual block in halves|a mask for each key|softmax of rows|transposition by tiles"
)
# The tests get this share of the time, so that slow ones cannot crowd out the models.
TESTS_SHARE = 0.6
# The runtime's tests that read cases, each with its folder.
CASE_TESTS = {"kernels_agree_with_the_cpu": "tests/gpu/cases", "edge_cases_of_the_cpu_agree": "tests/cases"}


@dataclass
class Report:
    folder: Path
    lines: list[str] = field(default_factory=list)

    def add(self, verdict: str, text: str) -> None:
        self.lines.append(f"{verdict:8}{text}")
        print(self.lines[-1], flush=True)
        (self.folder / "report.txt").write_text("\n".join(self.lines) + "\n")

    def run(self, label: str, command: list[str], deadline: float, cases: str = "") -> str | None:
        """The command's output, if it succeeds in time. Otherwise the failure is reported."""
        log = self.folder / f"{label.replace(' ', '_').replace('/', '_')}.log"
        environment = os.environ | {"CASES": cases}
        with log.open("w") as file:
            try:
                seconds = max(deadline - time.monotonic(), 0)
                done = subprocess.run(command, stdout=file, stderr=file, env=environment, timeout=seconds)
                failure = f"exit {done.returncode}" if done.returncode else ""
            except subprocess.TimeoutExpired:
                failure = "out of time"
        output = log.read_text(errors="replace")
        if failure:
            self.add("FAIL", f"{label}: {failure}; see {log.name}: {one_line(output[-200:])}")
        return None if failure else output


def test_steps(report: Report, only: str) -> list[tuple[str, list[str], str]]:
    """Each with its label, its command and its cases. A file of cases has a process of its own."""
    gpu = str(KIT / "gpu")
    steps = [
        ("drivers", [str(KIT / "drivers"), "device::", "libraries::", "--nocapture"], ""),
        ("sessions", [gpu, "--skip", "cases::"], ""),
    ]
    path = os.pathsep.join(
        [os.environ.get("PATH", ""), f"{os.environ.get('CUDA_PATH', '/usr/local/cuda')}/bin"]
    )
    if sanitizer := shutil.which("compute-sanitizer", path=path):
        for tool in ("memcheck", "racecheck", "synccheck"):
            options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
            steps.append(
                (f"sanitizer {tool}", [sanitizer, *options, gpu, "kernels_agree_with_the_cpu"], SANITIZED)
            )
    else:
        report.add("NOT RUN", "compute-sanitizer is not on the PATH or under CUDA_PATH")
    for test, folder in CASE_TESTS.items():
        files = sorted((KIT / folder).glob("*.txt"))
        steps += [(f"{folder}/{file.stem}", [gpu, test], f"{file.name}: ") for file in files]
    return [step for step in steps if only in step[0]]


def run_tests(report: Report, only: str, deadline: float) -> None:
    def run(step: tuple[str, list[str], str]) -> None:
        label, command, cases = step
        if report.run(label, command, deadline, cases) is not None:
            report.add("ok", label)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 12)) as pool:
        list(pool.map(run, test_steps(report, only)))


def check_parity(report: Report, stem: Path, precision: str, deadline: float) -> None:
    label, outputs = f"{stem.name} {precision} parity", Path(f"{stem}.{precision}.npz")
    if (
        report.run(label, [*sardonyx("run", stem, precision), "--outputs", str(outputs)], deadline)
        is not None
    ):
        error, bound = relative_error(load(outputs), load(Path(f"{stem}.out.npz"))), TOLERANCES[precision]
        report.add("ok" if error <= bound else "FAIL", f"{label}: error {error:.1e}, at most {bound:.0e}")


def sardonyx(command: str, stem: Path, precision: str) -> list[str]:
    options = ["--device", "cuda", "--strict", "--precision", precision]
    return [str(KIT / "sardonyx"), command, f"{stem}.onnx", "--inputs", f"{stem}.in.npz", *options]


def compare_latency(report: Report, stem: Path, precision: str, deadline: float) -> None:
    label = f"{stem.name} {precision} latency"
    bench = [*sardonyx("bench", stem, precision), "--json", "--seconds", str(BENCH_SECONDS)]
    if (output := report.run(label, bench, deadline)) is None:
        return
    ours = json.loads(output.splitlines()[-1])["median_ms"]
    figures = [f"Sardonyx {ours:.3f} ms"]
    for peer, is_graph in [("PyTorch eager", False), ("with CUDA graphs", True)]:
        try:
            theirs = models.torch_latency(stem.name, precision, is_graph, BENCH_SECONDS)
            figures.append(f"{peer} {theirs:.3f} ms ({theirs / ours:.2f} times ours)")
        except Exception as error:
            report.add("NOT RUN", f"{label}, {peer}: {one_line(str(error))}")
    report.add("time", f"{label}: {', '.join(figures)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("gpu-kit-results"), help="the folder of results")
    parser.add_argument("--seconds", type=float, default=450, help="what has not ended by then fails")
    parser.add_argument("--tests", default="", help="only the tests whose labels contain this")
    parser.add_argument(
        "--small", action="store_true", help="small models and no timings, to try the kit out"
    )
    args = parser.parse_args()
    args.results.mkdir(parents=True, exist_ok=True)
    start, report = time.monotonic(), Report(args.results)
    deadline = start + args.seconds
    with tempfile.TemporaryDirectory() as scratch:
        # The back end finds NVIDIA's wheels among these.
        packages = [*filter(None, sys.path[1:]), site.getusersitepackages()]
        os.environ |= {
            "PYTHONPATH": os.pathsep.join(packages),
            "HF_HUB_OFFLINE": "1",
            "SARDONYX_CACHE": scratch,
        }
        os.environ |= {"SARDONYX_TEST_DEVICE": "cuda", "SARDONYX_TEST_ROOT": str(KIT)}
        devices = report.run("devices", [str(KIT / "sardonyx"), "devices", "--json"], deadline) or "[]"
        found = [device for device in json.loads(devices) if device["target"].startswith("cuda")]
        if not found or not found[0]["available"]:
            sys.exit(f"there is no usable GPU: {found[0]['reason'] if found else 'see devices.log'}")
        report.add("device", found[0]["description"])
        if "STAND_IN_ARCHITECTURE" in os.environ and not args.small:
            sys.exit("the stand-in's times mean nothing, so it takes only --small")

        with ProcessPoolExecutor(len(models.NAMES), multiprocessing.get_context("spawn")) as exporters:
            exports = {
                name: exporters.submit(models.write, name, args.small, Path(scratch)) for name in models.NAMES
            }
            run_tests(report, args.tests, start + TESTS_SHARE * args.seconds)
        runs = []
        for name, export in exports.items():
            if error := export.exception():
                report.add("FAIL", f"exporting {name}: {one_line(str(error))}")
            else:
                runs += [(Path(scratch, name), precision) for precision in TOLERANCES]
        # One at a time, since the tuner measures.
        for step in [check_parity] if args.small else [check_parity, compare_latency]:
            for stem, precision in runs:
                step(report, stem, precision, deadline)
    failed, missed = (sum(line.startswith(word) for line in report.lines) for word in ("FAIL", "NOT RUN"))
    report.add("done", f"in {time.monotonic() - start:.0f} s: {failed} failed, {missed} not run")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
