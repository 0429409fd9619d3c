"""`OrtValue`."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from .. import _native
from .._native import Tensor
from .._types import BY_NAME, ELEMENT_TYPES, Array, dtype_name, numpy_dtype
from ._errors import failure, translated
from ._metadata import type_name
from .capi import onnxruntime_pybind11_state as state


def element_name(element_type: DTypeLike | int) -> str:
    """Our name for a NumPy type or an ONNX code."""
    if not isinstance(element_type, int):
        return dtype_name(np.dtype(element_type))
    if not 0 < element_type <= len(ELEMENT_TYPES):
        raise ValueError(f"{element_type} is not an ONNX element type")
    return ELEMENT_TYPES[element_type - 1].name


def device_name(device_type: str, device_id: int) -> str:
    return "cpu" if device_type == "cpu" else f"{device_type}:{device_id}"


def _type_of(value: Any) -> str:
    match value:
        case Tensor():
            return value.dtype
        case [first, *_]:
            return f"sequence<{_type_of(first)}>"
        case dict() if value:
            key, item = next(iter(value.items()))
            names = {str: "string", int: "i64", float: "f32"}
            return f"map<{names[type(key)]}, {names[type(item)]}>"
        case np.ndarray():
            return dtype_name(value.dtype)
    raise RuntimeError("an empty value has no type")


def _is_as_large(data: Any, tensor: Array | Tensor) -> bool:
    return isinstance(data, np.ndarray) and data.size == math.prod(tensor.shape)


class OrtValue:
    """A tensor on the CPU or a GPU, or another of a run's values. Its class methods make one.

    >>> value = sardonyx.ort.OrtValue.ortvalue_from_numpy(image)
    >>> value.data_type(), value.shape(), value.device_name()
    ('tensor(float)', [1, 8, 8], 'cpu')
    """

    def __init__(self, value: Any) -> None:
        # The engine looks for this name: an array, a tensor, a list, a dict or `None`.
        self.__sardonyx_value__ = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        """On the CPU it shares a contiguous array's memory. The device's type implies the vendor."""
        array = np.asarray(numpy_obj, order="C")
        return cls(array)._on(device_name(device_type, device_id))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """Takes an array's bits for those of a type of the same size that NumPy lacks."""
        return cls(np.asarray(data, order="C").view(numpy_dtype(element_name(onnx_element_type))))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        """A tensor of zeros."""
        return cls.ortvalue_from_numpy(
            np.zeros(shape, numpy_dtype(element_name(element_type))), device_type, device_id
        )

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """Shares the memory of another library's array, if that is contiguous."""
        with translated():
            return cls(_native.view(data))

    def _on(self, device: str) -> Self:
        if not self.is_tensor() or self._device == device:
            return self
        with translated():
            return type(self)(Tensor(self.__sardonyx_value__, device))

    @property
    def _device(self) -> str:
        return self.__sardonyx_value__.device if isinstance(self.__sardonyx_value__, Tensor) else "cpu"

    @property
    def _tensor(self) -> Array | Tensor:
        if not isinstance(self.__sardonyx_value__, np.ndarray | Tensor):
            raise RuntimeError("the value is not a tensor")
        return self.__sardonyx_value__

    def _in_numpy(self) -> Any:
        value = self.__sardonyx_value__
        if isinstance(value, list):
            return [OrtValue(item)._in_numpy() for item in value]
        with translated():
            return value.numpy() if isinstance(value, Tensor) else value

    def numpy(self) -> Array:
        """The elements: the same memory on the CPU, and a copy from a GPU."""
        array: Array = OrtValue(self._tensor)._in_numpy()
        return array

    def update_inplace(self, data: Any) -> None:
        """Overwrites the elements with those of an array or an `OrtValue` of the same type and size."""
        tensor = self._tensor
        if isinstance(tensor, Tensor):
            with translated():
                return tensor.copy_from(data.reshape(tensor.shape) if _is_as_large(data, tensor) else data)
        array = np.asarray(data)
        if array.dtype != tensor.dtype or not _is_as_large(array, tensor):
            given, own = (f"{x.dtype}{list(x.shape)}" for x in (array, tensor))
            raise failure(state.InvalidArgument, f"cannot copy {given} to {own}")
        tensor[...] = array.reshape(tensor.shape)

    def data_ptr(self) -> int:
        """The address of the first element on its device."""
        tensor = self._tensor
        return tensor.data_ptr() if isinstance(tensor, Tensor) else tensor.ctypes.data

    def device_name(self) -> str:
        """`cpu`, `cuda` or `rocm`."""
        return self._device.split(":")[0]

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def data_type(self) -> str:
        """The type, as in `tensor(float)`."""
        return type_name(_type_of(self.__sardonyx_value__))

    def element_type(self) -> int:
        """ONNX's code for the type of the elements."""
        return ELEMENT_TYPES.index(BY_NAME[_type_of(self._tensor)]) + 1

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * numpy_dtype(_type_of(self._tensor)).itemsize

    def has_value(self) -> bool:
        """False for an optional that holds nothing."""
        return self.__sardonyx_value__ is not None

    def is_tensor(self) -> bool:
        return isinstance(self.__sardonyx_value__, np.ndarray | Tensor)

    def is_tensor_sequence(self) -> bool:
        value = self.__sardonyx_value__
        return isinstance(value, list) and all(OrtValue(item).is_tensor() for item in value)

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = self.numpy().astype(dtype, copy=False) if dtype else self.numpy()
        return array.copy() if copy else array

    def __dlpack__(self, **keywords: Any) -> Any:
        return self._tensor.__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.__dlpack_device__()
