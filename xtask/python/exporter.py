"""Exporting a PyTorch model to ONNX."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import Arrays


def export(
    net: Any,
    forward: Callable[..., Any],
    inputs: Arrays,
    outputs: list[str],
    dynamic: dict[str, dict[int, str]],
    path: Path,
    dynamo: bool = False,
) -> None:
    """Exports `forward(*inputs)`, which calls `net`, with PyTorch's TorchScript or dynamo exporter."""
    import torch

    class Wrapper(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.module = net

        def forward(self, *args: Any) -> Any:
            return forward(*args)

    options: dict[str, Any] = {"input_names": list(inputs), "output_names": outputs, "dynamo": dynamo}
    if dynamo:
        axes = tuple(dict.fromkeys(dynamic.get(name, {}), torch.export.Dim.DYNAMIC) for name in inputs)
        options |= {"dynamic_shapes": (axes,), "opset_version": 20, "external_data": True, "verbose": False}
    else:
        options |= {"dynamic_axes": dynamic, "opset_version": 17}
    with torch.no_grad():
        torch.onnx.export(
            Wrapper().eval(), tuple(map(torch.from_numpy, inputs.values())), str(path), **options
        )
