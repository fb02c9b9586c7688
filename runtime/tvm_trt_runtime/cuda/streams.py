"""Finds the CUDA stream of a caller."""

import sys
from typing import Any

from .dlpack import is_torch_tensor


def torch_stream(tensor: Any, gpu: int) -> int | None:
    """PyTorch's current stream, if this device tensor is one of its own."""
    if not is_torch_tensor(tensor):
        return None
    torch = sys.modules["torch"]
    # The public call takes several microseconds to build a `Stream`.
    raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return int(raw(gpu) if raw else torch.cuda.current_stream(gpu).cuda_stream)
