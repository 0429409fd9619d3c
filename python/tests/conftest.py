import os
from pathlib import Path

import numpy as np
import pytest

import sardonyx

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
ROOT = Path(__file__).parents[2]


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def model():
    return ROOT / "examples/digits/model.onnx"


@pytest.fixture
def image():
    return np.load(ROOT / "examples/digits/seven.npz")["image"]


@pytest.fixture
def session(model):
    return sardonyx.Session(model)
