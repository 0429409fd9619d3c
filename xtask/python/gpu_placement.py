"""Compiles the zoo's models for a GPU, with no node on the CPU."""

import argparse
import subprocess
import sys
import tempfile

from common import SARDONYX, one_line
from zoo import ROOT


def is_placed(name: str, device: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        files = [str(ROOT / name / "model.onnx"), "--output", f"{folder}/model.sdx"]
        command = [SARDONYX, "compile", *files, "--strict", "--device", device]
        done = subprocess.run(command, capture_output=True, text=True)
    print(f"FAIL {name}: {one_line(done.stderr)}" if done.returncode else f"ok   {name}", flush=True)
    return not done.returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument("names", nargs="+")
    args = parser.parse_args()
    verdicts = [is_placed(name, args.device) for name in args.names]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
