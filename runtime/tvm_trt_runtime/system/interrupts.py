"""Carries Ctrl-C through native code.

Python raises it in whichever callback of TVM's or TensorRT's runs next, and these drop it or turn
it into an error of their own.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def interruptible(defer: bool = False) -> Iterator[list[BaseException]]:
    """However the block ends, raise what the handler of SIGINT raised in it.

    With `defer` it is raised only then, and the block is to watch the list that it gets.
    """
    raised: list[BaseException] = []
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield raised
        return

    def note(number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except BaseException as interrupt:
            raised.append(interrupt)
            if not defer:
                raise

    signal.signal(signal.SIGINT, note)
    try:
        yield raised
    finally:
        signal.signal(signal.SIGINT, handler)
        if raised:
            raise raised[0] from None
