"""Finds the CUDA stream of a caller."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .. import call_context
from . import driver
from .dlpack import is_torch_tensor
from ..execution.group_lock import GroupLock



def torch_stream(tensor: Any, gpu: int) -> int | None:
    """PyTorch's current stream, if this device tensor is one of its own."""
    if not is_torch_tensor(tensor):
        return None
    torch = sys.modules["torch"]
    # The public call takes several microseconds to build a `Stream`.
    raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return int(raw(gpu) if raw else torch.cuda.current_stream(gpu).cuda_stream)


