"""Optimizing and quantizing."""

import numpy as np
import onnx
import pytest
from models import parse

import sardonyx

WASTEFUL = parse("f (float[n] x) => (float[n] y) { a = Identity(x) b = Relu(a) y = Neg(b) }")


def kinds(program):
    return [operation.kind for operation in program.main]


def test_optimize_leaves_its_source_alone():
    source = sardonyx.load(WASTEFUL)
    program, report = sardonyx.optimize(source, opset=18, dimensions={"n": 2})
    assert (kinds(program), report["nodes"]) == (["Parameter", "Relu", "Neg"], {"before": 3, "after": 2})
    assert source == sardonyx.load(WASTEFUL) and program.main.outputs[0].shape == (2,)
    assert onnx.load_from_string(program.to_onnx()).opset_import[0].version == 18
    assert "Identity" in kinds(sardonyx.optimize(source, level="none").program)
    assert kinds(sardonyx.optimize(source, outputs=["b"]).program) == ["Parameter", "Relu"]


def batches(buffer):
    for seed in range(6):
        buffer[:] = np.random.default_rng(seed).uniform(0, 16 - 3 * seed, buffer.shape)
        yield {"image": buffer}


def test_quantize_reads_any_iterable(model, image):
    buffer, steps = np.empty((4, 8, 8), np.float32), []
    program, report = sardonyx.quantize(
        model, "static", batches(buffer), progress=lambda *step: steps.append(step)
    )
    copies = [[sample["image"].copy()] for sample in batches(buffer)]
    assert program == sardonyx.quantize(model, "static", copies, threads=1).program
    assert report["samples"] == 6 and report["weight_bytes"]["after"] < report["weight_bytes"]["before"] / 3
    assert (6, 6) in [step[1:] for step in steps] and "QuantizeLinear" in kinds(program)
    assert sardonyx.Session(program.to_onnx()).run([image])[0].argmax() == 7


def test_quantize_fails_clearly(model, image):
    def stop(*_):
        raise ZeroDivisionError

    cases = [
        (sardonyx.OptionsError, "needs calibration samples", "static", (), {}),
        (sardonyx.OptionsError, "int3", "int3", (), {}),
        (sardonyx.OptionsError, "block size", "int4", (), {"block_size": 3}),
        (sardonyx.InputError, "picture", "static", [{"picture": image}], {}),
        (TypeError, "single sample", "static", {"image": image}, {}),
        (ZeroDivisionError, None, "static", [[image]], {"progress": stop}),
    ]
    for kind, message, mode, samples, options in cases:
        with pytest.raises(kind, match=message):
            sardonyx.quantize(model, mode, samples, **options)
