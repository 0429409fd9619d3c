"""The examples in the docstrings and the manual."""

import doctest
import importlib
import pkgutil
import re

import numpy as np
import pytest

import sardonyx

FOUND = pkgutil.walk_packages(sardonyx.__path__, "sardonyx.")
MODULES = ["sardonyx", *(module.name for module in FOUND if module.name != "sardonyx.ray")]


def test_docstrings(monkeypatch, tmp_path, root, model, image, session):
    monkeypatch.chdir(root)
    names = {
        "np": np,
        "sardonyx": sardonyx,
        "model": model,
        "image": image,
        "session": session,
        "folder": tmp_path,
    }
    results = [doctest.testmod(importlib.import_module(name), extraglobs=names) for name in MODULES]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 60


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_manual(monkeypatch, tmp_path, root, page):
    (tmp_path / "examples").symlink_to(root / "examples")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (root / page).read_text(), re.DOTALL)
    names = {}
    for block in blocks:
        if not re.search(r"\b(torch|ray|install)\b", block):
            exec(block, names)
    assert names["probabilities"].argmax() == 7
