"""Measures Sardonyx beside its peers, on the same files, inputs and number of threads.

Engines take turns, each in a fresh process, and a figure is the median over the rounds. A wrong result
gets no figure. `ratio` is the best peer's figure over ours: above 1, we are ahead.
"""

import argparse
import json
import statistics
import subprocess
import sys

import peers
from check import error_of
from common import SARDONYX, one_line
from zoo import Case, selected_cases, selecting_parser

OURS = {"sardonyx": [], "sardonyx-bf16": ["--precision", "bf16"]}
BF16_TOLERANCE = 0.1

Figure = float | str
"""A measurement, or a word for why there is none."""


def figures_from(*command: object) -> dict[str, float]:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True, timeout=300)
    # A peer may print its own lines first.
    figures: dict[str, float] = json.loads(done.stdout[done.stdout.index("{") :])
    return figures


def take_turn(engine: str, case: Case, args: argparse.Namespace) -> Figure:
    try:
        if engine in OURS:
            options = ["--threads", str(args.threads), *OURS[engine]]
            bench = [SARDONYX, "bench", case.model, "--inputs", case.inputs, *options]
            figures = {"error": error_of(case, options)} | figures_from(
                *bench, "--seconds", args.seconds, "--json"
            )
        else:
            figures = figures_from(
                sys.executable, peers.__file__, engine, case.label, args.threads, args.seconds
            )
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as failure:
        reason = str(failure.stderr or failure)[-200:]
        print(f"{engine} fails on {case.label}: {one_line(reason)}", file=sys.stderr)
        return "fails"
    if figures["error"] > (BF16_TOLERANCE if engine.endswith("bf16") else case.tolerance):
        return "wrong"
    figures["startup_ms"] = max(figures["first_result_ms"] - figures["median_ms"], 1)
    return figures[args.figure]


def race(case: Case, engines: list[str], args: argparse.Namespace) -> dict[str, Figure]:
    rounds: dict[str, list[float]] = {engine: [] for engine in engines}
    excuses: dict[str, str] = {}
    for engine in engines * args.rounds:
        if engine not in excuses:
            figure = take_turn(engine, case, args)
            if isinstance(figure, str):
                excuses[engine] = figure
            else:
                rounds[engine].append(figure)
    return {engine: excuses.get(engine) or statistics.median(rounds[engine]) for engine in engines}


def ratio_of(ours: str, row: dict[str, Figure]) -> float | None:
    """Zero if we have no figure; `None` if no peer has."""
    figure = row[ours]
    if isinstance(figure, str):
        return 0
    rivals = [other for engine, other in row.items() if engine not in OURS and not isinstance(other, str)]
    return min(rivals) / figure if rivals else None


def main() -> None:
    parser = selecting_parser(__doc__)
    options = {"engines": str, "figure": str, "threads": int, "rounds": int, "seconds": float, "goal": float}
    for name, kind in options.items():
        parser.add_argument(f"--{name}", type=kind, required=True, help="see `cargo xtask race --help`")
    args = parser.parse_args()
    engines, known = args.engines.split(","), [*OURS, *peers.PEERS]
    if unknown := [engine for engine in engines if engine not in known]:
        sys.exit(f"there is no engine {', '.join(unknown)}; there are {', '.join(known)}")
    ours = next((engine for engine in engines if engine in OURS), None)

    ratios = []
    print(f"{args.figure:26}" + "".join(f"{engine:>15}" for engine in engines) + ("   ratio" if ours else ""))
    for case in selected_cases(args):
        row = race(case, engines, args)
        cells = "".join(f"{x:>15}" if isinstance(x, str) else f"{x:15.3f}" for x in row.values())
        if ours and (ratio := ratio_of(ours, row)) is not None:
            ratios.append(ratio)
            cells += f"{ratio:8.2f}"
        print(f"{case.label:26}{cells}", flush=True)
    mean = statistics.geometric_mean(ratios) if ratios and all(ratios) else 0
    if ratios:
        print(
            f"ratio to the best peer: geometric mean {mean:.2f}, worst {min(ratios):.2f}, {len(ratios)} cases"
        )
    sys.exit(not all(ratios) or mean < args.goal)


if __name__ == "__main__":
    main()
