"""Finds the CUDA stream of a caller, and keeps calls on different streams apart."""

import sys
import threading
from contextlib import AbstractContextManager
from typing import Any

from . import cuda
from .turns import Turns

_turns: dict[int, Turns] = {}


def torch_stream(tensor: Any, gpu: int) -> int | None:
    """PyTorch's current stream, if this device tensor is one of its own."""
    # A caller who has PyTorch's tensors has imported it.
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(tensor, torch.Tensor):
        return None
    # The public call takes several microseconds to build a `Stream`.
    raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return int(raw(gpu) if raw else torch.cuda.current_stream(gpu).cuda_stream)


def turn_at_pool(gpu: int, stream: int) -> AbstractContextManager[None]:
    """Enter before using TVM's pool of memory on this GPU.

    The pool serves the whole process and takes a buffer back once its last use is queued. That is
    safe within one stream, so another stream has to wait until the queued work is done.
    """
    turns = _turns.get(gpu) or _turns.setdefault(gpu, Turns(cuda.device(gpu).wait))
    return turns.taken((stream, threading.get_ident() if stream == cuda.PER_THREAD_STREAM else 0))
