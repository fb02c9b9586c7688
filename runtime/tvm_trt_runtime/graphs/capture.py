"""Captures the work that a function queues, as a graph that can be launched again."""

from collections.abc import Callable
from typing import Any

from .. import cuda


class Graph:
    """Its device must be current for construction and for every launch.

    `work` queues on the stream that it is given, and none of that runs now. With `in_order`, no
    kernel starts before those on which it depends have ended.
    """

    def __init__(self, gpu: cuda.Device, work: Callable[[int], object], in_order: bool) -> None:
        api = cuda.driver()
        with gpu.capturing:
            stream = gpu.capture_stream()
            # The relaxed mode lets this thread allocate, and leaves other threads alone.
            mode = api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            cuda.check(api.cuStreamBeginCapture(stream, mode))
            try:
                work(stream)
            except BaseException:
                if not (ended := api.cuStreamEndCapture(stream))[0]:
                    api.cuGraphDestroy(ended[1])
                raise
            graph = cuda.check(api.cuStreamEndCapture(stream))
        try:
            if in_order:
                _forbid_overlap(graph)
            self._handle = cuda.check(api.cuGraphInstantiate(graph, 0))
        finally:
            api.cuGraphDestroy(graph)
        self._launch = api.cuGraphLaunch
        gpu.release_with(self, api.cuGraphExecDestroy, self._handle)

    def launch(self, stream: int) -> None:
        cuda.check(self._launch(self._handle, stream))


def _forbid_overlap(graph: Any) -> None:
    """Make a full dependency of each programmatic one."""
    get_edges, remove, add = map(
        _with_edge_data, ("cuGraphGetEdges", "cuGraphRemoveDependencies", "cuGraphAddDependencies")
    )
    if not (count := cuda.check(get_edges(graph))):
        return
    cuda.check(edges := get_edges(graph, count))
    for source, target, data in zip(*edges[1:4], strict=True):
        if data.type:
            cuda.check(remove(graph, [source], [target], [data], 1))
            cuda.check(add(graph, [source], [target], [cuda.driver().CUgraphEdgeData()], 1))


def _with_edge_data(name: str) -> Any:
    # CUDA 13 dropped the suffix.
    return getattr(cuda.driver(), f"{name}_v2", None) or getattr(cuda.driver(), name)
