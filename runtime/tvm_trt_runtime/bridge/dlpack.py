"""Where a DLPack tensor lives."""

from typing import Any

from ..errors import InputError

CUDA = 2
# Plain and page-locked host memory.
_HOST = (1, 3)


def gpu_index(tensor: Any) -> int | None:
    """None for a tensor on the host."""
    kind, index = tensor.__dlpack_device__()
    if kind == CUDA:
        return int(index)
    if kind in _HOST:
        return None
    raise InputError(f"tensors must be on the CPU or on a CUDA GPU, not on DLPack device {kind}")
