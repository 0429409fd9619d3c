"""The reference zoo: real models, real inputs, and the outputs that they must give.

The layout is MODEL/model.onnx, MODEL/CASE.in.npz and MODEL/CASE.out.npz. A model's folder appears only
when it is complete. As a script, this builds the models that are missing.
"""

import argparse
import os
import sys
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import downloads
import exports
import miniatures
import others
from common import CACHE
from reference import expected_outputs

ROOT = Path(os.environ.get("SARDONYX_ZOO", CACHE / "sardonyx-zoo"))
RECIPES = {
    recipe.__name__.replace("_", "-"): recipe
    for recipe in [*downloads.RECIPES, *exports.RECIPES, *others.RECIPES, *miniatures.RECIPES]
}
USUAL = [name for name, recipe in RECIPES.items() if recipe not in [*others.RECIPES, *miniatures.RECIPES]]
QUICK = [name for name, recipe in RECIPES.items() if recipe in downloads.RECIPES]


@dataclass(frozen=True)
class Case:
    """A model with one set of inputs."""

    label: str
    """MODEL/CASE."""

    @property
    def model(self) -> Path:
        return (ROOT / self.label).with_name("model.onnx")

    @property
    def inputs(self) -> Path:
        return ROOT / f"{self.label}.in.npz"

    @property
    def expected(self) -> Path:
        return ROOT / f"{self.label}.out.npz"

    @property
    def tolerance(self) -> float:
        """The bound on the relative L2 error. In a quantized model, one rounding the other way spreads."""
        return {"qdq": 0.04, "int8": 0.1, "int4": 0.1}.get(self.model.parent.name.rpartition("-")[2], 5e-4)


def selecting_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="MODEL[/CASE]")
    parser.add_argument("--quick", action="store_true", help="the models that need no PyTorch")
    return parser


def selected_names(args: argparse.Namespace) -> list[str]:
    return list(args.names or (QUICK if args.quick else USUAL))


def selected_cases(args: argparse.Namespace) -> list[Case]:
    cases = []
    for name in selected_names(args):
        model, _, case = name.partition("/")
        files = sorted((ROOT / model).glob(f"{case or '*'}.in.npz"))
        if not files:
            sys.exit(f"{ROOT} has no case {name}")
        cases += [Case(f"{model}/{file.name.removesuffix('.in.npz')}") for file in files]
    return cases


def build(name: str) -> None:
    ROOT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT, prefix=".") as scratch:
        (draft := Path(scratch, name)).mkdir()
        model = draft / "model.onnx"
        for case, inputs in RECIPES[name](model).items():
            np.savez(draft / f"{case}.in.npz", allow_pickle=False, **inputs)
            np.savez(draft / f"{case}.out.npz", allow_pickle=False, **expected_outputs(model, inputs))
        draft.rename(ROOT / name)


def main() -> None:
    parser = selecting_parser(__doc__)
    parser.add_argument("--environment", action="store_true", help="only name what building would need")
    args = parser.parse_args()
    models = dict.fromkeys(name.partition("/")[0] for name in selected_names(args))
    if unknown := [name for name in models if name not in RECIPES]:
        sys.exit(f"the zoo has no {', '.join(unknown)}; it has {', '.join(RECIPES)}")
    missing = [name for name in models if not (ROOT / name).exists()]
    if args.environment:
        print("none" if not missing else "download" if set(missing) <= set(QUICK) else "export")
        return
    failed = []
    for name in missing:
        print(f"building {ROOT / name}", flush=True)
        try:
            build(name)
        except Exception:
            traceback.print_exc()
            failed.append(name)
    sys.exit(f"not built: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
