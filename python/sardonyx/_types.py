"""Element types, shapes and the records that sessions report. The native module calls what is here."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .errors import InputError, OptionsError, UnsupportedError

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int | str | None, ...]


class ElementType(NamedTuple):
    """One element type, as each library calls it."""

    name: str
    numpy: str
    onnx: str


# In the order of ONNX's codes, from 1.
ELEMENT_TYPES = [
    ElementType("f32", "float32", "float"),
    ElementType("u8", "uint8", "uint8"),
    ElementType("i8", "int8", "int8"),
    ElementType("u16", "uint16", "uint16"),
    ElementType("i16", "int16", "int16"),
    ElementType("i32", "int32", "int32"),
    ElementType("i64", "int64", "int64"),
    ElementType("string", "object", "string"),
    ElementType("bool", "bool", "bool"),
    ElementType("f16", "float16", "float16"),
    ElementType("f64", "float64", "double"),
    ElementType("u32", "uint32", "uint32"),
    ElementType("u64", "uint64", "uint64"),
    ElementType("c64", "complex64", "complex64"),
    ElementType("c128", "complex128", "complex128"),
    ElementType("bf16", "bfloat16", "bfloat16"),
    ElementType("f8e4m3fn", "float8_e4m3fn", "float8e4m3fn"),
    ElementType("f8e4m3fnuz", "float8_e4m3fnuz", "float8e4m3fnuz"),
    ElementType("f8e5m2", "float8_e5m2", "float8e5m2"),
    ElementType("f8e5m2fnuz", "float8_e5m2fnuz", "float8e5m2fnuz"),
    ElementType("u4", "uint4", "uint4"),
    ElementType("i4", "int4", "int4"),
    ElementType("f4e2m1", "float4_e2m1fn", "float4e2m1"),
    ElementType("f8e8m0", "float8_e8m0fnu", "float8e8m0"),
    ElementType("u2", "uint2", "uint2"),
    ElementType("i2", "int2", "int2"),
    ElementType("f6e2m3", "float6_e2m3fn", "float6e2m3"),
    ElementType("f6e3m2", "float6_e3m2fn", "float6e3m2"),
]
BY_NAME = {element.name: element for element in ELEMENT_TYPES}
_BY_NUMPY_NAME = {element.numpy: element for element in ELEMENT_TYPES}
_OF_NUMPY = ELEMENT_TYPES[: ELEMENT_TYPES.index(BY_NAME["bf16"])]


def dtype_name(dtype: DTypeLike) -> str:
    """Our name for a type. Ours win over NumPy's codes: `i8` has 8 bits."""
    if isinstance(dtype, str) and dtype in BY_NAME:
        return dtype
    if isinstance(dtype, str) and dtype in _BY_NUMPY_NAME:
        return _BY_NUMPY_NAME[dtype].name
    if dtype is None or isinstance(dtype, str):
        raise OptionsError(f"{dtype!r} is not an element type; they are {', '.join(BY_NAME)}")
    dtype = np.dtype(dtype)
    if dtype.kind in "OSTU":
        return "string"
    if dtype.name not in _BY_NUMPY_NAME:
        raise InputError(f"ONNX has no type for NumPy's {dtype}")
    return _BY_NUMPY_NAME[dtype.name].name


def numpy_dtype(name: str) -> np.dtype[Any]:
    element = BY_NAME[dtype_name(name)]
    if element in _OF_NUMPY:
        return np.dtype(element.numpy)
    try:
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, element.numpy)
        return np.dtype(scalar)
    except (ImportError, AttributeError) as cause:
        advice = "install a recent ml_dtypes, or run with tensors=True and use DLPack"
        raise UnsupportedError(f"NumPy has no {element.numpy}: {advice}") from cause


def as_array(data: Any, dtype: str | None) -> Array:
    """Lists and Python's numbers take the expected type, if it can hold them."""
    try:
        # NumPy's own strings would lose trailing NULs, and take numbers for text.
        array = np.asarray(data, object if dtype == "string" else None)
    except ValueError as cause:
        raise InputError(f"the {type(data).__name__} is not an array: {cause}") from cause
    if dtype is None or hasattr(data, "__array__"):
        return array
    if dtype in ("i64", "u64") and array.dtype.kind == "f" and (np.abs(array) >= 2**53).any():
        return _exact_integers(np.asarray(data, object), dtype)
    return converted(array, dtype)


