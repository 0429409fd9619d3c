"""What the scripts share: where things are, and how two results are compared."""

import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]

CACHE = Path.home() / ".cache"
SARDONYX = os.environ.get("SARDONYX", "target/release/sardonyx")

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# OpenVINO has no such switch, but reports nothing when this import fails.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def load(path: Path) -> Arrays:
    with np.load(path) as archive:
        return dict(archive)


def one_line(message: str) -> str:
    return " ".join(message.split())[:200]


def relative_error(actual: Mapping[str, Array], expected: Mapping[str, Array]) -> float:
    """The worst relative L2 error over the outputs; infinite for a NaN, or a wrong name, shape or type."""
    return max(_relative_error(actual.get(name), want) for name, want in expected.items())


def _relative_error(got: Array | None, want: Array) -> float:
    if got is None or got.shape != want.shape or got.dtype != want.dtype:
        return math.inf
    if want.dtype.kind != "f":
        return 0.0 if np.array_equal(got, want) else math.inf
    want = want.astype(np.float64)
    error = float(np.linalg.norm(got - want)) / max(float(np.linalg.norm(want)), 1e-30)
    return math.inf if math.isnan(error) else error
