"""Keeps a forked child from destroying what belongs to its parent.

A child has none of its parent's threads, and destructors in onnxruntime and TensorRT wait for them.
"""

import ctypes
import functools
import os
import weakref
from typing import Any

_owned: weakref.WeakSet[Any] = weakref.WeakSet()


def leave_to_this_process(owner: object) -> None:
    _owned.add(owner)
    _watch_for_forks()


@functools.cache
def _watch_for_forks() -> None:
    os.register_at_fork(after_in_child=_abandon)


def _abandon() -> None:
    for owner in _owned:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))
    # Once Python has finished, flush and leave ahead of the parent's static destructors.
    libc = ctypes.CDLL(None)
    libc.on_exit(libc._exit, None)
    libc.__cxa_atexit(libc.fflush, None, None)
