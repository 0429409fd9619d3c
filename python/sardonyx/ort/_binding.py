"""`IOBinding`."""

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from .. import _native
from ._errors import translated
from ._value import OrtValue, device_name, element_name

if TYPE_CHECKING:
    from ._session import InferenceSession


class IOBinding:
    """The inputs and outputs for `InferenceSession.run_with_iobinding`.

    Memory that is bound by its address must stay there for as long as it is bound.

    >>> digits = sardonyx.ort.InferenceSession(model)
    >>> binding = digits.io_binding()
    >>> binding.bind_cpu_input("image", image)
    >>> binding.bind_output("probabilities")
    >>> digits.run_with_iobinding(binding)
    >>> binding.copy_outputs_to_cpu()[0].shape
    (1, 10)
    """

    def __init__(self, session: "InferenceSession") -> None:
        self._inputs: dict[str, Any] = {}
        # Each output's buffer, or else the device that it is wanted on.
        self._outputs: dict[str, OrtValue | str] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Binds an array, which each run reads as it then is."""
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds contiguous memory by its address."""
        self._inputs[name] = _borrowed(buffer_ptr, element_type, shape, device_name(device_type, device_id))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Has an output written to a value of exactly its type and shape."""
        self._outputs[name] = self._results[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Asks for an output on a device or, with an address, has it written there."""
        device = device_name(device_type, device_id)
        if buffer_ptr is None:
            self._outputs[name] = device
            self._results.pop(name, None)
        elif element_type is None or shape is None:
            raise ValueError(f"the buffer of output {name!r} needs an element type and a shape")
        else:
            self.bind_ortvalue_output(name, _borrowed(buffer_ptr, element_type, shape, device))

    def _run(self, run: Callable[[list[str], dict[str, Any], dict[str, Any]], list[Any]]) -> None:
        if not self._outputs:
            raise RuntimeError("no output is bound")
        self.synchronize_inputs()
        devices = {name: place for name, place in self._outputs.items() if isinstance(place, str)}
        buffers = {
            name: place._tensor for name, place in self._outputs.items() if isinstance(place, OrtValue)
        }
        for (name, device), result in zip(
            devices.items(), run(list(devices), self._inputs, buffers), strict=True
        ):
            self._results[name] = OrtValue(result)._on(device)

    def get_outputs(self) -> list[OrtValue]:
        """The last run's outputs, in the order that they were bound."""
        if not self._outputs or self._outputs.keys() != self._results.keys():
            raise RuntimeError("there are no outputs yet; bind some, and run")
        return [self._results[name] for name in self._outputs]

    def copy_outputs_to_cpu(self) -> list[Any]:
        """Copies of the last run's outputs, as `InferenceSession.run` gives them."""
        return [copy.deepcopy(value._in_numpy()) for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Waits for the default stream of each GPU that holds bound memory, as every run does."""
        bound = (*self._inputs.values(), *self._outputs.values())
        with translated():
            for device in {value._device for value in bound if isinstance(value, OrtValue)} - {"cpu"}:
                _native.finish_default_stream(device)

    def synchronize_outputs(self) -> None:
        """A run has ended when it returns."""


def _borrowed(address: int, element_type: DTypeLike | int, shape: Sequence[int], device: str) -> OrtValue:
    with translated():
        return OrtValue(_native.borrow(address, element_name(element_type), tuple(shape), device))
