"""The settings of TVM's own integration, and the options that they stand for."""

import dataclasses
import importlib
import operator
from collections.abc import Mapping
from typing import Any

from tvm_trt_runtime.config import SWITCH_VALUES
from tvm_trt_runtime.errors import OptionsError, UnavailableError
from tvm_trt_runtime.execution.conversion import USE_UINT8
from tvm_trt_runtime.system.notices import warn_once

from ..options import Options, checked_options

# Only those that the user gave, by name.
Settings = dict[str, Any]

DEFAULTS: Settings = {
    "tensorrt_version": (),
    "use_implicit_batch": True,
    "remove_no_mac_subgraphs": False,
    "max_workspace_size": 1 << 30,
    "use_fp16": False,
    "use_uint8": False,
}

_OBSOLETE = {
    "tensorrt_version": "Engines are built by the TensorRT that runs the library. "
    "Options(prove_partitions=True) leaves to TVM what the installed one refuses.",
    "use_implicit_batch": "Every batch is explicit, and may be dynamic. "
    "State its range with Options(dims=...) or Options(shapes=...).",
}


class _CalibratedLater(Options):
    """Marks a library to be quantized on its first calls."""

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {USE_UINT8: True}


def has_tensorrt() -> bool:
    try:
        importlib.import_module("tvm_trt_runtime.tensorrt.api")
    except UnavailableError:
        return False
    return True


def checked(given: Mapping[str, Any]) -> Settings:
    """Values may be Python's, TVM's, or text from a target string."""
    for name in given:
        if name not in DEFAULTS:
            raise OptionsError(f"there is no setting {name!r}; there are: {', '.join(DEFAULTS)}")
    return {str(name): _value(str(name), value) for name, value in given.items()}


def changed(values: Mapping[str, Any], defaults: Settings) -> Settings:
    """The settings in an object of TVM's, which does not say which ones the user gave."""
    found = checked({name: values[name] for name in DEFAULTS})
    return {name: value for name, value in found.items() if value != defaults[name]}


def warn_of_obsolete(settings: Settings) -> None:
    for name, advice in _OBSOLETE.items():
        if name in settings:
            warn_once(f"{name} has no effect. {advice}")


def as_options(settings: Settings, options: Options | None) -> Options:
    warn_of_obsolete(settings)
    options = checked_options(options)
    fields = {each.name: getattr(options, each.name) for each in dataclasses.fields(Options)}
    meanings = {
        "use_fp16": ("precision", "fp16" if settings.get("use_fp16") else "fp32"),
        "use_uint8": ("quantize", "int8" if settings.get("use_uint8") else None),
        "remove_no_mac_subgraphs": ("require_products", settings.get("remove_no_mac_subgraphs")),
        "max_workspace_size": ("workspace_bytes", settings.get("max_workspace_size")),
    }
    for name, (option, value) in meanings.items():
        if name in settings:
            if fields[option] not in (value, getattr(Options, option)):
                raise OptionsError(
                    f"{name}={settings[name]} contradicts {option}={fields[option]!r}"
                )
            fields[option] = value
    if fields["quantize"] and options.samples is None:
        fields["quantize"] = None
        return _CalibratedLater(**fields)
    return Options(**fields)


def _value(name: str, given: Any) -> Any:
    try:
        if name == "tensorrt_version":
            expected = "(major, minor, patch)"
            version = tuple(map(_integer, given.split(",") if isinstance(given, str) else given))
            if len(version) in (0, 3):
                return version
        elif name == "max_workspace_size":
            expected = "a number of bytes"
            if not isinstance(given, bool) and (size := _integer(given)) > 0:
                return size
        else:
            expected = "True or False"
            return SWITCH_VALUES[str(getattr(given, "value", given)).lower()]
    except (KeyError, TypeError, ValueError):
        pass
    raise OptionsError(f"{name} is {given!r}, expected {expected}")


def _integer(given: Any) -> int:
    return int(given) if isinstance(given, str) else operator.index(getattr(given, "value", given))
