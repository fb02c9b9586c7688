"""Captures the work that a function queues, as a graph that can be launched again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ...errors import ExecutionError
from .. import driver


class CaptureInvalidated(ExecutionError):
    """Most likely another thread waited for the device, so a later try may succeed."""


class Graph:
    """Its device must be current for construction and for every launch.

    `work` queues on the stream that it is given, and none of that runs now. With
    `needs_race_guard`, no kernel starts before those on which it depends have ended.
    """

    def __init__(
        self, gpu: driver.Device, work: Callable[[int], object], needs_race_guard: bool
    ) -> None:
        api = driver.api()
        with gpu.capturing:
            self.template = _captured(gpu.capture_stream(), work)
        gpu.release_with(self, api.cuGraphDestroy, self.template)
        if needs_race_guard:
            _forbid_overlap(self.template)
        self._handle = driver.check(api.cuGraphInstantiate(self.template, 0))
        self._launch = api.cuGraphLaunch
        gpu.release_with(self, api.cuGraphExecDestroy, self._handle)

    def launch(self, stream: int) -> None:
        driver.check(self._launch(self._handle, stream))


def _captured(stream: int, work: Callable[[int], object]) -> Any:
    api = driver.api()
    # The relaxed mode lets this thread allocate, and leaves other threads alone.
    mode = api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    driver.check(api.cuStreamBeginCapture(stream, mode))
    failure = None
    try:
        work(stream)
    except BaseException as error:
        failure = error
    status, graph = api.cuStreamEndCapture(stream)
    is_invalidated = status == api.CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
    if is_invalidated and isinstance(failure, Exception | None):
        raise CaptureInvalidated("another thread waited for the GPU during the capture")
    if failure:
        if not status:
            api.cuGraphDestroy(graph)
        raise failure
    return driver.check((status, graph))


@contextmanager
def relaxed_capture_mode() -> Iterator[None]:
    """Let this thread allocate and wait for other streams, though its caller is capturing."""
    exchange = driver.api().cuThreadExchangeStreamCaptureMode
    outer = driver.check(exchange(driver.api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
    try:
        yield
    finally:
        exchange(outer)


def _forbid_overlap(graph: Any) -> None:
    """Make a full dependency of each programmatic one."""
    get_edges, remove, add = map(
        with_edge_data, ("cuGraphGetEdges", "cuGraphRemoveDependencies", "cuGraphAddDependencies")
    )
    if not (count := driver.check(get_edges(graph))):
        return
    driver.check(edges := get_edges(graph, count))
    for source, target, data in zip(*edges[1:4], strict=True):
        if data.type:
            driver.check(remove(graph, [source], [target], [data], 1))
            driver.check(add(graph, [source], [target], [driver.api().CUgraphEdgeData()], 1))


def with_edge_data(name: str, suffix: str = "_v2") -> Any:
    # CUDA 13 dropped the suffix.
    return getattr(driver.api(), name + suffix, None) or getattr(driver.api(), name)
