"""What onnxruntime takes as inputs, beyond what the engine does."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._types import BY_NAME, Port


def coerced(feed: Mapping[str, Any], ports: Sequence[Port]) -> dict[str, Any]:
    """A feed that the engine has refused, with its values converted as onnxruntime converts them."""
    tensors = {port.name: port for port in ports if port.dtype in BY_NAME}
    return {
        name: _coerced(value, tensors[name]) if name in tensors else value
        for name, value in feed.items()
        if value is not None
    }


def _coerced(value: Any, port: Port) -> Any:
    if isinstance(value, list):
        try:
            value = np.array(value, port.numpy_dtype)
        except (ValueError, TypeError, OverflowError):
            return value
    if not isinstance(value, np.ndarray):
        return value
    if port.dtype == "string" and value.dtype == object:
        # Such as the NaN that pandas has for a missing category.
        texts = [item if isinstance(item, bytes) else str(item) for item in value.flat]
        value = np.array(texts, object).reshape(value.shape)
    # onnxruntime does not check a scalar's rank.
    return value.reshape(()) if port.shape == () and value.size == 1 else value
