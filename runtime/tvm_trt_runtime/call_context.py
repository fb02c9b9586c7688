"""What a stub needs to know of the call that it is reached in, which TVM cannot pass along.

A model may be called from inside another's call, so contexts stack.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .execution.session import Session
    from .buffers import Executor
    from .execution.recorder import Recording


class CallContext(NamedTuple):
    # None under plain TVM calls.
    session: "Session | None" = None
    # One for each partition, to run in the place of the session's own.
    substitutes: "Sequence[Executor] | None" = None
    # The GPU at whose pool of memory this call, or one around it, has its turn.
    pool_of: int | None = None
    recording: "Recording | None" = None
    # During a recording outputs stay padded. This gets each one's count of rows, by its address.
    row_counts: dict[int, Any] | None = None


_current = ContextVar("tvm_trt_call", default=CallContext())  # noqa: B039  (it is immutable)
current = _current.get


@contextmanager
def entered(context: CallContext) -> Iterator[None]:
    token = _current.set(context)
    try:
        yield
    finally:
        _current.reset(token)
