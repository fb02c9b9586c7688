"""What the engines of one model share on one CUDA stream."""

import ctypes
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..errors import ExecutionError
from . import driver
from .box_copy import BoxCopy

_MAX_STREAMS = 64
_PINNED_SIZE = 8 << 20


class StreamState:
    """Hold `lock` while queueing on `stream`. Work then runs in turn, and can share memory.

    The device must be current for construction and for `scratch`.
    """

    def __init__(self, gpu: driver.Device, stream: int | None, uses_graphs: bool) -> None:
        self.gpu = gpu
        self.uses_graphs = uses_graphs
        self.lock = threading.RLock()
        self._own = driver.Stream(gpu, follows_default=False) if stream is None else None
        self.stream = self._own.handle if self._own else stream or 0
        self.engine_stream = self.stream or gpu.default_stream()
        self.host = HostCopies(gpu, self.stream)
        # Contexts and graphs, each under the engine or the model that they are for.
        self.kept: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._memory: dict[str, driver.Memory] = {}

    def scratch(self, size: int) -> driver.Memory:
        return self._at_least("scratch", size)

    def _at_least(self, purpose: str, size: int) -> driver.Memory:
        """Whoever holds a smaller piece keeps it."""
        if purpose not in self._memory or self._memory[purpose].size < size:
            self._memory[purpose] = driver.Memory(self.gpu, size)
        return self._memory[purpose]

    def copy(self, target: int, source: int, size: int) -> None:
        driver.copy(target, source, size, self.stream)


class SharedState(StreamState):
    """The buckets of one model on one GPU. All streams use them, in turn, so that a warm-up serves
    every caller and the memory does not grow with their number."""

    def __init__(self, gpu: driver.Device, uses_graphs: bool) -> None:
        super().__init__(gpu, None, uses_graphs)
        self.boxes = BoxCopy(gpu)
        self._end_of_turn = driver.Event(gpu)
        self._latest: tuple[int, int] | None = None

    def staging(self, size: int) -> driver.Memory:
        """For padded tensors."""
        return self._at_least("staging", size)

    def landing(self, size: int) -> driver.Memory:
        """For copies of host arrays."""
        return self._at_least("landing", 1 << size.bit_length())

    def take_turn(self, stream: int) -> None:
        if self._latest not in (None, driver.stream_identity(stream)):
            self._end_of_turn.precede(stream)

    def end_turn(self, stream: int) -> None:
        self._end_of_turn.record(stream)
        self._latest = driver.stream_identity(stream)


class SideState(StreamState):
    """A stream for work that runs beside that of another, whose lock serves for both."""

    def __init__(self, main: StreamState) -> None:
        super().__init__(main.gpu, None, main.uses_graphs)
        self._fork, self._join = driver.Event(main.gpu), driver.Event(main.gpu)

    @contextmanager
    def beside(self, stream: int) -> Iterator[None]:
        """Its work follows what `stream` has before the block, and precedes what it gets after."""
        self._fork.record(stream)
        self._fork.precede(self.stream)
        try:
            yield
        finally:
            self._join.record(self.stream)
            self._join.precede(stream)


class StreamStates:
    """Those of one model."""

    def __init__(self, uses_graphs: bool = True) -> None:
        self.uses_graphs = uses_graphs
        self._lock = threading.Lock()
        self._by_stream: dict[tuple[int, int, int], StreamState] = {}
        self._for_host: list[StreamState] = []
        self._shared: dict[int, SharedState] = {}
        self._sides = weakref.WeakValueDictionary[int, SideState]()

    def on(self, gpu: int, stream: int) -> StreamState:
        key = gpu, *driver.stream_identity(stream)
        if state := self._by_stream.get(key) or self._sides.get(stream):
            return state
        with self._lock, driver.device(gpu) as device:
            if len(self._by_stream) >= _MAX_STREAMS:
                # Nobody tells us when a stream is destroyed.
                oldest = self._by_stream.pop(next(iter(self._by_stream)))
                # Without its lock, a call could launch a graph between the wait and the freeing.
                with oldest.lock:
                    oldest.gpu.wait()
                    oldest.kept.clear()
            return self._by_stream.setdefault(key, StreamState(device, stream, self.uses_graphs))

    def side_of(self, main: StreamState) -> SideState:
        """The caller holds its lock, and the device must be current."""
        side: SideState | None = main.kept.get(self)
        if side is None:
            side = main.kept[self] = SideState(main)
            self._sides[side.stream] = side
        return side

    def for_host(self, gpu: driver.Device) -> StreamState:
        """One that is free now. Calls on host memory share nothing, so they need not queue."""
        for state in self._for_host:
            if state.gpu is gpu and state.lock.acquire(blocking=False):
                state.lock.release()
                return state
        self._for_host.append(state := StreamState(gpu, None, self.uses_graphs))
        return state

    def shared(self, gpu: driver.Device) -> SharedState:
        """The device must be current."""
        known = self._shared.get(gpu.index)
        return known or self._shared.setdefault(gpu.index, SharedState(gpu, self.uses_graphs))

    def all(self) -> list[StreamState]:
        return [*self._by_stream.values(), *self._for_host, *self._shared.values()]

    def clear(self) -> None:
        """Let go of all contexts, graphs and memory, once the GPU has done with them."""
        states, self._by_stream, self._for_host, self._shared = self.all(), {}, [], {}
        for gpu in {state.gpu for state in states}:
            # After a fault on the GPU no queued work is left to wait for.
            with suppress(ExecutionError):
                gpu.wait()
        for state in states:
            state.kept.clear()


class HostCopies:
    """Copies between host arrays and the GPU, which are done when the `with` block ends.

    They pass through pinned memory. What is too large for that gains nothing from it.
    """

    def __init__(self, gpu: driver.Device, stream: int) -> None:
        self._gpu = gpu
        self._stream = stream
        self._pinned: driver.PinnedMemory | None = None
        self._used = 0
        self._arrivals: list[tuple[int, int, int]] = []

    def __enter__(self) -> "HostCopies":
        self._used, self._arrivals = 0, []
        return self

    def __exit__(self, *exception: object) -> None:
        driver.synchronize(self._stream)
        # After an exception the targets may be gone.
        for target, source, size in () if exception[0] else self._arrivals:
            ctypes.memmove(target, source, size)

    def upload(self, target: int, source: int, size: int) -> None:
        if pinned := self._reserve(size):
            ctypes.memmove(pinned, source, size)
        driver.copy(target, pinned or source, size, self._stream)

    def download(self, target: int, source: int, size: int) -> None:
        if pinned := self._reserve(size):
            self._arrivals.append((target, pinned, size))
        driver.copy(pinned or target, source, size, self._stream)

    def _reserve(self, size: int) -> int | None:
        if not 0 < size <= _PINNED_SIZE - self._used:
            return None
        self._pinned = self._pinned or driver.PinnedMemory(self._gpu, _PINNED_SIZE)
        start, self._used = self._used, self._used + -(-size // 256) * 256
        return self._pinned.pointer + start
