"""Finds the CUDA stream of a caller, and keeps calls on different streams apart."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .. import call_context
from . import driver
from .dlpack import is_torch_tensor
from ..execution.group_lock import Turns

_turns: dict[int, Turns] = {}


def torch_stream(tensor: Any, gpu: int) -> int | None:
    """PyTorch's current stream, if this device tensor is one of its own."""
    if not is_torch_tensor(tensor):
        return None
    torch = sys.modules["torch"]
    # The public call takes several microseconds to build a `Stream`.
    raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return int(raw(gpu) if raw else torch.cuda.current_stream(gpu).cuda_stream)


@contextmanager
def turn_at_pool(gpu: int, stream: int) -> Iterator[None]:
    """Enter before using TVM's pool of memory on this GPU.

    The pool serves the whole process and takes a buffer back once its last use is queued. That is
    safe within one stream, so another stream has to wait until the queued work is done.
    """
    device = driver.device(gpu)
    if call_context.current().pool_of == gpu:
        # This call is inside another, whose turn it would wait for in vain.
        device.wait()
        yield
        device.wait()
        return
    turns = _turns.get(gpu) or _turns.setdefault(gpu, Turns(device.wait))
    with turns.taken(driver.stream_identity(stream)):
        yield
