"""A lock for group mutual exclusion: callers of one kind run together, and no others."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager


class GroupLock:
    """`between` runs, with nobody inside, whenever the kind changes."""

    def __init__(self, between: Callable[[], None] = lambda: None) -> None:
        self._between = between
        self._kind: Hashable = None
        self._inside = 0
        # A caller who waits holds the door, so that newcomers cannot starve it.
        self._door = threading.Lock()
        self._lock = threading.Lock()
        self._emptied = threading.Condition(self._lock)
        self._is_awaited = False

    def enter(self, kind: Hashable) -> None:
        with self._door, self._lock:
            if kind != self._kind:
                self._is_awaited = True
                self._emptied.wait_for(lambda: not self._inside)
                self._is_awaited = False
                if self._kind is not None:
                    self._between()
                self._kind = kind
            self._inside += 1

    @contextmanager
    def taken(self, kind: Hashable) -> Iterator[None]:
        self.enter(kind)
        try:
            yield
        finally:
            self.leave()

    def leave(self) -> None:
        with self._lock:
            self._inside -= 1
            if self._is_awaited:
                self._emptied.notify()
