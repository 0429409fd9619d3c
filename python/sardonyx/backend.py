"""ONNX's standard backend interface, as `onnx.backend.test` drives it. It needs the package `onnx`.

>>> import onnx, sardonyx.backend
>>> sardonyx.backend.prepare(onnx.load(model)).run([image])["probabilities"].shape
(1, 10)
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ._options import Source
from ._program import load
from ._session import Session, devices
from .errors import ModelError, UnsupportedError


class SardonyxRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._outputs = base.namedtupledict("Outputs", [port.name for port in session.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Runs on a list, a dict or a single array. The outputs are indexed by position or by name."""
        given = inputs if isinstance(inputs, list | tuple | Mapping) else [inputs]
        return self._outputs(*self.session.run(given, **kwargs))


class SardonyxBackend(base.Backend):
    """Devices are named as in `CPU` and `CUDA:1`, and other keywords are a session's options."""

    @classmethod
    def is_compatible(cls, model: Source, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            load(model)
        except (ModelError, UnsupportedError):
            return False
        return cls.supports_device(device)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return any(device.lower() in (found.name, found.name.split(":")[0]) for found in devices())

    @classmethod
    def prepare(cls, model: Source, device: str = "CPU", **kwargs: Any) -> SardonyxRep:
        # ONNX's test runner passes on its tolerances.
        options = {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")}
        return SardonyxRep(Session(model, device=device, **options))

    @classmethod
    def run_model(cls, model: Source, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on tensors, at `opset_version` or the newest. The outputs' types are inferred."""
        names = [name for name in node.input if name]
        pairs = inputs.items() if isinstance(inputs, Mapping) else zip(names, inputs, strict=True)
        arrays = {name: np.asarray(data) for name, data in pairs}
        declared = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        newest = {"": onnx.defs.onnx_opset_version(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()}
        opsets = {**newest, node.domain: kwargs.pop("opset_version", newest.get(node.domain, 1))}
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], "node", declared, outputs),
            opset_imports=[onnx.helper.make_opsetid(*opset) for opset in opsets.items()],
        )
        return cls.run_model(model, arrays, device, **kwargs)


is_compatible = SardonyxBackend.is_compatible
supports_device = SardonyxBackend.supports_device
prepare = SardonyxBackend.prepare
run_model = SardonyxBackend.run_model
run_node = SardonyxBackend.run_node
