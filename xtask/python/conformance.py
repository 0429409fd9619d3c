"""Runs ONNX's node tests through `sardonyx run`, without the optimizer and with all of it.

A test must pass, unless known-failures.txt lists it; then it must be refused with an error.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import onnx

from common import SARDONYX, one_line
from node_tests import DATA, all_tests, read_outputs, same

KNOWN_FAILURES = Path(__file__).parent.with_name("known-failures.txt")
SECONDS = 60


def known_failures(tests: set[str]) -> set[str]:
    known = set()
    for number, line in enumerate(KNOWN_FAILURES.read_text().splitlines(), 1):
        if line.strip() and not line.startswith("#"):
            name, _, reason = line.partition(":")
            if not reason.strip():
                sys.exit(f"{KNOWN_FAILURES}:{number}: expected `TEST: REASON`")
            if name not in tests:
                sys.exit(f"{KNOWN_FAILURES}:{number}: there is no test {name}")
            known.add(name)
    return known


def judge(test: Path, options: list[str]) -> tuple[str, str]:
    """Returns passed, refused, wrong or crashed, and the details."""
    infos = onnx.load(test / "model.onnx", load_external_data=False).graph.output
    with tempfile.TemporaryDirectory() as folder:
        files = [str(test / "model.onnx"), "--inputs", str(test / DATA), "--outputs", f"{folder}/"]
        try:
            done = subprocess.run([SARDONYX, "run", *files, *options], capture_output=True, timeout=SECONDS)
        except subprocess.TimeoutExpired:
            return "crashed", f"no result in {SECONDS} s"
        message = done.stderr.decode(errors="replace")
        if done.returncode == 1:
            return "refused", message
        if done.returncode:
            return "crashed", f"exit {done.returncode}: {message}"
        try:
            got = read_outputs(Path(folder), infos)
        except Exception as error:
            return "wrong", f"unreadable outputs: {error}"
    tolerances = json.loads((test / "data.json").read_text())
    for info, value, want in zip(infos, got, read_outputs(test / DATA, infos), strict=True):
        if not same(value, want, **tolerances):
            return "wrong", f"output {info.name} differs"
    return "passed", ""


def count_surprises(tests: list[Path], known: set[str], level: str, options: list[str]) -> int:
    """Runs the tests, and prints each outcome that is not the expected one."""
    counts: Counter[str] = Counter()
    surprises = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = pool.map(partial(judge, options=["--opt-level", level, *options]), tests)
        for test, (verdict, detail) in zip(tests, outcomes, strict=True):
            counts[verdict] += 1
            if verdict != ("refused" if test.name in known else "passed"):
                surprises += 1
                detail = f"remove it from {KNOWN_FAILURES.name}" if verdict == "passed" else one_line(detail)
                print(f"{verdict:8}{test.name}: {detail}", flush=True)
    others = ", ".join(f"{counts[verdict]} {verdict}" for verdict in ("refused", "wrong", "crashed"))
    print(f"--opt-level {level}: {counts['passed']} of {len(tests)} pass; {others}; {surprises} unexpected")
    return surprises


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", default=[""], help="parts of the tests' names")
    parser.add_argument("--options", nargs=argparse.REMAINDER, default=[], help="for `sardonyx run`")
    args = parser.parse_args()
    tests = all_tests()
    known = known_failures({test.name for test in tests})
    tests = [test for test in tests if any(part in test.name for part in args.filters)]
    if not tests:
        sys.exit(f"no test's name contains {' or '.join(args.filters)}")
    sys.exit(sum(count_surprises(tests, known, level, args.options) for level in ("none", "all")) > 0)


if __name__ == "__main__":
    main()
