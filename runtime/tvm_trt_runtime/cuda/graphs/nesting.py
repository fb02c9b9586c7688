"""Puts one of our graphs into a graph that the caller is capturing."""

import ctypes
import threading
from typing import Any

from .. import driver
from .capture import Graph, with_edge_data

_libc = ctypes.CDLL(None)
# The size of a `sem_t` is 32 bytes on 64-bit Linux.
_Semaphore = ctypes.c_int64 * 4

# CUDA posts each semaphore when the caller's graph is gone. It does that from a thread of its own,
# and may do it at exit, where no Python could run.
_held: list[tuple[Any, object]] = []
_lock = threading.Lock()


def add_to_capture(graph: Graph, stream: int, owner: object) -> None:
    """`owner` holds all that `graph` uses, and lives as long as the caller's graph does."""
    api = driver.api()
    driver.check(info := with_edge_data("cuStreamGetCaptureInfo", "_v3")(stream))
    outer, before = info[3], info[4] or []
    node = driver.check(api.cuGraphAddChildGraphNode(outer, before, len(before), graph.template))
    replace = int(api.CUstreamUpdateCaptureDependencies_flags.CU_STREAM_SET_CAPTURE_DEPENDENCIES)
    update = with_edge_data("cuStreamUpdateCaptureDependencies")
    driver.check(update(stream, [node], [api.CUgraphEdgeData()], 1, replace))
    _libc.sem_init(ended := _Semaphore(), 0, 0)
    post = ctypes.cast(_libc.sem_post, ctypes.c_void_p).value
    no_sync = int(api.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
    with _lock:
        token = driver.check(api.cuUserObjectCreate(ctypes.addressof(ended), post, 1, no_sync))
        _held.append((ended, owner))
    move = int(api.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE)
    driver.check(api.cuGraphRetainUserObject(outer, token, 1, move))


def release_ended() -> None:
    """Let go of what only graphs that are gone had used."""
    with _lock:
        _held[:] = [each for each in _held if _libc.sem_trywait(each[0])]
