"""Installs the Python package in a fresh environment outside the checkout, and runs the README's example."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

MOST_WHEEL_BYTES = 15_000_000


def check(requirement: str, folder: Path, runtime: Path | None) -> None:
    unset = ("PYTHONPATH", "SARDONYX_RUNTIME")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    scripts = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")

    def run(program: str, *arguments: str) -> str:
        command = [str(scripts / program), *arguments]
        return subprocess.run(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    venv.create(folder / "venv", with_pip=True)
    shutil.copytree("examples", folder / "examples")
    run("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", requirement)
    example = re.findall(r"```python\n(.*?)```", Path("README.md").read_text(), re.DOTALL)[0]
    alias = "import sardonyx.ort as o, importlib.metadata as m; o.install(); print(m.version('onnxruntime'))"
    checks = {
        "the README's example": run("python", "-c", example).strip() == "7",
        "the command": "probabilities" in run("sardonyx", "inspect", "examples/digits/model.onnx"),
        "the alias of onnxruntime": run("python", "-c", alias).startswith("1."),
        "the dependencies": re.findall(r"^\w+", run("python", "-m", "pip", "freeze"), re.MULTILINE)
        == ["numpy", "sardonyx"],
    }
    compile_library = ["compile", "examples/digits/model.onnx", "-o", "model.so"]
    refusal = subprocess.run(
        [scripts / "sardonyx", *compile_library], cwd=folder, env=environment, capture_output=True, text=True
    )
    checks["the advice without a runtime library"] = "name it with --runtime" in refusal.stderr
    if runtime:
        run("sardonyx", *compile_library, "--runtime", str(runtime))
        is_cached = "import sardonyx; print(sardonyx.Session('model.so').is_from_cache)"
        checks["a compiled library"] = run("python", "-c", is_cached).strip() == "True"
    if failed := [name for name, passed in checks.items() if not passed]:
        sys.exit(f"with {requirement}, these are wrong: {', '.join(failed)}")
    print(f"ok: {requirement}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "wheel", nargs="?", type=Path, help="default: build the last commit, through git and pip"
    )
    parser.add_argument("--runtime", type=Path, help="a libsardonyx.so of the same build, to compile with")
    parser.add_argument("--any-size", action="store_true", help="for a wheel without optimizations")
    arguments = parser.parse_args()
    wheel = arguments.wheel
    requirement = str(wheel.resolve()) if wheel else f"git+{Path.cwd().as_uri()}#subdirectory=python"
    with tempfile.TemporaryDirectory() as folder:
        check(requirement, Path(folder), arguments.runtime)
    if wheel:
        print(f"{wheel.name} has {wheel.stat().st_size / 1e6:.1f} MB")
        if wheel.stat().st_size >= MOST_WHEEL_BYTES and not arguments.any_size:
            sys.exit(f"the wheel must be under {MOST_WHEEL_BYTES / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
