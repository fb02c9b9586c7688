"""Keeps calls on different streams apart in TVM's pool of GPU memory."""

from collections.abc import Iterator
from contextlib import contextmanager

from .. import call_context
from ..cuda import driver
from .group_lock import GroupLock

_locks: dict[int, GroupLock] = {}


@contextmanager
def pool_lock(gpu: int, stream: int) -> Iterator[None]:
    """Enter before using TVM's pool of memory on this GPU.

    The pool serves the whole process and takes a buffer back once its last use is queued. That is
    safe within one stream, so another stream has to wait until the queued work is done.
    """
    device = driver.device(gpu)
    if call_context.current().pool_of == gpu:
        # This call is inside another, whose lock it would wait for in vain.
        device.wait()
        yield
        device.wait()
        return
    lock = _locks.get(gpu) or _locks.setdefault(gpu, GroupLock(device.wait))
    with lock.taken(driver.stream_identity(stream)):
        yield
