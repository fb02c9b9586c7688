"""Runs a loaded library's main function, on the device and the stream of the caller."""

import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np

from . import cuda, dtypes, records
from .bridge.dlpack import gpu_index
from .bridge.session import Session
from .buffers import gather_strided
from .errors import ExecutionError, InputError
from .library import Library
from .replaying import GraphedCalls
from .streams import turn_at_pool

# TVM's kernels assume this alignment.
_ALIGNMENT = 64
# For these TVM may read a device tensor on the host, and it does so on the default stream.
_READ_ON_THE_HOST = frozenset(
    {"if", "nonzero", "unique", "tensor_to_shape", "dynamic_strided_slice", "assert_op", "print"}
    | {"call_packed", "call_pure_packed", "call_dps_packed", "to_vdevice"}
)
# A recording would change the tensor twice. Bytecode hides that, if the call has a new result too.
_IN_PLACE = frozenset({"call_tir_inplace", "call_inplace_packed"})


class Runner:
    """All that a model holds on the GPU. It is freed when the last call has let go of this."""

    def __init__(self, tvm: ModuleType, module: Any, library: Library, session: Session) -> None:
        self.session = session
        self._tvm = tvm
        self._module = module
        manifest = self._manifest = library.bundle.manifest
        self._programs: dict[int | None, Any] = {}
        self._gpus: set[int] = set()
        is_for_cuda = tvm.is_built_for_cuda(module)
        self._on_gpu = manifest.device == "cuda" or (manifest.device is None and is_for_cuda)
        fallbacks = records.parse(
            tuple[dict[str, Any], ...], manifest.report.get("fallbacks"), "report"
        )
        left_to_tvm = {str(fallback.get("op")) for fallback in fallbacks}
        # With nothing left to it, TVM's virtual machine serves either device.
        self._on_any_device = manifest.frontend == "relax" and not left_to_tvm
        self._stays_on_stream = tvm.STAYS_ON_STREAM and left_to_tvm.isdisjoint(_READ_ON_THE_HOST)
        in_place = "TVM changes a tensor in place" if left_to_tvm & _IN_PLACE else None
        self._obstacle = in_place or session.obstacle_to_replay() or self._obstacle_in(library)
        self.graphs = None if self._obstacle else GraphedCalls(tvm, module, manifest, session)
        self.free = weakref.finalize(self, _free, tvm, session, self._programs, self._gpus)
        # At exit the driver may be gone before us, and it frees everything anyway.
        self.free.atexit = False

    def _obstacle_in(self, library: Library) -> str | None:
        if not (self._on_gpu or self._on_any_device):
            return "TVM's part runs on the CPU"
        if any(spec.dtype is None or spec.shape is None for spec in self._manifest.inputs):
            return "an input is not a tensor of a known dtype and rank"
        obstacle: str | None = self._tvm.obstacle_to_capture(self._module, library.mentions)
        return obstacle

    def obstacle_to_graphs(self) -> str | None:
        return self.graphs.obstacle if self.graphs else self._obstacle

    def repeat(self, inputs: Mapping[str, Any]) -> list[Any] | None:
        """The results, if a graph was recorded for these very inputs. They are not yet checked."""
        return self.graphs.repeat(inputs) if self.graphs else None

    def run(self, inputs: Sequence[Any], caller_stream: int | None) -> list[Any]:
        """`inputs` are NumPy arrays and TVM's views of device tensors."""
        gpus = {gpu_index(tensor) for tensor in inputs if not isinstance(tensor, np.ndarray)}
        if len(gpus) > 1:
            raise InputError(f"the inputs are on several GPUs: {gpus}")
        caller_gpu = gpus.pop() if gpus else None
        if caller_gpu is None and not self._on_gpu:
            return self._run_with_copies(inputs, None, None)
        gpu = cuda.current_device_index() if caller_gpu is None else caller_gpu
        stream = self._tvm.current_stream(gpu) or caller_stream or 0
        if cuda.device_count() == 1:
            return self._run_in_stream(inputs, gpu, caller_gpu, stream)
        # TVM makes a GPU current and leaves it so.
        with cuda.device(gpu):
            return self._run_in_stream(inputs, gpu, caller_gpu, stream)

    def _run_in_stream(
        self, inputs: Sequence[Any], gpu: int, caller_gpu: int | None, stream: int
    ) -> list[Any]:
        if self.graphs and (replayed := self.graphs.run(inputs, gpu, stream, caller_gpu is None)):
            return replayed
        tvm_gpu = gpu if self._on_gpu or self._on_any_device else None
        if not stream:
            return self._run_in_turn(inputs, tvm_gpu, caller_gpu, 0)
        if tvm_gpu is not None and self._needs_no_copy(inputs, tvm_gpu):
            with self._tvm.use_stream(gpu, stream):
                return self._run_in_turn(inputs, tvm_gpu, caller_gpu, stream)
        # TVM copies on the default stream, so the whole call goes there, between two waits.
        with cuda.device(gpu):
            cuda.synchronize(stream)
        with self._tvm.use_stream(gpu, 0):
            results = self._run_in_turn(inputs, tvm_gpu, caller_gpu, 0)
        cuda.device(gpu).wait()
        return results

    def _run_in_turn(
        self, inputs: Sequence[Any], gpu: int | None, caller_gpu: int | None, stream: int
    ) -> list[Any]:
        if gpu is None:
            return self._run_with_copies(inputs, None, caller_gpu)
        with turn_at_pool(gpu, stream):
            return self._run_with_copies(inputs, gpu, caller_gpu)

    def _run_with_copies(
        self, inputs: Sequence[Any], gpu: int | None, caller_gpu: int | None
    ) -> list[Any]:
        """TVM's part runs on `gpu`. Only tensors that are not in their place are copied."""
        program = self._programs.get(gpu)
        if program is None:
            made = self._tvm.Program(self._module, self._manifest, gpu)
            program = self._programs.setdefault(gpu, made)
            self._gpus.update(() if gpu is None else [gpu])
        with self.session:
            results = program([self._place(tensor, gpu) for tensor in inputs])
        return [self._deliver(result, caller_gpu) for result in results]

    def _needs_no_copy(self, inputs: Sequence[Any], gpu: int) -> bool:
        program = self._programs.get(gpu)
        if not (self._stays_on_stream and program and program.has_its_constants()):
            return False
        return all(
            not isinstance(tensor, np.ndarray)
            and self._tvm.is_compact(tensor)
            and not self._tvm.address(tensor) % _ALIGNMENT
            for tensor in inputs
        )

    def _place(self, tensor: Any, gpu: int | None) -> Any:
        if isinstance(tensor, np.ndarray):
            return self._tvm.from_numpy(tensor, gpu)
        if not self._tvm.is_compact(tensor):
            return self._tvm.from_numpy(self._download(tensor), gpu)
        if gpu is None or self._tvm.address(tensor) % _ALIGNMENT:
            return self._tvm.copy_to(tensor, gpu)
        return tensor

    def _download(self, tensor: Any) -> np.ndarray:
        """The runtime has no kernels, so it reorders a strided device tensor on the host."""
        dtype, shape, strides = self._tvm.layout(tensor)

        def read(target: int, offset: int, size: int) -> None:
            with cuda.finishing(gpu_index(tensor) or 0, 0):
                cuda.copy(target, self._tvm.address(tensor) + offset, size, 0)

        return gather_strided(read, dtypes.to_numpy(dtype), shape, strides)

    def _deliver(self, result: Any, gpu: int | None) -> Any:
        if gpu is None:
            return self._tvm.to_numpy(result)
        if not hasattr(result, "__dlpack_device__"):
            return self._tvm.from_numpy(np.asarray(result), gpu)
        return result if gpu_index(result) == gpu else self._tvm.copy_to(result, gpu)


def _free(tvm: ModuleType, session: Session, programs: dict[Any, Any], gpus: set[int]) -> None:
    for gpu in list(gpus):
        # After a fault on the GPU no queued work is left to wait for.
        with suppress(ExecutionError):
            cuda.device(gpu).wait()
    session.close()
    programs.clear()
    tvm.empty_pool()
