"""The class of results on a GPU, for a TVM that is built on `tvm_ffi`.

Beside PyTorch, importing TVM's Python package would stall the first request for 1.5 s. So until
something has imported it, another class stands in for `tvm.runtime.Tensor`.
"""

import importlib
import sys
import threading
from collections.abc import Callable
from typing import Any

import tvm_ffi

from .native import to_numpy

_MODULE = "tvm.runtime._tensor"

_class_lock = threading.Lock()


def _imported_class() -> Any:
    return getattr(sys.modules.get(_MODULE), "Tensor", None)


def _from_tvm(name: str) -> Callable[..., Any]:
    def method(*arguments: Any, **options: Any) -> Any:
        return getattr(importlib.import_module(_MODULE).Tensor, name)(*arguments, **options)

    return method


class _StandIn(tvm_ffi.Tensor):
    __slots__ = ()

    numpy = to_numpy
    copyto, _copyto, copyfrom = map(_from_tvm, ("copyto", "_copyto", "copyfrom"))
    __setitem__, __repr__, __str__ = map(_from_tvm, ("__setitem__", "__repr__", "__str__"))

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """`isinstance` asks this, also about results from before the import."""
        return _imported_class() or type(self)


def tensor_class() -> Any:
    return _imported_class() or _StandIn


def as_subclass(tensors: list[Any], subclass: type) -> list[Any]:
    """Views. `tvm_ffi` makes tensors of one class alone, and they cannot change it later."""
    with _class_lock:
        tvm_ffi.core._set_class_tensor(subclass)
        try:
            return list(map(tvm_ffi.from_dlpack, tensors))
        finally:
            tvm_ffi.core._set_class_tensor(_imported_class() or tvm_ffi.Tensor)
