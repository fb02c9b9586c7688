"""Keeps a call's results in order with the streams that read them.

TVM's tensors ignore the `stream` of the DLPack protocol, and copy on the default stream.
"""

import functools
from typing import Any

from ..cuda import driver
from ..cuda.dlpack import LEGACY_STREAM, NO_ORDERING
from .protocols import Bridge


class Completion:
    """The end of the latest call on a stream, which is also after all earlier calls on it."""

    def __init__(self, gpu: int, stream: int) -> None:
        self._stream = stream
        self._gpu = driver.device(gpu)
        with self._gpu:
            self._event = driver.Event(self._gpu)

    def record(self) -> None:
        with self._gpu:
            self._event.record(self._stream)

    def precede(self, stream: int) -> None:
        if stream == self._stream != driver.PER_THREAD_STREAM:
            return
        with self._gpu:
            # A capture cannot depend on work outside it, so its caller has waited.
            if not driver.is_being_captured(stream):
                if not self._stream:
                    self.record()
                self._event.precede(stream)


def ordered(tvm: Bridge, results: list[Any], gpu: int, stream: int) -> list[Any]:
    """`results`, which were just queued on `stream`, as tensors that make their readers wait."""
    completion = _completion(gpu, *driver.stream_identity(stream))
    # The default stream is never destroyed, so there the event can be left to a reader.
    if stream:
        completion.record()
    results = tvm.as_subclass(results, _result_class(tvm.tensor_class()))
    for result in results:
        result.completion = completion
    return results


@functools.lru_cache(256)
def _completion(gpu: int, stream: int, thread: int) -> Completion:
    return Completion(gpu, stream)


@functools.cache
def _result_class(base: Any) -> type:
    class Tensor(base):
        __slots__ = () if base.__dictoffset__ else ("__dict__",)
        completion: Completion | None = None

        def __dlpack__(self, stream: int | None = None, **options: Any) -> Any:
            if stream != NO_ORDERING:
                self._precede(0 if stream == LEGACY_STREAM else stream or 0)
            return super().__dlpack__(**options)

        def numpy(self) -> Any:
            self._precede(0)
            return super().numpy()

        def copyto(self, *arguments: Any, **options: Any) -> Any:
            self._precede(0)
            return super().copyto(*arguments, **options)

        def _precede(self, stream: int) -> None:
            if self.completion:
                self.completion.precede(stream)

    return Tensor
