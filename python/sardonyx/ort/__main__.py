"""Runs a program with Sardonyx in the place of onnxruntime."""

import os
import runpy
import sys
from pathlib import Path

from ._install import ALIAS_FOLDER, install

USAGE = "usage: python -m sardonyx.ort (SCRIPT | -m MODULE) [ARGUMENT...]"


def main() -> None:
    match sys.argv[1:]:
        case ["-m", module, *arguments]:
            _prepare([module, *arguments])
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *arguments] if not script.startswith("-"):
            if not Path(script).exists():
                sys.exit(f"there is no script {script!r}")
            # As Python does: the script's folder takes the place of the current one.
            if not sys.flags.safe_path:
                sys.path[0] = str(Path(script).resolve().parent)
            _prepare([script, *arguments])
            runpy.run_path(str(Path(script).absolute()), run_name="__main__")
        case ["-h" | "--help"]:
            print(f"{USAGE}\n\n{__doc__}")
        case _:
            print(USAGE, file=sys.stderr)
            sys.exit(2)


def _prepare(arguments: list[str]) -> None:
    sys.argv = arguments
    install()
    # The Python processes that the program starts are part of it.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [ALIAS_FOLDER, os.environ.get("PYTHONPATH")]))


if __name__ == "__main__":
    main()
