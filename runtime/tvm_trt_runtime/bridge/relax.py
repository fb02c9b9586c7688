"""The bridge to a TVM that is built on `tvm_ffi`.

`import tvm` loads this module before TVM itself is whole, so only functions may import `tvm`.
"""

import ctypes
import functools
import math
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import tvm_ffi

from .. import call_context, errors
from ..buffers import Buffer
from ..execution.recorder import Traced
from ..format.bundle import Manifest
from . import EMPTY_POOL_FUNCTION, MOVE_FUNCTION, RUN_FUNCTION
from .capturing import modules_in, obstacle
from ..cuda.dlpack import gpu_index
from .native import NAIVE_ALLOCATOR, copy_to, device, empty, load_runtime, virtual_machine
from .native import from_numpy as from_numpy
from .native import to_numpy as to_numpy
from .native import view as view
from ..execution.session import run_partition

# Whether a call that gets device tensors does all of its work on TVM's current stream.
STAYS_ON_STREAM = True

_class_lock = threading.Lock()

_ERRORS: list[type] = [errors.TvmTrtError, *errors.TvmTrtError.__subclasses__()]
for _error in _ERRORS:
    tvm_ffi.register_error(f"tvm_trt.{_error.__name__}", _error)
# Or it would come back from a callback as a RuntimeError, which callers may catch.
tvm_ffi.register_error("KeyboardInterrupt", KeyboardInterrupt)


@tvm_ffi.register_global_func(RUN_FUNCTION, override=True)
def _run(container: ctypes.c_void_p, partition: int, *arguments: Any) -> None:
    buffers = [_buffer(argument) for argument in arguments]
    stream = 0 if buffers[-1].gpu is None else tvm_ffi.get_raw_stream(arguments[-1].device)
    run_partition(container.value or 0, partition, buffers, stream)


@tvm_ffi.register_global_func(MOVE_FUNCTION, override=True)
def _move(result: Any, tensor: Any) -> Any:
    if not isinstance(result, tvm_ffi.Tensor):
        return [_move(field, tensor) for field in result]
    return result if gpu_index(result) == gpu_index(tensor) else copy_to(result, gpu_index(tensor))


def _buffer(argument: Any) -> Buffer:
    if isinstance(argument, tuple):
        # A shape: it stands for an empty tensor that brings these sizes to the partition.
        return Buffer(0, (0, *argument), None)
    return Buffer(argument.data_ptr(), tuple(argument.shape), gpu_index(argument))


def load_module(path: str) -> Any:
    module = None
    if "tvm" not in sys.modules and load_runtime():
        # After a failure it is loaded again, once TVM has registered all that it has.
        with suppress(Exception):
            module = tvm_ffi.load_module(path)
    # Python compiles TVM's kernels, and holds functions that a plain program does not call.
    if module is None or is_built_for_cuda(module) or obstacle(module):
        import tvm  # noqa: F401
    return tvm_ffi.load_module(path) if module is None else module


def is_built_for_cuda(module: Any) -> bool:
    """With no kernels, a library serves either device."""
    return any(each.kind == "cuda" for each in modules_in(module))


def from_dlpack(tensor: Any) -> Any:
    import tvm  # noqa: F401  (the caller gets results of its class `Tensor`)

    return tvm_ffi.from_dlpack(tensor)


def is_tensor(value: Any) -> bool:
    return isinstance(value, tvm_ffi.Tensor)


@functools.cache
def tensor_class() -> Any:
    import tvm

    return tvm.runtime.Tensor


def as_subclass(tensor: Any, subclass: type) -> Any:
    """A view. `tvm_ffi` makes tensors of one class alone, and they cannot change it later."""
    with _class_lock:
        tvm_ffi.core._set_class_tensor(subclass)
        try:
            return tvm_ffi.from_dlpack(tensor)
        finally:
            tvm_ffi.core._set_class_tensor(tensor_class())


def use_stream(gpu: int, stream: int) -> Any:
    return tvm_ffi.use_raw_stream(device(gpu), stream)


def current_stream(gpu: int) -> int:
    return int(tvm_ffi.get_raw_stream(device(gpu)))


def empty_pool() -> None:
    if clear := tvm_ffi.get_global_func(EMPTY_POOL_FUNCTION, allow_missing=True):
        clear()


def layout(tensor: Any) -> tuple[str, tuple[int, ...], tuple[int, ...]]:
    """The dtype, the shape, and the strides in elements."""
    return str(tensor.dtype), tuple(tensor.shape), tuple(tensor.strides)


def is_compact(tensor: Any) -> bool:
    return bool(tensor.is_contiguous())


def address(tensor: Any) -> int:
    return int(tensor.data_ptr())


def reference_count(tensor: Any) -> ctypes.c_uint32:
    """The live counter, with which TVM's C ABI starts every object."""
    return ctypes.c_uint32.from_address(tensor.__chandle__())


def obstacle_to_capture(module: Any, mentions: Callable[[bytes], bool]) -> str | None:
    return obstacle(module, mentions)


class Program:
    """The main function of a loaded library, on one device."""

    def __init__(self, module: Any, manifest: Manifest, gpu: int | None) -> None:
        self._module = module
        self._gpu = gpu
        self._thread = threading.local()

    def has_its_constants(self) -> bool:
        """A thread's first call copies them to the device."""
        return hasattr(self._thread, "main")

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        if not hasattr(self._thread, "main"):
            self._thread.machine = virtual_machine(self._module, self._gpu)
            self._thread.main = self._thread.machine["main"]
        return _flatten(self._thread.main(*inputs))


class Tracer:
    """The main function on a virtual machine that tells which memory each run has used."""

    READS_IN_PLACE = True

    def __init__(self, module: Any, manifest: Manifest, gpu: int | None) -> None:
        self._gpu = gpu
        storages: list[tuple[Any, int]] = []

        def keep_storage(_: Any, name: str, is_before: bool, result: Any, *operands: Any) -> None:
            if name == "vm.builtin.alloc_storage" and not is_before:
                storages.append((result, math.prod(operands[1])))

        self._storages = storages
        # What a graph uses must not go back to TVM's pool, and from there to another call.
        self._machine = virtual_machine(module, gpu, NAIVE_ALLOCATOR)
        self._machine["set_instrument"](keep_storage)

    def tensors_like(self, inputs: Sequence[Any]) -> list[Any]:
        return [empty(tuple(each.shape), str(each.dtype), self._gpu) for each in inputs]

    def __call__(self, inputs: Sequence[Any]) -> Traced:
        outputs = _flatten(self._machine["main"](*inputs))
        counts = call_context.current().row_counts or {}
        storages, self._storages[:] = self._storages[:], []
        if not all(isinstance(t, tvm_ffi.Tensor) and gpu_index(t) == self._gpu for t in outputs):
            raise errors.ExecutionError("an output is not a tensor on the GPU")
        rows = {i: counts[t.data_ptr()] for i, t in enumerate(outputs) if t.data_ptr() in counts}
        return Traced(outputs, rows, storages, sum(size for _, size in storages))


def _flatten(result: Any) -> list[Any]:
    if isinstance(result, tvm_ffi.Array):
        return [leaf for item in result for leaf in _flatten(item)]
    return [result]
