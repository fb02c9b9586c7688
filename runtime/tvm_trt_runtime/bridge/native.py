"""The native runtime of a TVM that is built on `tvm_ffi`, called without TVM's Python package.

Importing that package loads the whole compiler, which takes longer than the rest of a start.
"""

import ctypes
import functools
import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tvm_ffi

from .. import config
from ..cuda.dlpack import CUDA
from ..cuda.packages import packaged_file
from ..ir import dtypes
from .names import VIEW_FUNCTION

NAIVE_ALLOCATOR, _POOLED_ALLOCATOR = 1, 2
_CUDART = "libcudart.so.13"

_function = functools.cache(tvm_ffi.get_global_func)
# Making one takes 4 µs, and each call of a model needs one for each result.
_shape = functools.lru_cache(4096)(tvm_ffi.Shape)


@functools.cache
def load_runtime() -> bool:
    """Load the libraries of TVM's wheel, as `import tvm` would. False for any other build."""
    if not (folder := _libraries_of_wheel()):
        return False
    try:
        ctypes.CDLL(str(folder / "libtvm_runtime.so"), ctypes.RTLD_GLOBAL)
        ctypes.CDLL(str(folder / "libtvm_runtime_extra.so"))
    except OSError:
        return False
    load_cuda()
    return True


def load_cuda() -> str | None:
    """Load TVM's CUDA back end, or say why it cannot be. TVM's runtime must be loaded."""
    if tvm_ffi.get_global_func("device_api.cuda", allow_missing=True):
        return None
    if not (folder := _libraries_of_wheel()):
        return "this TVM is built without CUDA, or cannot find its libraries"
    # TVM links it, and finds it only where a toolkit puts it.
    if not any(map(_loads, (_CUDART, packaged_file(f"lib/{_CUDART}")))):
        return f"TVM needs {_CUDART}. Install it with: pip install 'nvidia-cuda-runtime==13.*'"
    try:
        ctypes.CDLL(str(folder / "libtvm_runtime_cuda.so"))
    except OSError as error:
        return f"TVM needs NVIDIA's driver for CUDA 13 ({error})"
    return None


def _loads(library: str | Path | None) -> bool:
    try:
        return bool(library and ctypes.CDLL(str(library)))
    except OSError:
        return False


def _libraries_of_wheel() -> Path | None:
    spec = importlib.util.find_spec("tvm")
    if config.text("TVM_LIBRARY_PATH") or not (spec and spec.origin):
        return None
    return Path(spec.origin).with_name("lib")


@functools.cache
def device(gpu: int | None) -> Any:
    return tvm_ffi.device("cpu") if gpu is None else tvm_ffi.device(CUDA, gpu)


def virtual_machine(module: Any, gpu: int | None, allocator: int = _POOLED_ALLOCATOR) -> Any:
    """It serves one thread."""
    machine, settings = module["vm_load_executable"](), []
    # The last device computes sizes, and is the host.
    for each in map(device, dict.fromkeys([gpu, None])):
        settings += [each.dlpack_device_type(), each.index, allocator]
    machine["vm_initialization"](*settings)
    return machine


def empty(shape: Sequence[int], dtype: str, gpu: int | None) -> Any:
    allocate = _function("runtime.TVMTensorAllocWithScope")
    return allocate(tvm_ffi.Shape(shape), tvm_ffi.dtype(dtype), device(gpu), None)


def view(tensor: Any, shape: Sequence[int]) -> Any:
    """It holds a reference to `tensor`."""
    return _function(VIEW_FUNCTION)(tensor, _shape(tuple(shape)), tensor.dtype, 0)


def copy_to(tensor: Any, gpu: int | None) -> Any:
    result = empty(tensor.shape, tensor.dtype, gpu)
    _function("runtime.TVMTensorCopyFromTo")(tensor, result)
    return result


def from_numpy(array: np.ndarray, gpu: int | None) -> Any:
    array, tensor = np.asarray(array, order="C"), empty(array.shape, array.dtype.name, gpu)
    if _is_packed(tensor):
        return _as_tvms(tensor).copyfrom(array)
    _function("runtime.TVMTensorCopyFromBytes")(tensor, *_bytes_of(array))
    return tensor


def to_numpy(result: Any) -> np.ndarray:
    if not isinstance(result, tvm_ffi.Tensor):
        return np.asarray(result)
    if _is_packed(result):
        return np.asarray(_as_tvms(result).numpy())
    array = np.empty(result.shape, dtypes.to_numpy(str(result.dtype)))
    _function("runtime.TVMTensorCopyToBytes")(result, *_bytes_of(array))
    return array


def _is_packed(tensor: Any) -> bool:
    return bool(tensor.dtype.bits < 8 or tensor.dtype.lanes > 1)


def _as_tvms(tensor: Any) -> Any:
    import tvm  # noqa: F401  (it registers its class for all tensors that are made later)

    return view(tensor, tensor.shape)


def _bytes_of(array: np.ndarray) -> tuple[ctypes.c_void_p, int]:
    return ctypes.c_void_p(array.ctypes.data), array.nbytes
