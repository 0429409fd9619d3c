"""Models compiled to shared libraries."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import sardonyx
from sardonyx.errors import OptionsError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="libraries are made for Linux")


@pytest.fixture
def library(root, model, tmp_path):
    runtime = os.environ.get("SARDONYX_RUNTIME")
    if runtime is None:
        subprocess.run(["cargo", "build", "--package=sardonyx-capi"], cwd=root, check=True)
        runtime = root / "target/debug/libsardonyx.so"
    flags = ["-o", tmp_path / "model.so", "--tag=v2", "--runtime", runtime]
    command = [sys.executable, "-m", "sardonyx", "compile", model, f"again={model}", *flags]
    subprocess.run(command, check=True)
    return tmp_path / "model.so"


def test_a_library_loads_by_tag_and_entry_point(library, session, image):
    (expected,) = session.run([image])
    compiled = sardonyx.Session(library, tag="v2")
    np.testing.assert_array_equal(compiled.run([image])[0], expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(compiled)).run([image])[0], expected)
    with pytest.raises(OptionsError, match='tag is "v2", not "v1"'):
        sardonyx.Session(library, tag="v1")

    unselected = sardonyx.Session(library, use_default_entry_point=False)
    with pytest.raises(OptionsError, match="again"):
        unselected.run([image])
    with pytest.raises(OptionsError, match=r'\["model", "again"\]'):
        unselected.set_entry_point("other")
    unselected.set_entry_point("again")
    np.testing.assert_array_equal(unselected.run([image])[0], expected)


def test_an_sdx_file_is_not_written_under_a_library_name(model, tmp_path):
    with pytest.raises(OptionsError, match="the command `sardonyx compile`"):
        sardonyx.compile(model, tmp_path / "model.so")
