"""Every read of the environment. `docs/api.md` lists the variables."""

import math
import os
from contextlib import suppress
from pathlib import Path

from .errors import OptionsError
from .system.notices import warn_once

EXECUTOR = "TVM_TRT_EXECUTOR"
# Those of TVM's own TensorRT integration, which apply when a library runs.
USE_FP16 = "TVM_TENSORRT_USE_FP16"
USE_INT8 = "TVM_TENSORRT_USE_INT8"
CALIBRATION_CALLS = "TENSORRT_NUM_CALI_INT8"
WORKSPACE = "TVM_TENSORRT_MAX_WORKSPACE_SIZE"
MULTI_ENGINE = "TVM_TENSORRT_MULTI_ENGINE"
CACHE_DIR = "TVM_TENSORRT_CACHE_DIR"
# Those on which a library's executors depend.
SHAPING = (EXECUTOR, USE_FP16, USE_INT8, CALIBRATION_CALLS, WORKSPACE, MULTI_ENGINE)

SWITCH_VALUES = {"0": False, "false": False, "1": True, "true": True}
_DEFAULT_CACHE_MB = 20_000


def text(name: str) -> str | None:
    """None for one that is empty too."""
    return os.environ.get(name) or None


def switch(name: str, default: bool = False) -> bool:
    value = text(name) or str(default)
    if value.lower() not in SWITCH_VALUES:
        raise OptionsError(f"{name} is {value!r}, expected 0 or 1")
    return SWITCH_VALUES[value.lower()]


def count(name: str) -> int:
    value = text(name) or "0"
    if not (value.isdecimal() and len(value) < 19):
        raise OptionsError(f"{name} is {value!r}, expected a whole number")
    return int(value)


def cache_folder() -> Path:
    default = Path(text("XDG_CACHE_HOME") or "~/.cache", "tvm_trt")
    ours, theirs = text("TVM_TRT_CACHE_DIR"), text(CACHE_DIR)
    if ours and theirs and ours != theirs:
        warn_once(f"{CACHE_DIR} has no effect, as TVM_TRT_CACHE_DIR is set too.")
    # Unlike pathlib's, this does not raise for a user who has no home.
    return Path(os.path.expanduser(ours or theirs or default))


def cache_limit() -> int:
    """In bytes."""
    value = text("TVM_TRT_CACHE_LIMIT_MB") or str(_DEFAULT_CACHE_MB)
    with suppress(ValueError):
        if 0 <= (limit := float(value) * 1e6) < math.inf:
            return round(limit)
    warn_once(f"TVM_TRT_CACHE_LIMIT_MB is {value!r}, not a size. Using {_DEFAULT_CACHE_MB}.")
    return _DEFAULT_CACHE_MB * 10**6


def warn_of_unknown() -> None:
    known = (*SHAPING[1:], CACHE_DIR)
    for name in os.environ:
        if name.startswith("TVM_TENSORRT_") and name not in known:
            warn_once(f"{name} has no effect. The variables are {', '.join(known)}.")
