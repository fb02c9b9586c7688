"""Cuts a padded output of a Relax library to the number of rows that a kernel has counted.

It is the last act of such a library's `main`, so under a CUDA graph it can follow each replay.
"""

import ctypes
from typing import Any

import tvm_ffi

from .. import call_context
from ..cuda import driver
from ..cuda.dlpack import gpu_index
from .names import TRIM_FUNCTION
from .native import view


def _read_count(count: Any, stream: int) -> int:
    """Waits for `stream`."""
    value, gpu = ctypes.c_int64(), gpu_index(count)
    if gpu is None:
        return ctypes.c_int64.from_address(count.data_ptr()).value
    with driver.finishing(gpu, stream):
        driver.copy(ctypes.addressof(value), count.data_ptr(), ctypes.sizeof(value), stream)
    return value.value


@tvm_ffi.register_global_func(TRIM_FUNCTION, override=True)
def _trim(padded: Any, count: Any) -> Any:
    if capture := call_context.current().capture:
        capture.row_counts[padded.data_ptr()] = count
        return padded
    stream = 0 if gpu_index(count) is None else tvm_ffi.get_raw_stream(count.device)
    return view(padded, (_read_count(count, stream), *padded.shape[1:]))
