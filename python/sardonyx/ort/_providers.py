"""Execution providers, as our devices."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from .._native import VERSION
from .._session import devices

API_VERSION = "1.32.0"
CPU = "CPUExecutionProvider"
_FAMILIES = {"CUDAExecutionProvider": "cuda", "ROCMExecutionProvider": "rocm", CPU: "cpu"}

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[str, Any]]


class MalformedProviders(ValueError):
    """The providers or their options are not in a form that onnxruntime takes."""


def get_all_providers() -> list[str]:
    """The providers that Sardonyx has."""
    return list(_FAMILIES)


def get_available_providers() -> list[str]:
    """The providers that work on this machine, the best first."""
    return [provider for provider, family in _FAMILIES.items() if family in _working_families()]


@cache
def _working_families() -> set[str]:
    return {device.name.split(":")[0] for device in devices()}


def get_device() -> str:
    """`GPU` if one works on this machine, and otherwise `CPU`."""
    return "CPU" if get_available_providers() == [CPU] else "GPU"


def get_version_string() -> str:
    """The version of onnxruntime whose API this follows."""
    return API_VERSION


def get_build_info() -> str:
    """Says which engine this is."""
    return f"Sardonyx {VERSION}, with the API of onnxruntime {API_VERSION}"


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Sardonyx needs none of these libraries."""


def choose(
    providers: Providers | None, options: ProviderOptions | None
) -> tuple[str, dict[str, dict[str, str]]]:
    """The device of the first provider that works, and the providers in use with their options."""
    for provider, given in _paired(providers or (), options):
        # Looking for GPUs takes time, which a session on the CPU need not spend.
        if provider == CPU:
            break
        if provider in (available := get_available_providers()):
            settings = {str(key): str(value) for key, value in given.items()}
            return f"{_FAMILIES[provider]}:{settings.get('device_id', 0)}", {provider: settings, CPU: {}}
        warnings.warn(
            f"the provider {provider!r} is not available; those that are: {available}", stacklevel=3
        )
    return "cpu", {CPU: {}}


def _paired(providers: Providers, options: ProviderOptions | None) -> list[tuple[str, Mapping[str, Any]]]:
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise MalformedProviders(f"the providers must be a list, not {providers!r}")
    if options:
        if len(options) != len(providers) or not all(isinstance(provider, str) for provider in providers):
            raise MalformedProviders("provider_options needs a list of as many provider names")
        providers = [(str(provider), given) for provider, given in zip(providers, options, strict=True)]
    pairs = [(provider, {}) if isinstance(provider, str) else provider for provider in providers]
    for pair in pairs:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], Mapping)):
            raise MalformedProviders(f"a provider is a name, or a pair of a name and a dict, not {pair!r}")
    return pairs
