"""Reads the tensors of other frameworks."""

import sys
from typing import Any

import ml_dtypes
import numpy as np

from ..errors import InputError
from ..ir.dtypes import to_numpy

CUDA = 2
# Plain and page-locked host memory.
_HOST = (1, 3)
# Values of the protocol's `stream`: CUDA's default stream, and a consumer that will not wait.
LEGACY_STREAM, NO_ORDERING = 1, -1


def gpu_index(tensor: Any) -> int | None:
    """None for a tensor on the host."""
    kind, index = tensor.__dlpack_device__()
    if kind == CUDA:
        return int(index)
    if kind in _HOST:
        return None
    raise InputError(f"tensors must be on the CPU or on a CUDA GPU, not on DLPack device {kind}")


def is_torch_tensor(tensor: Any) -> bool:
    # A caller who has PyTorch's tensors has imported it.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(tensor, torch.Tensor)


def resolved(tensor: Any) -> Any:
    """PyTorch may hold a negation as a flag on a view, which DLPack drops in silence."""
    return tensor.detach().resolve_conj().resolve_neg() if is_torch_tensor(tensor) else tensor


def host_array(tensor: Any) -> np.ndarray:
    """A view, where it can be one, of an array or of any framework's tensor on the host."""
    if isinstance(tensor, np.ndarray) or not hasattr(tensor, "__dlpack__"):
        return np.asarray(tensor)
    tensor = resolved(tensor)
    name = str(getattr(tensor, "dtype", "")).removeprefix("torch.")
    if not hasattr(ml_dtypes, name):
        return np.from_dlpack(tensor)
    # NumPy's DLPack has no bfloat16 or float8.
    if is_torch_tensor(tensor):
        bits = getattr(sys.modules["torch"], f"uint{8 * tensor.itemsize}")
        return np.from_dlpack(tensor.view(bits)).view(to_numpy(name))
    array = np.asarray(tensor.numpy() if hasattr(tensor, "numpy") else tensor)
    return array.view(to_numpy(name))
