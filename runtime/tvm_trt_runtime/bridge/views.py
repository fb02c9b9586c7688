"""Views of the tensors of a TVM that is built on `tvm_ffi`."""

import functools
from collections.abc import Sequence
from typing import Any

import tvm_ffi

VIEW_FUNCTION = "runtime.TVMTensorCreateView"
_function = functools.cache(tvm_ffi.get_global_func)


def view(tensor: Any, shape: Sequence[int]) -> Any:
    """It holds a reference to `tensor`."""
    return _function(VIEW_FUNCTION)(tensor, tvm_ffi.Shape(shape), tensor.dtype, 0)
