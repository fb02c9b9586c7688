"""The TVM target of a compilation, completed so that compiling needs no GPU."""

from typing import Any

from tvm_trt_runtime.cuda import driver
from tvm_trt_runtime.errors import OptionsError, UnavailableError

# The oldest architecture that TensorRT 10 runs on. Newer GPUs compile its PTX when they load it.
_PORTABLE_ARCHITECTURE = "sm_75"
# TVM's schedules ask for these limits, which every GPU of that age or newer meets.
_CUDA_LIMITS = {"max_shared_memory_per_block": 49152, "max_threads_per_block": 1024}


def resolve_target(target: Any) -> Any:
    import tvm

    if isinstance(target, str) and target == "cuda":
        target = {"kind": "cuda", "arch": _architecture(), **_CUDA_LIMITS}
    try:
        resolved = tvm.target.Target(target)
    except (ValueError, TypeError, RuntimeError):
        raise OptionsError(f"TVM does not know the target {target!r}; use cuda or llvm") from None
    if resolved.kind.name not in ("cuda", "llvm"):
        raise OptionsError(f"the target must be cuda or llvm, not {resolved.kind.name}")
    return resolved


def device_of(target: Any) -> str:
    return "cuda" if target.kind.name == "cuda" else "cpu"


def _architecture() -> str:
    try:
        return driver.device(driver.current_device_index()).architecture
    except UnavailableError:
        return _PORTABLE_ARCHITECTURE
