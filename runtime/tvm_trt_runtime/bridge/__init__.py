"""Connects the runtime to TVM: the functions that stubs call, and each generation's tensors."""

import functools
import importlib.machinery
import importlib.util

from ..errors import UnavailableError
from ..execution.protocols import Bridge


def installed_frontend() -> str | None:
    """Which generation of TVM is installed, found without the cost of importing it."""
    spec = importlib.util.find_spec("tvm")
    if spec is None or not spec.submodule_search_locations:
        return None
    finder = importlib.machinery.PathFinder
    return "relay" if finder.find_spec("_ffi", spec.submodule_search_locations) else "relax"


@functools.cache
def connect() -> Bridge:
    """Register the functions that stubs call, and return the module that speaks to this TVM."""
    frontend = installed_frontend()
    if frontend is None:
        raise UnavailableError("TVM is not installed. Install it with: pip install apache-tvm")
    if frontend == "relay":
        from . import relay

        return relay
    from . import relax

    return relax
