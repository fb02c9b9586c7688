"""The bridge to a TVM with Relay.

Its stubs pass on their raw argument array, which holds a `DLTensor` pointer for each tensor.
"""

import ctypes
import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tvm
from tvm._ffi.base import _LIB
from tvm._ffi.runtime_ctypes import TVMArrayHandle
from tvm.contrib.graph_executor import GraphModule
from tvm.runtime.vm import VirtualMachine

from .. import call_context
from ..buffers import Buffer
from ..cuda.dlpack import CUDA
from ..errors import InputError
from ..execution.protocols import Traced
from ..execution.session import run_partition, static_shapes
from ..format.bundle import Manifest
from ..format.program import Mentions, ProgramFacts, obstacle_in_manifest
from ..ir import dtypes
from .names import EMPTY_POOL_FUNCTION, RUN_FUNCTION, RUN_FUNCTION_WITH_ADVICE

TRACES_IN_PLACE = False

_NOT_CAPTURED = {
    b"TVMBackendAllocWorkspace": "a kernel of TVM's borrows memory while it runs",
    b"tvm.contrib.": "TVM calls a library",
    b'"__copy"': "TVM copies between devices",
}

# The AOT executor passes the tensors between its calls as bare addresses, of this DLPack type.
_HANDLE = 3

_cuda_stream = tvm.get_global_func("runtime.get_cuda_stream", allow_missing=True)


def _run(container: ctypes.c_void_p, partition: int, values: ctypes.c_void_p, count: int) -> int:
    try:
        tensors = (TVMArrayHandle * count).from_address(values.value or 0)
        buffers = [_buffer(tensor.contents) for tensor in tensors]
        if any(
            not b.shape and t[0].dtype.type_code == _HANDLE
            for b, t in zip(buffers, tensors, strict=True)
        ):
            shapes = static_shapes(container.value or 0, partition)
            buffers = [b._replace(shape=s) for b, s in zip(buffers, shapes, strict=True)]
        run_partition(container.value or 0, partition, buffers, current_stream(buffers[-1].gpu))
    except BaseException as error:
        # An exception would reach the caller of the stub with no text.
        call_context.current().error = error
        _LIB.TVMAPISetLastError(f"{type(error).__name__}: {error}".encode())
        return -1
    return 0


for _name in (RUN_FUNCTION, RUN_FUNCTION_WITH_ADVICE):
    tvm.register_func(_name, _run, override=True)


def _buffer(tensor: Any) -> Buffer:
    gpu = tensor.device.device_id if tensor.device.device_type == CUDA else None
    return Buffer((tensor.data or 0) + tensor.byte_offset, tuple(tensor.shape[: tensor.ndim]), gpu)


def current_stream(gpu: int | None) -> int:
    stream = None if gpu is None or _cuda_stream is None else _cuda_stream()
    return getattr(stream, "value", None) or 0


@contextmanager
def use_stream(gpu: int, stream: int) -> Iterator[None]:
    if (outer := current_stream(gpu)) == stream:
        yield
        return
    _device(gpu).set_raw_stream(ctypes.c_void_p(stream))
    try:
        yield
    finally:
        _device(gpu).set_raw_stream(ctypes.c_void_p(outer))


def empty_pool() -> None:
    if clear := tvm.get_global_func(EMPTY_POOL_FUNCTION, allow_missing=True):
        clear()


def load_module(path: str, facts: ProgramFacts | None) -> Any:
    # `tvm.runtime.load_module` would resolve the link that gives this load a name of its own.
    return tvm.runtime._ffi_api.ModuleLoadFromFile(path, "so")


def cuda_problem() -> str | None:
    return None if _cuda_stream else "this TVM is built without CUDA"


def inspect(module: Any, manifest: Manifest, mentions: Mentions) -> ProgramFacts:
    on_gpu = manifest.device == "cuda" if manifest.device else _is_built_for_cuda(module)
    if module.type_key == "GraphExecutorFactory":
        obstacle = next((reason for name, reason in _NOT_CAPTURED.items() if mentions(name)), None)
    else:
        obstacle = "Relay's virtual machine computes sizes on the host"
    return ProgramFacts(
        on_gpu,
        on_any_device=False,
        # Relay's executors copy inputs, outputs and sizes on the default stream.
        stays_on_stream=False,
        needs_python=True,
        capture_obstacle=obstacle_in_manifest(manifest, on_gpu) or obstacle,
    )


def _is_built_for_cuda(module: Any) -> bool:
    """A model that is all engines has no kernel to tell by, so ask where its tensors are."""
    if module.type_key == "VMExecutable":
        return f"device type {CUDA}," in module["get_virtual_devices"]()
    if module.type_key == "GraphExecutorFactory":
        attrs = json.loads(module["get_graph_json"]())["attrs"]
        return "device_index" in attrs and CUDA in attrs["device_index"][1]
    return False


