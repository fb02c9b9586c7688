"""Checks the inputs of a call, and finds the GPU and the stream that it is to run on."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..buffers import match_shape
from ..cuda.dlpack import LEGACY_STREAM, gpu_index, host_array, is_torch_tensor, resolved
from ..cuda.streams import torch_stream
from ..errors import InputError
from ..format.bundle import Manifest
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