def _exact_integers(items: Array, dtype: str) -> Array:
    """NumPy rounds a list's integers if one is past the range of `i64`, or if a float is among them."""
    limits = np.iinfo(numpy_dtype(dtype))
    for item in items.flat:
        if not limits.min <= item <= limits.max or item != int(item):
            raise InputError(f"{item} is not a value of type {dtype}")
    return items.astype(numpy_dtype(dtype))


def converted(array: Array, dtype: str) -> Array:
    """The same values as another type. A float type may round them, but not to infinity."""
    if dtype == "string" or array.dtype == numpy_dtype(dtype):
        return array
    if array.dtype.kind not in ("biufVc" if dtype.startswith("c") else "biufV"):
        raise InputError(f"expected numbers of type {dtype}, not NumPy's {array.dtype}")
    with np.errstate(invalid="ignore", over="ignore"):
        result = array.astype(numpy_dtype(dtype))
    is_exact = dtype.startswith(("i", "u", "bool"))
    if (changed := array[result != array if is_exact else np.isfinite(result) != np.isfinite(array)]).size:
        raise InputError(f"{changed[0]} is not a value of type {dtype}")
    return result


def is_usable_in_place(data: Any) -> bool:
    return data.dtype.isnative if isinstance(data, np.ndarray) else hasattr(data, "__dlpack__")


class Dimension(NamedTuple):
    """The lengths that an axis may have, from `min` to `max` inclusive. They are checked at each run.

    Dimensions of one name are equal. Buffers for the `preferred` lengths are allocated ahead.

    >>> batch = sardonyx.Dimension("batch", min=1, max=32, preferred=[8])
    >>> bounded = sardonyx.Session(model, dimensions={"batch": batch})
    """

    name: str | None = None
    min: int = 0
    max: int | None = None
    preferred: Sequence[int] = ()


DimensionLike: TypeAlias = int | str | Dimension | None


def as_dimension(given: DimensionLike) -> Dimension:
    if isinstance(given, Dimension):
        return given
    if given is None or isinstance(given, str):
        return Dimension(given)
    if (length := operator.index(given)) < 0:
        raise OptionsError(f"a length cannot be {length}; leave a dimension open with None or a name")
    return Dimension(None, length, length)


class Type(NamedTuple):
    """An element type such as `f32`, or a container such as `sequence<f32>`, with a shape.

    A dimension is a length, a name, or `None` if it is neither. The shape is `None` if the rank is unknown.
    """

    dtype: str
    shape: Shape | None = None

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        """NumPy's type for the elements of a tensor."""
        return numpy_dtype(self.dtype)


class Port(NamedTuple):
    """An input or output, with the `dtype` and `shape` of a `Type`. An output's shape is a hint."""

    name: str
    dtype: str
    shape: Shape | None
    dimensions: tuple[Dimension, ...]
    """The shape with its bounds."""
    has_default: bool
    required: bool

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        """NumPy's type for the elements of a tensor."""
        return numpy_dtype(self.dtype)


class Metadata(NamedTuple):
    """What a model's file says about it."""

    producer_name: str
    producer_version: str
    domain: str
    version: int
    description: str
    opsets: dict[str, int]
    properties: dict[str, str]


class Device(NamedTuple):
    """A device that works on this machine. Pass its `name` as the option `device`."""

    name: str
    description: str


class Event(NamedTuple):
    """One call of a kernel. Times are in seconds, and `start` counts from the start of the run."""

    node: str
    operator: str
    kernel: str
    shapes: str
    start: float
    duration: float
    flops: int
    bytes: int


class Latency(NamedTuple):
    """The times of some runs, in seconds."""

    runs: int
    mean: float
    min: float
    max: float
    median: float
    p95: float
    p99: float

    @property
    def throughput(self) -> float:
        """Runs in a second, one after another."""
        return 1 / self.mean if self.mean else 0.0


class MemoryInfo(NamedTuple):
    """What a session holds and what the host and its GPU have, in bytes."""

    packed_weights: int
    buffers: int
    host_total: int
    host_available: int
    device_weights: int
    device_buffers: int
    device_total: int