def from_numpy(array: np.ndarray, gpu: int | None) -> Any:
    raw = array.view(np.uint16) if array.dtype.name == "bfloat16" else array
    return empty(array.shape, array.dtype.name, gpu).copyfrom(raw)


def from_dlpack(tensor: Any) -> Any:
    if _cuda_stream is None:
        raise InputError("this TVM is built without CUDA, so inputs must be on the host")
    return tvm.nd.from_dlpack(tensor)


def is_tensor(value: Any) -> bool:
    return isinstance(value, tvm.nd.NDArray)


def tensor_class() -> Any:
    return tvm.nd.NDArray


def as_subclass(tensors: list[Any], subclass: type) -> list[Any]:
    for tensor in tensors:
        tensor.__class__ = subclass
    return tensors


def to_numpy(result: Any) -> np.ndarray:
    # This TVM gives bfloat16 as uint16.
    array: np.ndarray = result.numpy()
    is_bfloat16 = array.dtype == np.uint16 and result.dtype == "bfloat16"
    return array.view(dtypes.to_numpy("bfloat16")) if is_bfloat16 else array


def is_compact(tensor: Any) -> bool:
    """TVM's own `from_dlpack` has refused any other."""
    return True


def address(tensor: Any) -> int:
    return _buffer(tensor.handle.contents).pointer


def empty(shape: Sequence[int], dtype: str, gpu: int | None) -> Any:
    return tvm.nd.empty(shape, dtype, _device(gpu))


def view(tensor: Any, shape: Sequence[int]) -> Any:
    """It holds a reference to `tensor`."""
    return tensor._create_view(shape)


def reference_count(tensor: Any) -> ctypes.c_uint32:
    """The live counter. It and a deleter end the header, and the `DLTensor` follows that."""
    header_end = ctypes.addressof(tensor.handle.contents)
    return ctypes.c_uint32.from_address(header_end - ctypes.sizeof(ctypes.c_void_p) - 4)


def copy_to(tensor: Any, gpu: int | None) -> Any:
    return tensor.copyto(_device(gpu))


class Program:
    """The main function of a loaded library, on one device."""

    def __init__(self, module: Any, manifest: Manifest, gpu: int | None) -> None:
        self._module = module
        self._names = [spec.name for spec in manifest.inputs]
        self._gpu = gpu
        # Each of TVM's executors serves one thread.
        self._thread = threading.local()

    def has_its_constants(self) -> bool:
        return bool(vars(self._thread))

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        is_graph = self._module.type_key == "GraphExecutorFactory"
        try:
            return self._run_graph(inputs) if is_graph else self._run_machine(inputs)
        except Exception:
            # A virtual machine keeps the frames of a call that failed.
            vars(self._thread).pop("machine", None)
            if error := call_context.current().error:
                raise error from None
            raise

    def _run_graph(self, inputs: Sequence[Any]) -> list[Any]:
        if not hasattr(self._thread, "graph"):
            self._thread.graph = GraphModule(self._module["default"](_device(self._gpu)))
        graph = self._thread.graph
        for name, tensor in zip(self._names, inputs, strict=True):
            if graph.get_input_index(name) >= 0:
                graph.set_input(name, tensor)
        graph.run()
        # The next run overwrites the executor's own outputs.
        return [copy_to(graph.get_output(i), self._gpu) for i in range(graph.get_num_outputs())]

    def _run_machine(self, inputs: Sequence[Any]) -> list[Any]:
        if not hasattr(self._thread, "machine"):
            self._thread.machine = VirtualMachine(self._module, _device(self._gpu))
        return _flatten(self._thread.machine.invoke("main", *inputs))


class Tracer:
    """A graph executor for one recording. All its memory is its own, and none moves."""

    def __init__(self, module: Any, manifest: Manifest, gpu: int | None) -> None:
        self._graph = GraphModule(module["default"](_device(gpu)))
        self._names = [spec.name for spec in manifest.inputs]
        self._gpu = gpu

    def tensors_like(self, inputs: Sequence[Any]) -> list[Any]:
        """The executor's own, which are the only ones that it can be called with."""
        return [
            self._graph.get_input(name)
            if self._graph.get_input_index(name) >= 0
            else empty(each.shape, str(each.dtype), self._gpu)
            for name, each in zip(self._names, inputs, strict=True)
        ]

    def __call__(self, inputs: Sequence[Any]) -> Traced:
        self._graph.run()
        outputs = [self._graph.get_output(i) for i in range(self._graph.get_num_outputs())]
        return Traced(outputs, {}, [self._graph], 0)


def _device(gpu: int | None) -> Any:
    return tvm.cpu() if gpu is None else tvm.cuda(gpu)


def _flatten(result: Any) -> list[Any]:
    if isinstance(result, tvm.nd.NDArray):
        return [result]
    return [leaf for item in result for leaf in _flatten(item)]
