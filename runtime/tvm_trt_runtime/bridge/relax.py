"""The bridge to a TVM that is built on `tvm_ffi`.

`import tvm` loads this module before TVM itself is whole, so only functions may import `tvm`.
"""

import ctypes
import math
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import tvm_ffi

from .. import call_context, errors
from ..buffers import Buffer
from ..cuda.dlpack import gpu_index
from ..execution.protocols import Traced
from ..execution.session import run_partition
from ..format.bundle import Manifest
from ..format.program import ProgramFacts
from . import trim  # noqa: F401  (it registers its function)
from .bytecode import inspect as inspect
from .bytecode import needs_python
from .names import EMPTY_POOL_FUNCTION, MOVE_FUNCTION, RUN_FUNCTION
from .native import NAIVE_ALLOCATOR, device, load_cuda, load_runtime, virtual_machine
from .native import copy_to as copy_to
from .native import empty as empty
from .native import from_numpy as from_numpy
from .native import to_numpy as to_numpy
from .native import view as view
from .tensor_class import as_subclass as as_subclass
from .tensor_class import tensor_class as tensor_class

TRACES_IN_PLACE = True

_ERRORS: list[type] = [errors.TvmTrtError, *errors.TvmTrtError.__subclasses__()]
for _error in _ERRORS:
    tvm_ffi.register_error(f"tvm_trt.{_error.__name__}", _error)
# Or it would come back from a callback as a RuntimeError, which callers may catch.
tvm_ffi.register_error("KeyboardInterrupt", KeyboardInterrupt)


@tvm_ffi.register_global_func(RUN_FUNCTION, override=True)
def _run(container: ctypes.c_void_p, partition: int, *arguments: Any) -> None:
    buffers = [_buffer(leaf) for argument in arguments for leaf in _flatten(argument)]
    stream = 0 if buffers[-1].gpu is None else tvm_ffi.get_raw_stream(arguments[-1].device)
    run_partition(container.value or 0, partition, buffers, stream)


@tvm_ffi.register_global_func(MOVE_FUNCTION, override=True)
def _move(result: Any, tensor: Any) -> Any:
    if not isinstance(result, tvm_ffi.Tensor):
        return [_move(field, tensor) for field in result]
    return result if gpu_index(result) == gpu_index(tensor) else copy_to(result, gpu_index(tensor))


def _buffer(argument: Any) -> Buffer:
    if isinstance(argument, tuple | int):
        # A shape or a size: it stands for an empty tensor that brings these sizes to the partition.
        return Buffer(0, (0, *argument) if isinstance(argument, tuple) else (0, argument), None)
    return Buffer(argument.data_ptr(), tuple(argument.shape), gpu_index(argument))


def load_module(path: str, facts: ProgramFacts | None) -> Any:
    """Without TVM's Python package where that is possible, since it is slow to import."""
    module = None
    if "tvm" not in sys.modules and not (facts and facts.needs_python) and load_runtime():
        # After a failure it is loaded again, once TVM has registered all that it has.
        with suppress(Exception):
            module = tvm_ffi.load_module(path)
    if module is None or (facts is None and needs_python(module)):
        import tvm  # noqa: F401

        load_cuda()
    return tvm_ffi.load_module(path) if module is None else module


def cuda_problem() -> str | None:
    if "tvm" not in sys.modules and not load_runtime():
        import tvm  # noqa: F401
    return load_cuda()


def from_dlpack(tensor: Any) -> Any:
    return tvm_ffi.from_dlpack(tensor)


def is_tensor(value: Any) -> bool:
    return isinstance(value, tvm_ffi.Tensor)


def use_stream(gpu: int, stream: int) -> Any:
    return tvm_ffi.use_raw_stream(device(gpu), stream)


def current_stream(gpu: int) -> int:
    return int(tvm_ffi.get_raw_stream(device(gpu)))


def empty_pool() -> None:
    if clear := tvm_ffi.get_global_func(EMPTY_POOL_FUNCTION, allow_missing=True):
        clear()


def is_compact(tensor: Any) -> bool:
    return bool(tensor.is_contiguous())


def address(tensor: Any) -> int:
    return int(tensor.data_ptr())


def reference_count(tensor: Any) -> ctypes.c_uint32:
    """The live counter, with which TVM's C ABI starts every object."""
    return ctypes.c_uint32.from_address(tensor.__chandle__())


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
        counts = capture.row_counts if (capture := call_context.current().capture) else {}
        storages, self._storages[:] = self._storages[:], []
        if not all(isinstance(t, tvm_ffi.Tensor) and gpu_index(t) == self._gpu for t in outputs):
            raise errors.ExecutionError("an output is not a tensor on the GPU")
        rows = {i: counts[t.data_ptr()] for i, t in enumerate(outputs) if t.data_ptr() in counts}
        return Traced(outputs, rows, storages, sum(size for _, size in storages))


def _flatten(result: Any) -> list[Any]:
    if isinstance(result, tvm_ffi.Array):
        return [leaf for item in result for leaf in _flatten(item)]
    return [result]
