"""`InferenceSession`."""

import copy
import os
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

from .. import errors
from .._queue import Queue
from ._binding import IOBinding
from ._errors import counterpart, translated
from ._feeds import coerced
from ._metadata import ModelMetadata, NodeArg
from ._model import Model
from ._options import RunOptions, SessionOptions
from ._profile import Profile
from ._providers import MalformedProviders, ProviderOptions, Providers, choose
from ._value import OrtValue
from .capi import onnxruntime_pybind11_state as state

_NO_OPTIONS: dict[str, Any] = {}


class InferenceSession:
    """A compiled model.

    A provider is a name, or a pair of a name and its options. The first that works is used, with a warning
    for each before it, and the CPU if none does. Unless `enable_fallback=0`, the CPU also stands in, with a
    warning, if the providers are malformed or a GPU cannot be opened. `disabled_optimizers` names
    onnxruntime's passes, and so changes nothing.

    Its attributes are private to this class, so that a subclass may have any of its own.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"a model is a path or bytes, not {type(path_or_bytes).__name__}")
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be SessionOptions, not {sess_options!r}")
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self.__source, self.__given_options = path_or_bytes, sess_options
        self.__options = options = sess_options._snapshot() if sess_options else SessionOptions()
        self.__profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self.__profile_start = self.__profile.start_ns if self.__profile else 0
        self.__queue = Queue()
        try:
            self.__compile(*choose(providers, provider_options))
        except (MalformedProviders, state.EPFail) as error:
            if not int(kwargs.get("enable_fallback", 1)):
                raise
            warnings.warn(f"running on the CPU, since {error}", stacklevel=2)
            self.__compile(*choose(None, None))

    def __compile(self, device: str, in_use: dict[str, dict[str, str]]) -> None:
        options = self.__options._for_engine()
        with translated():
            model = Model(self.__source, self.__options)
            self.__engine = model.compile({**options, "device": device})
            if self.__options.optimized_model_filepath:
                model.save_optimized(self.__options.optimized_model_filepath, options["level"])
        self.__providers, self.__graph = in_use, (model.graph_name, model.graph_description)
        # Applications ask for these at every run.
        self.__ports = inputs = self.__engine.inputs()
        self.__required = [port.name for port in inputs if port.required]
        self.__inputs = [NodeArg._of(port) for port in inputs if not port.has_default]
        self.__overridable = [NodeArg._of(port) for port in inputs if port.has_default]
        self.__outputs = [NodeArg._of(port) for port in self.__engine.outputs()]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Computes the named outputs, or all. An input is an array, an `OrtValue` or nested lists."""
        if run_options is None and self.__profile is None:
            try:
                return self.__engine.run(input_feed, output_names or None, _NO_OPTIONS)
            except errors.InputError:
                pass  # The longer way converts more, or explains.
            except errors.Error as error:
                raise counterpart(error) from error
        return self.__run(output_names or None, input_feed, {}, run_options)

    def __run(
        self,
        names: Sequence[str] | None,
        inputs: Mapping[str, Any],
        buffers: dict[str, Any],
        run_options: RunOptions | None,
        tensors: bool = False,
    ) -> list[Any]:
        if run_options is not None and not isinstance(run_options, RunOptions):
            raise TypeError(f"run_options must be RunOptions, not {run_options!r}")
        profile, start = self.__profile, time.time_ns()
        options: dict[str, Any] = {"cancel": run_options and run_options._token, "tensors": tensors}
        options["profile"] = [] if profile else None
        if not isinstance(inputs, Mapping):
            raise TypeError(f"the input feed must be a dict, not {type(inputs).__name__}")
        if isinstance(names, Iterable) and not isinstance(names, str):
            names = list(names)

        def run(feed: Mapping[str, Any]) -> list[Any]:
            if buffers:
                return self.__engine.run_into(feed, buffers, names, options)
            return self.__engine.run(feed, names, options)

        try:
            try:
                results = run(inputs)
            except errors.InputError:
                results = run(coerced(inputs, self.__ports))
        except errors.Error as error:
            raise self.__explained(error, inputs) from error
        if profile:
            profile.add_run(start, options["profile"])
        return results

    def __explained(self, error: errors.Error, inputs: Mapping[str, Any]) -> Exception:
        if missing := [name for name in self.__required if name not in inputs]:
            return ValueError(f"Required inputs ({missing}) are missing from input feed ({list(inputs)}).")
        return counterpart(error)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which then calls `callback(outputs, user_data, error_message)`."""
        inputs = dict(input_feed)

        def job() -> None:
            try:
                outputs, message = self.__run(output_names or None, inputs, {}, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        # Asking for the result has a failure of the callback logged.
        self.__queue.submit(job).add_done_callback(Future.result)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, with each output an `OrtValue`."""
        results = self.__run(output_names or None, input_dict_ort_values, {}, run_options, tensors=True)
        return [OrtValue(result)._on("cpu") for result in results]

    def io_binding(self) -> IOBinding:
        """An empty binding for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Runs on the bound inputs, and computes the bound outputs."""
        iobinding._run(partial(self.__run, run_options=run_options, tensors=True))

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no initializer."""
        return self.__inputs.copy()

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the model's order."""
        return self.__outputs.copy()

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have an initializer."""
        return self.__overridable.copy()

    def get_modelmeta(self) -> ModelMetadata:
        """What the model's file says about it."""
        ours, (name, description) = self.__engine.metadata(), self.__graph
        return ModelMetadata(
            ours.producer_name,
            name,
            ours.domain,
            ours.description,
            description,
            ours.version,
            ours.properties,
        )

    def get_session_options(self) -> SessionOptions:
        """The options that it was made with."""
        return self.__options

    def get_providers(self) -> list[str]:
        """The provider in use, and then the CPU's."""
        return list(self.__providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The options of each provider in use. Only `device_id` has an effect."""
        return copy.deepcopy(self.__providers)

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Reads and compiles the model again, for other providers and the options as they now are."""
        if self.__given_options:
            self.__options = self.__given_options._snapshot()
        self.__compile(*choose(providers, provider_options))

    def disable_fallback(self) -> None:
        """A run that fails is never tried again on another provider."""

    def enable_fallback(self) -> None:
        """A run that fails is never tried again on another provider."""

    def get_profiling_start_time_ns(self) -> int:
        """When the profile began, or 0."""
        return self.__profile_start

    def end_profiling(self) -> str:
        """Writes the profile, if `SessionOptions.enable_profiling` asked for one, and returns its path."""
        profile, self.__profile = self.__profile, None
        return profile.write() if profile else ""
