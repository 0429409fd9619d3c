"""What `Predictor` makes of a batch, with a stand-in for Ray."""

import importlib.util
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from models import unary

import sardonyx


@pytest.fixture
def predictor(monkeypatch):
    ray = SimpleNamespace(ObjectRef=type("ObjectRef", (), {}), is_initialized=lambda: False)
    monkeypatch.setitem(sys.modules, "ray", ray)
    # It is not entered among the modules, where the tests on a cluster would find it.
    spec = importlib.util.find_spec("sardonyx.ray")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return lambda **options: module.Predictor(unary("Neg", shape=["n", 2, 1]), **options)


def test_an_output_replaces_no_column(predictor):
    batch = {"x": np.array([[1, 2]]), "y": np.array(["truth"])}
    with pytest.raises(sardonyx.InputError, match=r"replace the columns \['y'\]"):
        predictor()(batch)
    result = predictor(outputs={"y": "guess"})(batch)
    assert {name: column.tolist() for name, column in result.items()} == {
        "y": ["truth"],
        "guess": [[[-1], [-2]]],
    }
