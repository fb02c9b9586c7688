"""Records a whole call of a model as one graph."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from ..cuda import driver
from ..ir import dtypes
from ..call_context import CallContext, entered
from ..system.interrupts import interruptible
from ..cuda.stream_state import Lane
from ..format.bundle import Manifest
from ..cuda.graphs.capture import Graph

if TYPE_CHECKING:
    from .session import Session


class Traced(NamedTuple):
    """What a bridge knows of one run of a program."""

    outputs: list[Any]
    # For an output of which only the first rows count, the int64 tensor that says how many.
    row_counts: dict[int, Any]
    # The owners of the memory that the run used, and its size.
    memory: list[Any]
    size: int


class Recording:
    """The graph of `call(recording, stream)`, with the execution contexts that it needs.

    TensorRT must run a context once before it is captured, and never again after. So there is a
    rehearsal, in which each engine adds a context to `contexts`. `result` is that of the capture:
    its tensors hold values only after a launch.
    """

    def __init__(self, lane: Lane, call: Callable[["Recording", int], Traced]) -> None:
        self.lane = lane
        self.contexts: list[Any] = []
        # None during the rehearsal.
        self.script: Iterator[Any] | None = None
        self.in_order = False
        self.result = call(self, lane.stream)
        driver.synchronize(lane.stream)
        del self.result
        self.script = iter(self.contexts)
        self.graph = Graph(lane.gpu, lambda stream: self._capture(call, stream), self.in_order)

    def _capture(self, call: Callable[["Recording", int], Traced], stream: int) -> None:
        self.result = call(self, stream)


class Recorder:
    """Records one model's calls. A lane's lock must be held, and its device current."""

    def __init__(
        self, tvm: ModuleType, module: Any, manifest: Manifest, session: "Session"
    ) -> None:
        self._tvm = tvm
        self._module = module
        self._manifest = manifest
        self._session = session
        self._tracers: dict[int, Any] = {}
        self._lock = threading.Lock()

    def in_place(self, lane: Lane, inputs: Sequence[Any]) -> Recording:
        """The graph reads `inputs` where they are."""
        return self._record(lane, lambda _: inputs)[1]

    def staged(self, lane: Lane, inputs: Sequence[Any]) -> tuple[Sequence[Any], Recording]:
        """Device tensors like `inputs`, and the graph that reads them."""

        def zeros(tracer: Any) -> Sequence[Any]:
            # The rehearsal may use them as indices.
            own: Sequence[Any] = tracer.tensors_like(inputs)
            for tensor in own:
                driver.zero(self._tvm.address(tensor), size_in_bytes(tensor), lane.stream)
            return own

        return self._record(lane, zeros)

    def _record(
        self, lane: Lane, inputs_for: Callable[[Any], Sequence[Any]]
    ) -> tuple[Sequence[Any], Recording]:
        gpu = lane.gpu.index

        def call(recording: Recording, stream: int) -> Traced:
            context = CallContext(self._session, recording=recording, row_counts={})
            with entered(context), self._tvm.use_stream(gpu, stream):
                traced: Traced = tracer(inputs)
            return traced

        with self._lock, interruptible():
            # One that fails is not used again.
            tracer = self._tracers.pop(gpu, None) or self._new_tracer(gpu)
            inputs = inputs_for(tracer)
            recording = Recording(lane, call)
            if tracer.READS_IN_PLACE:
                self._tracers[gpu] = tracer
        return inputs, recording

    def _new_tracer(self, gpu: int) -> Any:
        with self._tvm.use_stream(gpu, 0):
            tracer = self._tvm.Tracer(self._module, self._manifest, gpu)
        # It has copied its constants on the default stream.
        driver.synchronize(0)
        return tracer


def size_in_bytes(tensor: Any) -> int:
    return math.prod(tensor.shape) * dtypes.to_numpy(str(tensor.dtype)).itemsize
