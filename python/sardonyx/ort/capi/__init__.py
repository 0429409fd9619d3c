"""The modules under `onnxruntime.capi` that applications import."""

import sys

from . import onnxruntime_pybind11_state

_pybind_state = onnxruntime_pybind11_state
onnxruntime_inference_collection = sys.modules[__name__.rpartition(".")[0]]

__all__ = ["onnxruntime_inference_collection", "onnxruntime_pybind11_state"]
