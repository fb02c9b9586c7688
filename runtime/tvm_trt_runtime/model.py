"""A loaded library, called with tensors by name."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import bridge, cuda
from .bridge.dlpack import gpu_index
from .bridge.session import Session
from .buffers import match_shape
from .errors import ExecutionError, FormatError, InputError, TvmTrtError, UnavailableError
from .library import Library
from .subgraph import TensorSpec

# TVM's kernels assume this alignment.
_ALIGNMENT = 64


def load(path: str | os.PathLike[str], executor: str | None = None) -> "Model":
    """Load an exported library.

    `executor` is "tensorrt", or "reference" to run the partitions on the CPU. The default is
    the variable TVM_TRT_EXECUTOR, or else "tensorrt".
    """
    with Library(path) as library:
        return Model(library, executor)


class Model:
    """Made by `load`. `inputs` and `outputs` give each tensor's name, dtype and shape."""

    def __init__(self, library: Library, executor: str | None) -> None:
        manifest = self._manifest = library.bundle.manifest
        self.inputs: tuple[TensorSpec, ...] = manifest.inputs
        self.outputs: tuple[TensorSpec, ...] = manifest.outputs
        self._tvm = bridge.connect()
        if manifest.frontend != bridge.installed_frontend():
            raise UnavailableError(
                f"{library.path} was built by a TVM with {manifest.frontend.title()}, and the "
                "installed TVM is of the other generation"
            )
        self._session = Session(library.bundle, executor)
        self._programs: dict[int | None, Any] = {}
        if manifest.device == "cuda":
            _require_gpu(library)
        try:
            self._module = library.load_code(self._tvm.load_module)
        except Exception as error:  # TVM's errors share no base class.
            raise FormatError(f"TVM cannot load {library.path}: {_last_line(error)}") from error
        has_kernels = self._tvm.has_cuda_kernels(self._module)
        self._on_gpu = manifest.device == "cuda" or (manifest.device is None and has_kernels)
        # With nothing left to it, TVM's virtual machine serves either device.
        self._on_any_device = manifest.frontend == "relax" and not manifest.report["fallbacks"]

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Run the model. NumPy arrays give NumPy arrays; DLPack tensors on a GPU give the same."""
        given = self._check(inputs)
        gpus = {gpu_index(tensor) for tensor in given if not isinstance(tensor, np.ndarray)}
        if len(gpus) > 1:
            raise InputError(f"the inputs are on several GPUs: {gpus}")
        caller_gpu = gpus.pop() if gpus else None
        gpu = caller_gpu if self._on_gpu or self._on_any_device else None
        if self._on_gpu and gpu is None:
            gpu = cuda.current_device_index()
        try:
            if gpu not in self._programs:
                self._programs[gpu] = self._tvm.Program(self._module, self._manifest, gpu)
            with self._session:
                results = self._programs[gpu]([self._place(tensor, gpu) for tensor in given])
            delivered = [self._deliver(result, caller_gpu) for result in results]
        except TvmTrtError:
            raise
        except Exception as error:
            raise ExecutionError(f"TVM failed to run the model: {_last_line(error)}") from error
        return {spec.name: result for spec, result in zip(self.outputs, delivered, strict=True)}

    def _check(self, inputs: Mapping[str, Any]) -> list[Any]:
        """The inputs in the model's order: NumPy arrays, and TVM's views of device tensors."""
        names = [spec.name for spec in self.inputs]
        listed = f"the model's inputs are: {', '.join(map(repr, names))}"
        if not isinstance(inputs, Mapping):
            raise InputError(f"run takes a dict of tensors by name; {listed}")
        if missing := [name for name in names if name not in inputs]:
            raise InputError(f"input {missing[0]!r} is missing; {listed}")
        if unknown := [name for name in inputs if name not in names]:
            raise InputError(f"there is no input {unknown[0]!r}; {listed}")
        tensors = [self._accept(name, inputs[name]) for name in names]
        sizes: dict[str, int] = {}
        for spec, tensor in zip(self.inputs, tensors, strict=True):
            if spec.dtype not in (None, str(tensor.dtype)):
                raise InputError(f"input {spec.name!r} is {tensor.dtype}, expected {spec.dtype}")
            if spec.shape is not None:
                match_shape(spec.name, spec.shape, tensor.shape, self._manifest.bounds, sizes)
        return tensors

    def _accept(self, name: str, tensor: Any) -> Any:
        try:
            if isinstance(tensor, np.ndarray) or not hasattr(tensor, "__dlpack_device__"):
                return np.asarray(tensor, order="C")
            if gpu_index(tensor) is None:
                return np.asarray(np.from_dlpack(tensor), order="C")
            view = self._tvm.from_dlpack(tensor)
        except (ValueError, TypeError, BufferError, RuntimeError) as error:
            raise InputError(f"input {name!r} cannot be read as a tensor: {error}") from None
        if not self._tvm.is_compact(view):
            raise InputError(f"input {name!r} is a strided device tensor: make it contiguous")
        return view

    def _place(self, tensor: Any, gpu: int | None) -> Any:
        if isinstance(tensor, np.ndarray):
            return self._tvm.from_numpy(tensor, gpu)
        if gpu is None or self._tvm.address(tensor) % _ALIGNMENT:
            return self._tvm.copy_to(tensor, gpu)
        return tensor

    def _deliver(self, result: Any, gpu: int | None) -> Any:
        if gpu is None:
            return self._tvm.to_numpy(result)
        if not hasattr(result, "__dlpack_device__"):
            return self._tvm.from_numpy(np.asarray(result), gpu)
        return result if gpu_index(result) == gpu else self._tvm.copy_to(result, gpu)


def _require_gpu(library: Library) -> None:
    try:
        cuda.driver()
    except UnavailableError:
        raise UnavailableError(
            f"{library.path} was compiled for the target cuda, and this machine has no usable GPU. "
            "To check the model here, compile it for llvm."
        ) from None


def _last_line(error: Exception) -> str:
    lines = str(error).strip().splitlines()
    return lines[-1].strip() if lines else type(error).__name__
