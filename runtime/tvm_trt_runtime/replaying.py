"""Runs whole calls of a model from graphs, and records those that recur."""

import functools
import itertools
import logging
from collections.abc import Hashable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from . import cuda
from .bridge.dlpack import gpu_index
from .bridge.session import Session
from .buffers import ENGINE_ALIGNMENT
from .errors import last_line
from .graphs.recording import Recording
from .graphs.replays import Direct, Staged, Traced
from .graphs.shelf import Shelf, sightings_before_recording
from .lanes import Lane
from .streams import torch_stream, turn_at_pool
from .subgraph import Manifest

_log = logging.getLogger("tvm_trt")

# A loop holds the outputs of its last call during the next, so it needs two sets of them.
_COPIES = (0, 1)
# Another thread can spoil a capture, by waiting for the device.
_MAX_FAILURES = 3
# Of the GPU's memory, what the graphs on one stream may hold before no more are recorded.
_MEMORY_SHARE = 8


class GraphedCalls:
    """Its calls return None where no graph serves them, and the caller then runs them plainly."""

    def __init__(self, tvm: ModuleType, module: Any, manifest: Manifest, session: Session) -> None:
        self._tvm = tvm
        self._module = module
        self._manifest = manifest
        self._session = session
        self._inputs = [(spec.name, spec.dtype) for spec in manifest.inputs]
        sizes = [size for spec in manifest.inputs for size in spec.shape or ()]
        self.sightings = sightings_before_recording(any(isinstance(s, str) for s in sizes))
        self._tracers: dict[int, Any] = {}
        self._failures: list[str] = []

    @property
    def obstacle(self) -> str | None:
        if len(self._failures) >= _MAX_FAILURES:
            return f"recording failed: {self._failures[-1]}"
        return "the model is being calibrated" if self._session.is_calibrating() else None

    def count(self) -> int:
        return sum(len(lane.kept.get(self, ())) for lane in self._session.lanes.all())

    def repeat(self, inputs: Mapping[str, Any]) -> list[Any] | None:
        """The short way, for inputs that nobody has checked: just such ones were recorded."""
        key: list[Hashable] = []
        stream = None
        try:
            for name, dtype in self._inputs:
                tensor = inputs[name]
                if _name_of(tensor.dtype) != dtype or not tensor.is_contiguous():
                    return None
                key += tensor.data_ptr(), tensor.shape
                gpu, own_stream = _place_of(tensor)
                stream = stream or own_stream
                key.append(gpu)
        except (AttributeError, LookupError, TypeError, RuntimeError):
            return None
        if len(inputs) != len(self._inputs) or not key or gpu is None:
            return None
        lane = self._session.lanes.on(gpu, self._tvm.current_stream(gpu) or stream or 0)
        with lane.lock, lane.gpu:
            shelf = lane.kept.get(self)
            if shelf is not None and not cuda.is_being_captured(lane.stream):
                for copy in _COPIES:
                    direct: Direct | None = shelf.get((copy, *key))
                    if direct and direct.is_free():
                        return direct.run()
        return None

    def run(self, inputs: Sequence[Any], gpu: int, stream: int, to_host: bool) -> list[Any] | None:
        """`inputs` are NumPy arrays and TVM's views of device tensors."""
        on_device = [each for each in inputs if not isinstance(each, np.ndarray)]
        if self.obstacle or not all(map(self._tvm.is_compact, on_device)):
            return None
        lane = self._session.lanes.on(gpu, stream)
        with lane.gpu:
            if cuda.is_being_captured(stream):
                return None
            with lane.lock:
                shelf = self._shelf(lane)
                key, kind = self._choose(inputs, gpu, shelf, len(on_device) == len(inputs) > 0)
                if key is None:
                    return None
                if replay := shelf.get(key):
                    return _run(replay, inputs, to_host)
            # Recording takes from TVM's pool. The turn comes before the lock, as in a plain call.
            with turn_at_pool(gpu, stream), lane.lock:
                # Meanwhile another thread may have taken the room, or recorded this very call.
                if shelf.get(key) or not shelf.make_room():
                    return None
                replay = self._shelve(shelf, key, inputs, lane, kind)
                return _run(replay, inputs, to_host) if replay else None

    def _shelf(self, lane: Lane) -> Shelf[Any]:
        if self not in lane.kept:
            lane.kept[self] = Shelf(lane.gpu.memory_size // _MEMORY_SHARE, lane.gpu.wait)
        shelf: Shelf[Any] = lane.kept[self]
        return shelf

    def _choose(
        self, inputs: Sequence[Any], gpu: int, shelf: Shelf[Any], is_on_device: bool
    ) -> tuple[Hashable, type]:
        """The key of a graph that is ready for the call or due to be recorded, or else None."""
        if is_on_device and self._tvm.Tracer.READS_IN_PLACE:
            places = [(self._tvm.address(each), tuple(each.shape), gpu) for each in inputs]
            keys = [(copy, *itertools.chain(*places)) for copy in _COPIES]
            found = {key: shelf.get(key) for key in keys}
            for key, direct in found.items():
                if direct and direct.is_free():
                    return key, Direct
            is_aligned = not any(address % ENGINE_ALIGNMENT for address, *_ in places)
            missing = [key for key, direct in found.items() if not direct]
            if is_aligned and missing and shelf.is_due(missing[0], self.sightings):
                return missing[0], Direct
        shapes = tuple(tuple(each.shape) for each in inputs)
        # One call later than a direct graph, which may make this one needless.
        is_there = shelf.get(shapes) or shelf.is_due(shapes, self.sightings + is_on_device)
        return shapes if is_there else None, Staged

    def _shelve(
        self, shelf: Shelf[Any], key: Any, inputs: Sequence[Any], lane: Lane, kind: type
    ) -> Any:
        try:
            tracer = self._tracer(lane.gpu)
            record = functools.partial(self._record, tracer, lane)
            if kind is Direct:
                replay: Direct | Staged = Direct(self._tvm, record, inputs)
            else:
                replay = Staged(self._tvm, record, lane, inputs, tracer.tensors_like(inputs))
        except Exception as error:  # If the call itself is at fault, the plain run will say so.
            self._tracers.pop(lane.gpu.index, None)
            self._failures.append(last_line(error))
            _log.info("A CUDA graph could not be recorded: %s", error)
            return None
        self._failures.clear()
        shelf.put(key, replay, replay.size)
        return replay

    def _tracer(self, gpu: cuda.Device) -> Any:
        """Calls that share a turn on this GPU also share a lane, and so come one by one."""
        tracer = self._tracers.get(gpu.index)
        if tracer is None or not tracer.READS_IN_PLACE:
            with self._tvm.use_stream(gpu.index, 0):
                tracer = self._tvm.Tracer(self._module, self._manifest, gpu.index)
            # It has copied its constants on the default stream.
            gpu.wait()
            self._tracers[gpu.index] = tracer
        return tracer

    def _record(self, tracer: Any, lane: Lane, inputs: Sequence[Any]) -> Recording[Traced]:
        def call(stream: int) -> Traced:
            with self._session, self._tvm.use_stream(lane.gpu.index, stream):
                traced: Traced = tracer(inputs)
            return traced

        return Recording(lane, call)


def _run(replay: Direct | Staged, inputs: Sequence[Any], to_host: bool) -> list[Any]:
    if isinstance(replay, Direct):
        return replay.run()
    return replay.run_on_host(inputs) if to_host else replay.run_on_device(inputs)


def _place_of(tensor: Any) -> tuple[int | None, int | None]:
    """The GPU of one of PyTorch's or TVM's tensors, and PyTorch's stream on it."""
    if hasattr(tensor, "is_cuda"):
        if not tensor.is_cuda or tensor.requires_grad:
            return None, None
        gpu = tensor.get_device()
        return gpu, torch_stream(tensor, gpu)
    return gpu_index(tensor), None


@functools.cache
def _name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")
