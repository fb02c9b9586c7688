"""Carries the container from the pass to Relay's build."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import tvm

from tvm_trt_runtime.format.bundle import Bundle

from ..partitioning import Region
from ..stubs import CODEGEN, CONTAINER, REPORT
from .expressions import attribute
from .partition_op import region_function
from .stubs import compile_stubs

_COUNT = "tvm_trt.partitions"


def attach(mod: Any, partitions: Sequence[tuple[Any, Region]], bundle: Bundle) -> Any:
    """Add a function for each partition to `mod`. The last one holds the container."""
    container = tvm.nd.array(np.frombuffer(b"".join(bundle.write()), np.uint8))
    for variable, region in partitions:
        attrs = {"Compiler": CODEGEN, "Primitive": 1, "Inline": 1}
        attrs["global_symbol"] = variable.name_hint
        if region.number == len(partitions) - 1:
            attrs |= {CONTAINER: container, _COUNT: len(partitions)}
        mod[variable] = region_function(region).with_attr(attrs)
    if not partitions:
        mod = mod.with_attr(CONTAINER, container)
    return mod.with_attr(REPORT, tvm.runtime.String(json.dumps(bundle.manifest.report)))


def container_tensor(mod: Any) -> Any:
    found = [mod.get_attr(CONTAINER), *(attribute(f, CONTAINER) for f in mod.functions.values())]
    return next(each for each in found if each is not None)


def stored_container(mod: Any) -> np.ndarray:
    container: np.ndarray = container_tensor(mod).numpy()
    return container


def stored_report(mod: Any) -> str | None:
    report = mod.get_attr(REPORT)
    return None if report is None else str(report)


@tvm.register_func(f"relay.ext.{CODEGEN}", override=True)
def _codegen(function: Any) -> Any:
    """Relay calls this for each partition. One call gives all stubs, so that they share a pool."""
    if (container := attribute(function, CONTAINER)) is None:
        return None
    return compile_stubs(container.numpy(), int(function.attrs[_COUNT]))


@tvm.register_func(f"relay.ext.{CODEGEN}.constant_updater", override=True)
def _constants(function: Any, symbol: str) -> dict[str, Any]:
    """The weights are in the container, so TVM has none to store."""
    return {}
