"""Checks the inputs of a call, and finds the GPU and the stream that it is to run on."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..buffers import match_shape
from ..cuda.dlpack import LEGACY_STREAM, gpu_index, host_array, is_torch_tensor, resolved
from ..cuda.streams import torch_stream
from ..errors import InputError
from ..format.bundle import Manifest, TensorSpec
from .protocols import Bridge


class Inputs(NamedTuple):
    # In the model's order: NumPy arrays, and TVM's views of device tensors.
    tensors: list[Any]
    # None if all are on the host.
    gpu: int | None
    stream: int
    # Whether an owner on another stream could reuse their memory while the call is still queued.
    are_foreign: bool


def checked_inputs(tvm: Bridge, manifest: Manifest, given: Mapping[str, Any]) -> Inputs:
    _check_names([spec.name for spec in manifest.inputs], given)
    on_device = {name: tensor for name, tensor in given.items() if _is_on_device(tensor)}
    gpus = {gpu_index(tensor) or 0 for tensor in on_device.values()}
    if len(gpus) > 1:
        raise InputError(f"the inputs are on several GPUs: {gpus}")
    gpu, stream, own_streams = None, 0, {}
    if gpus:
        gpu = gpus.pop()
        own_streams = {name: torch_stream(tensor, gpu) for name, tensor in on_device.items()}
        stream = tvm.current_stream(gpu) or next(filter(None, own_streams.values()), 0)
    tensors = []
    sizes: dict[str, int] = {}
    for spec in manifest.inputs:
        try:
            if spec.name in on_device:
                tensor = _device_view(tvm, given[spec.name], own_streams[spec.name], stream)
            else:
                tensor = np.asarray(host_array(given[spec.name]), order="C")
        except (ValueError, TypeError, BufferError, RuntimeError) as error:
            raise InputError(f"input {spec.name!r} cannot be read as a tensor: {error}") from None
        if spec.dtype not in (None, str(tensor.dtype)):
            raise InputError(f"input {spec.name!r} is {tensor.dtype}, expected {spec.dtype}")
        if spec.shape is not None:
            match_shape(spec.name, spec.shape, tensor.shape, manifest.bounds, sizes)
        tensors.append(tensor)
    are_foreign = any(
        not tvm.is_tensor(tensor) and own_streams[name] is None
        for name, tensor in on_device.items()
    )
    return Inputs(tensors, gpu, stream, are_foreign)


class DeviceInputs:
    """The short way to read inputs that are all PyTorch's or TVM's, compact and on a GPU."""

    def __init__(self, tvm: Bridge, specs: Sequence[TensorSpec]) -> None:
        self._tvm = tvm
        self._specs = [(spec.name, spec.dtype) for spec in specs]
        self._count = len({spec.name for spec in specs})

    def read(self, inputs: Mapping[str, Any]) -> tuple[list[int], list[Any], int, int] | None:
        """The addresses, the shapes, the GPU, and the stream, which then waits for the inputs."""
        pointers, shapes, gpus, earlier_calls = [], [], set(), set()
        torch_tensor = None
        try:
            for name, dtype in self._specs:
                tensor = inputs[name]
                if _name_of(tensor.dtype) != dtype or not tensor.is_contiguous():
                    return None
                pointers.append(tensor.data_ptr())
                shapes.append(tensor.shape)
                if (is_cuda := getattr(tensor, "is_cuda", None)) is None:
                    gpus.add(gpu_index(tensor))
                    earlier_calls.add(getattr(tensor, "completion", None))
                elif is_cuda and not tensor.is_neg():
                    gpus.add(tensor.get_device())
                    torch_tensor = tensor
                else:
                    return None
        except (AttributeError, LookupError, TypeError, RuntimeError):
            return None
        if len(inputs) != self._count or len(gpus) != 1 or (gpu := gpus.pop()) is None:
            return None
        own = None if torch_tensor is None else torch_stream(torch_tensor, gpu)
        stream = self._tvm.current_stream(gpu) or own or 0
        if own not in (None, stream):
            return None
        for completion in filter(None, earlier_calls):
            completion.precede(stream)
        return pointers, shapes, gpu, stream


@functools.cache
def _name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def _check_names(names: list[str], given: Mapping[str, Any]) -> None:
    if not isinstance(given, Mapping):
        problem = "run takes a dict of tensors by name"
    elif missing := [name for name in names if name not in given]:
        problem = f"input {missing[0]!r} is missing"
    elif len(given) > len(names):
        problem = f"there is no input {next(name for name in given if name not in names)!r}"
    else:
        return
    raise InputError(f"{problem}; the model's inputs are: {', '.join(map(repr, names))}")


def _is_on_device(tensor: Any) -> bool:
    is_array = isinstance(tensor, np.ndarray) or not hasattr(tensor, "__dlpack_device__")
    return not is_array and gpu_index(tensor) is not None


def _device_view(tvm: Bridge, tensor: Any, own_stream: int | None, stream: int) -> Any:
    if is_torch_tensor(tensor):
        tensor = resolved(tensor).contiguous()
    if own_stream == stream:
        return tvm.from_dlpack(tensor)
    # The owner makes `stream` wait for the values.
    return tvm.from_dlpack(tensor.__dlpack__(stream=stream or LEGACY_STREAM))
