# /// script
# dependencies = ["onnx==1.24.0", "scikit-learn==1.9.1"]
# ///
"""Trains a classifier of handwritten digits, and writes model.onnx and seven.npz beside this file."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

HERE = Path(__file__).parent
FULL_INK = 16
"""A pixel counts the inked cells in a 4 by 4 block of the original scan."""


def train(images: NDArray[np.float32], labels: NDArray[np.int64]) -> onnx.ModelProto:
    net = MLPClassifier(hidden_layer_sizes=[128], alpha=0.01, max_iter=1000, random_state=0)
    net.fit(images.reshape(len(images), -1) / FULL_INK, labels)
    weights = {
        "full_ink": FULL_INK,
        "hidden.weight": net.coefs_[0],
        "hidden.bias": net.intercepts_[0],
        "output.weight": net.coefs_[1],
        "output.bias": net.intercepts_[1],
    }
    nodes = [
        helper.make_node("Flatten", ["image"], ["pixels"], "flatten"),
        helper.make_node("Div", ["pixels", "full_ink"], ["scaled"], "scale"),
        helper.make_node("Gemm", ["scaled", "hidden.weight", "hidden.bias"], ["sums"], "hidden"),
        helper.make_node("Relu", ["sums"], ["features"], "relu"),
        helper.make_node("Gemm", ["features", "output.weight", "output.bias"], ["logits"], "output"),
        helper.make_node("Softmax", ["logits"], ["probabilities"], "softmax"),
    ]
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 8, 8])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", 10])],
        [numpy_helper.from_array(np.asarray(value, np.float32), name) for name, value in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    digits = load_digits()
    images, held_out, labels, truth = train_test_split(
        digits.images.astype(np.float32), digits.target, test_size=0.2, stratify=digits.target, random_state=0
    )
    model = train(images, labels)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, HERE / "model.onnx")
    np.savez(HERE / "seven.npz", image=held_out[truth == 7][:1])

    (probabilities,) = ReferenceEvaluator(model).run(None, {"image": held_out})
    print(f"{np.sum(np.argmax(probabilities, axis=1) == truth)} of {len(truth)} held-out digits are right")


if __name__ == "__main__":
    main()
