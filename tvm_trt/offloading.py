"""From a TVM module to a partitioned one, with what the options ask for on the way."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from tvm_trt_runtime.errors import ModelError, OptionsError
from tvm_trt_runtime.system.interrupts import interruptible

from .frontends import frontend, stored_report
from .input_names import with_distinct_inputs
from .options import Options, checked_options
from .partitioning.table import WHOLE_TABLE, Request
from .passes.precision.statistics import ObservedOptions


def partition_for_tensorrt(
    mod: Any,
    params: Mapping[str, Any] | None = None,
    *,
    options: Options | None = None,
    patterns: Sequence[Any] | None = None,
) -> Any:
    """A copy of a Relay or Relax module in which all that TensorRT can run is offloaded to it.

    `params` become constants. Build the result with TVM's own calls. `patterns` is a changed
    `pattern_table()`: a call that none of them matches stays in TVM.
    """
    return partition_as_requested(mod, params, options, Request(patterns))


def partition_for_tvmc(mod: Any, params: Any, mod_name: str = "", **flags: Any) -> Any:
    """`flags` are those of the target, as in "tvm_trt -precision=fp16, cuda"."""
    if unknown := flags.keys() - {"precision"}:
        raise OptionsError(f"the target tvm_trt has no flag {min(unknown)!r}, only 'precision'")
    return partition_for_tensorrt(mod, params, options=Options(**flags))


def partition_as_requested(
    mod: Any, params: Mapping[str, Any] | None, options: Options | None, request: Request
) -> Any:
    if not isinstance(request.patterns, Sequence | None) or isinstance(request.patterns, str):
        raise OptionsError(f"patterns must be a list, not {type(request.patterns).__name__}")
    if stored_report(mod) is not None:
        raise ModelError("the module is already partitioned")
    mod = with_distinct_inputs(mod, params or ())
    return partitioned(mod, params, checked_options(options), None, request)


@interruptible()
def partitioned(
    mod: Any,
    params: Mapping[str, Any] | None,
    options: Options,
    device: str | None = None,
    request: Request = WHOLE_TABLE,
) -> Any:
    """`device` is where TVM will run its part, if that is known."""
    mod = with_io_types(mod, params, options)
    options = observed(mod, params, options)
    return frontend().partition_module(mod, params, options, device, request)


def with_io_types(mod: Any, params: Mapping[str, Any] | None, options: Options) -> Any:
    if options.keep_io_types or not options.low_dtype:
        return mod
    return frontend().retype_main(mod, params or {}, options.low_dtype)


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
