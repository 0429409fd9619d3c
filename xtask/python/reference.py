"""The judge of the zoo: ONNX Runtime with its graph optimizations off."""

from pathlib import Path

from common import Arrays


def expected_outputs(model: Path, inputs: Arrays) -> Arrays:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = ort.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))
