"""Picks the front end for the installed TVM, and holds the calls that take a TVM module."""

import dataclasses
import functools
import importlib
import json
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from tvm_trt_runtime import bridge
from tvm_trt_runtime.errors import ModelError, OptionsError
from tvm_trt_runtime.subgraph import Bundle

from .options import Options
from .passes.statistics import ObservedOptions
from .report import Report


@functools.cache
def frontend(part: str = "") -> ModuleType:
    """`tvm_trt.relax` or `tvm_trt.relay`. Both offer the same functions, and the same parts."""
    bridge.connect()
    name = f".{bridge.installed_frontend()}.{part}".rstrip(".")
    return importlib.import_module(name, __package__)


def partition_for_tensorrt(
    mod: Any, params: Mapping[str, Any] | None = None, *, options: Options | None = None
) -> Any:
    """A copy of a Relay or Relax module in which all that TensorRT can run is offloaded to it.

    `params` become constants. Build the result with TVM's own calls.
    """
    if stored_report(mod) is not None:
        raise ModelError("the module is already partitioned")
    options = checked_options(options)
    mod = with_io_types(mod, params, options)
    return frontend().partition_module(mod, params, observed(mod, params, options))


def with_io_types(mod: Any, params: Mapping[str, Any] | None, options: Options) -> Any:
    if options.keep_io_types:
        return mod
    return frontend("io_types").retype_main(mod, params or {}, options.low_dtype)


def observed(mod: Any, params: Mapping[str, Any] | None, options: Options) -> Options:
    """`options`, with what the module computes on their samples."""
    if options.samples is None:
        return options
    # Only samples need onnxruntime, which is slow to import.
    from .observing.probe import Probe

    probe = Probe(mod, params, options)
    statistics = probe.observe(probe.read(options.samples), draw_rows=bool(options.quantize))
    given = {each.name: getattr(options, each.name) for each in dataclasses.fields(Options)}
    return ObservedOptions(**given, statistics=statistics)


def partition_report(mod: Any) -> Report:
    """The report of a module that `partition_for_tensorrt` returned."""
    stored = stored_report(mod)
    if stored is None:
        raise ModelError("the module is not partitioned: call partition_for_tensorrt first")
    return Report.from_dict(json.loads(stored))


def stored_report(mod: Any) -> str | None:
    front = frontend()
    import tvm

    if not isinstance(mod, tvm.IRModule):
        raise ModelError(f"expected a tvm.IRModule, not {type(mod).__name__}")
    stored: str | None = front.stored_report(mod)
    return stored


def stored_bundle(mod: Any) -> Bundle:
    """The manifest and the subgraphs that a partitioned module carries."""
    return Bundle.read(frontend().stored_container(mod).data)


def checked_options(options: Options | None) -> Options:
    if not isinstance(options, Options | None):
        raise OptionsError(f"options must be a tvm_trt.Options, not {type(options).__name__}")
    return options or Options()
