"""From a TVM module to a partitioned one, with what the options ask for on the way."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tvm_trt_runtime.errors import ModelError
from tvm_trt_runtime.system.interrupts import interruptible

from .frontends import frontend, stored_report
from .input_names import with_distinct_inputs
from .options import Options, checked_options
from .passes.precision.statistics import ObservedOptions


def partition_for_tensorrt(
    mod: Any, params: Mapping[str, Any] | None = None, *, options: Options | None = None
) -> Any:
    """A copy of a Relay or Relax module in which all that TensorRT can run is offloaded to it.

    `params` become constants. Build the result with TVM's own calls.
    """
    if stored_report(mod) is not None:
        raise ModelError("the module is already partitioned")
    return partitioned(with_distinct_inputs(mod, params or ()), params, checked_options(options))


@interruptible()
def partitioned(
    mod: Any, params: Mapping[str, Any] | None, options: Options, device: str | None = None
) -> Any:
    """`device` is where TVM will run its part, if that is known."""
    mod = with_io_types(mod, params, options)
    return frontend().partition_module(mod, params, observed(mod, params, options), device)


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
