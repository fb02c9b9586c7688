"""Tells the engines that a thread reaches that they are being recorded into one graph."""

import threading
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from ..lanes import Lane
from .capture import Graph

Result = TypeVar("Result")

_thread = threading.local()


class Recording(Generic[Result]):
    """The graph of `call(stream)`, with the execution contexts that it needs.

    TensorRT must run a context once before it is captured, and never again after. So there is a
    rehearsal, in which each engine adds a context to `contexts`. `result` is that of the capture:
    its tensors hold values only after a launch.
    """

    def __init__(self, lane: Lane, call: Callable[[int], Result]) -> None:
        self.lane = lane
        self.contexts: list[Any] = []
        # None during the rehearsal.
        self.script: Iterator[Any] | None = None
        self.in_order = False
        _thread.recording = self
        try:
            call(lane.stream)
            self.script = iter(self.contexts)
            self.graph = Graph(lane.gpu, lambda stream: self._capture(call, stream), self.in_order)
        finally:
            _thread.recording = None

    def _capture(self, call: Callable[[int], Result], stream: int) -> None:
        self.result = call(stream)


def current_recording() -> Recording[Any] | None:
    return getattr(_thread, "recording", None)
