"""Taking the place of onnxruntime."""

import os

import pytest
from models import python

APP = """
import importlib.metadata, importlib.util, multiprocessing, os, subprocess, sys

assert os.path.isabs(__file__)

def engine():
    import onnxruntime
    from onnxruntime.capi._pybind_state import SessionOptions
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
    assert SessionOptions is onnxruntime.SessionOptions and importlib.util.find_spec("onnxruntime")
    assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
    return onnxruntime.__name__

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(engine(), pool.apply(engine), *sys.argv[1:], flush=True)
    subprocess.run([sys.executable, "-c", "import onnxruntime; print(onnxruntime.__name__)"], check=True)
"""


@pytest.fixture
def beside_the_real_one(tmp_path):
    """Options for a process that has a package named onnxruntime."""
    (tmp_path / "site/onnxruntime").mkdir(parents=True)
    (tmp_path / "site/onnxruntime/__init__.py").write_text("InferenceSession = None")
    (tmp_path / "app.py").write_text(APP)
    path = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    return {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": path}}


@pytest.mark.parametrize("target", [["app.py"], ["-m", "app"]])
def test_a_whole_program(beside_the_real_one, target):
    printed = python("-m", "sardonyx.ort", *target, "--flag", **beside_the_real_one)
    assert printed.split() == ["sardonyx.ort", "sardonyx.ort", "--flag", "sardonyx.ort"]


def test_installing_late_warns(beside_the_real_one):
    code = """
import warnings, onnxruntime, sardonyx.ort
with warnings.catch_warnings(record=True, action="always") as caught:
    sardonyx.ort.install()
    sardonyx.ort.install()
import app
print(app.engine(), len(caught))
"""
    assert python("-c", code, **beside_the_real_one).split() == ["sardonyx.ort", "1"]
