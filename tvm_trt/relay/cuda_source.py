"""Lets a CUDA toolkit that is newer than Relay compile its float16 kernels."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tvm

_HOOK = "tvm_callback_cuda_postproc"


@contextmanager
def for_newer_cuda() -> Iterator[None]:
    """TVM defines `htanh`, which CUDA 13 has too. A hook of the user's still runs."""
    theirs = tvm.get_global_func(_HOOK, allow_missing=True)

    def rename(code: str, target: Any) -> str:
        return re.sub(r"\bhtanh\b", "tvm_htanh", theirs(code, target) if theirs else code)

    tvm.register_func(_HOOK, rename, override=True)
    try:
        yield
    finally:
        if theirs:
            tvm.register_func(_HOOK, theirs, override=True)
        else:
            tvm._ffi.registry.remove_global_func(_HOOK)
