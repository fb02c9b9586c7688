"""Picks the front end for the installed TVM, and reads what it stored in a module."""

import functools
import importlib
import json
from types import ModuleType
from typing import Any

from tvm_trt_runtime import bridge
from tvm_trt_runtime.errors import ModelError
from tvm_trt_runtime.format.bundle import Bundle

from .report import Report


@functools.cache
def frontend(part: str = "") -> ModuleType:
    """`tvm_trt.relax` or `tvm_trt.relay`. Both offer the same functions, and the same parts."""
    bridge.connect()
    name = f".{bridge.installed_frontend()}.{part}".rstrip(".")
    return importlib.import_module(name, __package__)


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
