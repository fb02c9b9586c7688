"""Connects the runtime to TVM: the function that stubs call, and each generation's tensors.

A stub calls the global function `RUN_FUNCTION` with the address of its library's container, the
number of its partition, and its inputs and outputs. A new convention gets a new name.
"""

import functools
import importlib
import importlib.machinery
import importlib.util
from types import ModuleType

from ..errors import UnavailableError

RUN_FUNCTION = "tvm_trt.run.v1"
# Relax only: (result, tensor) gives the result, or each of its fields, on the tensor's device.
MOVE_FUNCTION = "tvm_trt.move.v1"
# TVM's own: frees the memory that its virtual machines keep for later calls.
EMPTY_POOL_FUNCTION = "vm.builtin.memory_manager.clear"


def installed_frontend() -> str | None:
    """Which generation of TVM is installed, found without the cost of importing it."""
    spec = importlib.util.find_spec("tvm")
    if spec is None or not spec.submodule_search_locations:
        return None
    finder = importlib.machinery.PathFinder
    return "relay" if finder.find_spec("_ffi", spec.submodule_search_locations) else "relax"


@functools.cache
def connect() -> ModuleType:
    """Register `RUN_FUNCTION` with the installed TVM, and return the module that speaks to it."""
    frontend = installed_frontend()
    if frontend is None:
        raise UnavailableError("TVM is not installed. Install it with: pip install apache-tvm")
    return importlib.import_module(f".{frontend}", __name__)
