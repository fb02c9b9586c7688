"""Runs a partition whose dynamic axes are padded: a copy in, its bucket's graph, a copy out."""

import itertools
import logging
import math
from collections.abc import Callable, Sequence

from .. import call_context
from ..buckets import Bucketing, Extents, Placement
from ..buffers import ENGINE_ALIGNMENT, Buffer
from ..cuda import driver
from ..cuda.box_copy import BoxCopy, Layout, layout
from ..cuda.graphs import nesting
from ..cuda.graphs.capture import relaxed_capture_mode
from ..cuda.stream_state import SharedState, StreamStates
from ..errors import BuildError, ExecutionError
from ..ir import Subgraph, dtypes
from ..system import progress
from .context import Context
from .executor import TensorRtExecutor
from .shape_specialization import PreparedSizes

_log = logging.getLogger("tvm_trt")


def _laid_out(
    shapes: Sequence[tuple[int, ...]],
    itemsizes: Sequence[int],
    allocate: Callable[[int], driver.Memory],
    gpu: int,
) -> tuple[driver.Memory, list[Buffer]]:
    """Buffers that lie one after another in one piece of memory."""
    sizes = (math.prod(shape) * size for shape, size in zip(shapes, itemsizes, strict=True))
    rooms = ((size // ENGINE_ALIGNMENT + 1) * ENGINE_ALIGNMENT for size in sizes)
    *starts, end = itertools.accumulate(rooms, initial=0)
    memory = allocate(end)
    pairs = zip(starts, shapes, strict=True)
    return memory, [Buffer(memory.pointer + start, shape, gpu) for start, shape in pairs]


def _ops(bucketing: Bucketing) -> list[object]:
    return [node.op for node in bucketing.subgraph.nodes]


class _Bucket:
    """The padded tensors of one set of sizes, and the context that is bound to them."""

    def __init__(
        self,
        padded: Extents,
        itemsizes: Sequence[int],
        inputs: int,
        allocate: Callable[[int], driver.Memory],
        gpu: int,
    ) -> None:
        shapes = [*padded.shapes, (2 * len(padded.sizes),)]
        self.memory, (*buffers, sizes) = _laid_out(shapes, [*itemsizes, 8], allocate, gpu)
        self.inputs, self.outputs = [*buffers[:inputs], sizes], buffers[inputs:]
        self.sources = [each.pointer for each in self.outputs]
        self.targets = [each.pointer for each in buffers[:inputs]]
        self.sizes = sizes.pointer
        self.context: Context | None = None


class BucketedExecutor:
    """`make_bucketing` pads the subgraph again when it has other weights, and `make_exact` gives
    an executor that pads nothing."""

    def __init__(
        self,
        subgraph: Subgraph,
        bucketing: Bucketing,
        engines: TensorRtExecutor,
        states: StreamStates,
        make_bucketing: Callable[[Subgraph], Bucketing | None],
        make_exact: Callable[[Subgraph, str], TensorRtExecutor],
    ) -> None:
        self.bucketing = bucketing
        self.is_padding = True
        self._subgraph = subgraph
        self._engines = engines
        self._states = states
        self._make_bucketing, self._make_exact = make_bucketing, make_exact
        self._count = len(subgraph.inputs)
        tensors = (*subgraph.inputs, *subgraph.outputs)
        self._itemsizes = [dtypes.to_numpy(each.dtype).itemsize for each in tensors]
        self._prepared = PreparedSizes()
        self._foreseen: tuple[Placement | None, list[Layout]] = None, []

    def run(self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], stream: int) -> None:
        if not self.is_padding:
            return self._engines.run(inputs, outputs, stream)
        placement = self.bucketing.placement([each.shape for each in inputs], outputs)
        pointers = [each.pointer for each in (*inputs, *outputs)]
        index = outputs[0].gpu
        with driver.device(driver.current_device_index() if index is None else index) as gpu:
            if not self.has_engine(placement, gpu):
                self._engines.run(inputs, outputs, stream)
            elif capture := call_context.current().capture:
                self._record(capture, placement, pointers, index, stream)
            elif index is None:
                self.run_on_host(placement, pointers, gpu)
            elif driver.is_being_captured(stream):
                self._add_to_capture(placement, pointers, gpu, stream)
            else:
                self.run_on_device(placement, pointers, self._states.shared(gpu), stream)

    def has_engine(self, placement: Placement, gpu: driver.Device) -> bool:
        """If TensorRT refuses the padded network, the partition runs exactly from then on."""
        try:
            if self.is_padding and not self._engines.has_engines(gpu):
                self._engines.load([*placement.padded.shapes[: self._count], self._vector()], gpu)
        except BuildError as error:
            exact = self._make_exact(self._subgraph, str(error))
            exact.load(self.bucketing.original_shapes(placement.true.sizes), gpu)
            _log.warning("A partition runs without buckets, as with them %s", error)
            self._engines, self.is_padding = exact, False
        return self.is_padding

    def run_on_device(
        self,
        placement: Placement,
        pointers: Sequence[int],
        state: SharedState,
        stream: int,
        later: Callable[[], Sequence[int]] = tuple,
    ) -> None:
        """`pointers` are those of the inputs and then the outputs. The device must be current.

        `later` gives those of the outputs instead, once the GPU is busy.
        """
        if not any(all(shape) for shape in placement.true.shapes[self._count :]):
            return
        with state.lock:
            bucket = self._bucket(placement, state)
            state.take_turn(stream)
            try:
                self._pad(state.boxes, bucket, placement, pointers, stream)
                if bucket.context:
                    bucket.context.run_again(bucket.inputs, bucket.outputs, state, stream)
                else:
                    self._engines.run(bucket.inputs, bucket.outputs, stream)
                self._crop(state.boxes, bucket, placement, [*pointers, *later()], stream)
            finally:
                state.end_turn(stream)
            # The GPU is busy now, and would wait for this at the next call.
            if following := self.bucketing.following(placement):
                self._foreseen = following, self._layouts(following)

    def run_on_host(
        self, placement: Placement, pointers: Sequence[int], gpu: driver.Device
    ) -> None:
        state, shapes = self._states.shared(gpu), placement.true.shapes
        sizes = [math.prod(s) * size for s, size in zip(shapes, self._itemsizes, strict=True)]
        with state.lock, state.host as host:
            _, buffers = _laid_out(shapes, self._itemsizes, state.landing, gpu.index)
            copies = list(zip([each.pointer for each in buffers], pointers, sizes, strict=True))
            for there, here, size in copies[: self._count]:
                host.upload(there, here, size)
            self.run_on_device(placement, [there for there, *_ in copies], state, state.stream)
            for there, here, size in copies[self._count :]:
                host.download(here, there, size)

    def prepare(self, gpu: driver.Device) -> None:
        """The largest comes first, so that all share its memory."""
        placements, state = self.bucketing.every_bucket(), self._states.shared(gpu)
        if not (placements and self.has_engine(placements[0], gpu)):
            return
        with state.lock:
            for number, placement in enumerate(placements, 1):
                with progress.step(f"Preparing bucket {number} of {len(placements)}", at_once=True):
                    self._bucket(placement, state)
            driver.synchronize(state.stream)

    def refit(self, subgraph: Subgraph) -> None:
        bucketing = self._make_bucketing(subgraph) if self.is_padding else None
        self._subgraph = subgraph
        if not self.is_padding:
            self._engines.refit(subgraph)
        elif bucketing and _ops(bucketing) == _ops(self.bucketing):
            self._engines.refit(bucketing.subgraph)
        else:
            # A weight that was zero let the pass leave out a mask.
            self._engines = self._make_exact(subgraph, "its padding depends on the old weights")
            self.is_padding = False

    def _vector(self) -> tuple[int]:
        return (2 * len(self.bucketing.labels),)

    def _bucket(self, placement: Placement, state: SharedState) -> _Bucket:
        buckets, padded = state.kept.setdefault(self, {}), placement.padded
        if bucket := buckets.get(padded.sizes):
            return bucket  # type: ignore[no-any-return]
        bucket = _Bucket(padded, self._itemsizes, self._count, state.staging, state.gpu.index)
        if placement.exact and not self._prepared.admits(placement.exact):
            return bucket
        state.take_turn(state.stream)
        try:
            # Zeros serve as indices too.
            driver.zero(bucket.memory.pointer, bucket.sizes - bucket.memory.pointer, state.stream)
            state.boxes.pad((), (), (), (bucket.sizes, padded.sizes * 2), state.stream)
            bucket.context = self._engines.bucket_context(bucket.inputs, bucket.outputs, state)
        finally:
            state.end_turn(state.stream)
        buckets[padded.sizes] = bucket
        return bucket

    def _layouts(self, placement: Placement) -> list[Layout]:
        foreseen, layouts = self._foreseen
        if placement is foreseen:
            return layouts
        return list(map(layout, placement.true.shapes, placement.padded.shapes, self._itemsizes))

    def _pad(
        self, boxes: BoxCopy, bucket: _Bucket, at: Placement, pointers: Sequence[int], stream: int
    ) -> None:
        part, sizes = slice(self._count), at.true.sizes + at.padded.sizes
        layouts = self._layouts(at)[part]
        boxes.pad(pointers[part], bucket.targets, layouts, (bucket.sizes, sizes), stream)

    def _crop(
        self, boxes: BoxCopy, bucket: _Bucket, at: Placement, pointers: Sequence[int], stream: int
    ) -> None:
        part = slice(self._count, None)
        boxes.crop(bucket.sources, pointers[part], self._layouts(at)[part], stream)

    def _record(
        self,
        capture: call_context.Capture,
        placement: Placement,
        pointers: Sequence[int],
        index: int | None,
        stream: int,
    ) -> None:
        """A graph of a whole call replays on its own stream, so it gets its own padded tensors."""
        if index is None:
            raise ExecutionError("a partition works on host memory")
        gpu = capture.state.gpu
        if capture.script:
            bucket = next(capture.script)
        else:
            extents = placement.padded, self._itemsizes, self._count
            bucket = _Bucket(*extents, lambda size: driver.Memory(gpu, size), index)
            capture.contexts.append(bucket)
        self._pad(BoxCopy(gpu), bucket, placement, pointers, stream)
        self._engines.run(bucket.inputs, bucket.outputs, stream)
        self._crop(BoxCopy(gpu), bucket, placement, pointers, stream)

    def _add_to_capture(
        self, placement: Placement, pointers: Sequence[int], gpu: driver.Device, stream: int
    ) -> None:
        """The caller may replay its graph at any time, so it shares no memory with other calls."""
        with relaxed_capture_mode(), self._states.shared(gpu).lock:
            nesting.release_ended()
            state = SharedState(gpu, uses_graphs=True)
            bucket = self._bucket(placement._replace(exact=()), state)
            driver.synchronize(state.stream)
        if not (bucket.context and bucket.context.graph):
            raise ExecutionError("an engine cannot be captured in a CUDA graph")
        self._pad(state.boxes, bucket, placement, pointers, stream)
        nesting.add_to_capture(bucket.context.graph, stream, bucket)
        self._crop(state.boxes, bucket, placement, pointers, stream)
