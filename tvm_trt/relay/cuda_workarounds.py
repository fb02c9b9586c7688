"""Works around two faults of Relay's builds for CUDA."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tvm
from tvm.relay.op.strategy import cuda, generic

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


@generic.schedule_transpose.register(["cuda", "gpu"], override=True)
def _schedule_transpose(attrs: Any, outs: Any, target: Any) -> Any:
    """TVM's own looks at the kernel's first input, and one that ends in a fill has none."""
    has_input = len(outs[0].op.input_tensors)
    schedule = cuda.schedule_transpose_cuda if has_input else generic.schedule_injective
    return schedule(attrs, outs, target)
