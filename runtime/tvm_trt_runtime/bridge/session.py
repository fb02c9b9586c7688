"""The executors of one library, and how a stub's call finds them."""

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..buffers import Buffer, Executor, memory_at
from ..errors import FormatError, OptionsError
from ..subgraph import Bundle, Subgraph
from ..subgraph.container import HEADER_SIZE, read_header

EXECUTORS = ("tensorrt", "reference")
# Plain TVM calls never say that a library is unloaded, so only the latest ones keep their engines.
_MAX_PLAIN_SESSIONS = 64

_thread = threading.local()


class Session:
    """Within `with session:`, the stubs that this thread reaches run on this session."""

    def __init__(self, bundle: Bundle, executor: str | None) -> None:
        self.executor = executor or os.environ.get("TVM_TRT_EXECUTOR") or EXECUTORS[0]
        make = executor_class(self.executor)
        self._subgraphs = bundle.subgraphs
        self._executors = [make(subgraph) for subgraph in bundle.subgraphs]

    def run(self, partition: int, buffers: Sequence[Buffer], stream: int) -> None:
        if not 0 <= partition < len(self._subgraphs):
            raise FormatError(f"the library calls partition {partition}, which it does not hold")
        subgraph = self._subgraphs[partition]
        inputs, outputs = buffers[: len(subgraph.inputs)], buffers[-len(subgraph.outputs) :]
        executors = getattr(_thread, "substitutes", None) or self._executors
        executors[partition].run(inputs, outputs, stream)

    def __enter__(self) -> None:
        _thread.session = self

    def __exit__(self, *exception: object) -> None:
        _thread.session = None


@contextmanager
def substituting(executors: Sequence[Executor] | None) -> Iterator[None]:
    """Run the partitions that this thread reaches on these executors, one for each."""
    _thread.substitutes = executors
    try:
        yield
    finally:
        _thread.substitutes = None


def session_for(container: int) -> Session:
    """The session of the model that is running, or else one for the container at this address."""
    session: Session | None = getattr(_thread, "session", None)
    if session is not None:
        return session
    header = ctypes.string_at(container, HEADER_SIZE)
    return _plain_session(container, header, os.environ.get("TVM_TRT_EXECUTOR"))


@functools.lru_cache(_MAX_PLAIN_SESSIONS)
def _plain_session(address: int, header: bytes, executor: str | None) -> Session:
    # The header's checksum is in the key because an unloaded library's address is used again.
    return Session(Bundle.read(memory_at(address, read_header(header).total_size)), executor)


def executor_class(name: str) -> Callable[[Subgraph], Executor]:
    if name == "reference":
        from ..reference.executor import ReferenceExecutor

        return ReferenceExecutor
    if name == "tensorrt":
        from .. import cuda
        from ..tensorrt.executor import TensorRtExecutor

        cuda.driver()
        return TensorRtExecutor
    raise OptionsError(f"the executor is {name!r}, expected one of {', '.join(EXECUTORS)}")
