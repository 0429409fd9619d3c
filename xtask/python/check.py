"""Runs the zoo through `sardonyx run` and compares with the expected outputs."""

import argparse
import math
import subprocess
import sys
import tempfile
from pathlib import Path

from common import SARDONYX, Arrays, load, one_line, relative_error
from zoo import Case, selected_cases, selecting_parser


def outputs_of(model: Path, case: Case, options: list[str]) -> Arrays:
    """Raises `CalledProcessError` if the run fails."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "outputs.npz")
        files = [str(model), "--inputs", str(case.inputs), "--outputs", str(outputs)]
        subprocess.run([SARDONYX, "run", *files, *options], capture_output=True, text=True, check=True)
        return load(outputs)


def error_of(case: Case, options: list[str]) -> float:
    return relative_error(outputs_of(case.model, case, options), load(case.expected))


def passes(case: Case, options: list[str]) -> bool:
    try:
        error = error_of(case, options)
        detail = f"error {error:.1e}, at most {case.tolerance:.1e}"
    except subprocess.CalledProcessError as failure:
        error, detail = math.inf, f"exit {failure.returncode}: {one_line(failure.stderr)}"
    passed = error <= case.tolerance
    print(f"{'ok' if passed else 'FAIL':5}{case.label:28}{detail}", flush=True)
    return passed


def main() -> None:
    parser = selecting_parser(__doc__)
    parser.add_argument("--options", nargs=argparse.REMAINDER, default=[], help="for `sardonyx run`")
    args = parser.parse_args()
    verdicts = [passes(case, args.options) for case in selected_cases(args)]
    print(f"{sum(verdicts)} of {len(verdicts)} pass")
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
