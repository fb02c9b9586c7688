"""The one module that imports TensorRT. It holds the differences between its editions.

Enterprise TensorRT (`tensorrt`) is preferred to TensorRT-RTX (`tensorrt_rtx`).
"""

import importlib
import logging
import platform
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import config
from ..errors import OptionsError, UnavailableError
from ..system.interrupts import interruptible

_log = logging.getLogger("tvm_trt.tensorrt")

_MODULES = {"enterprise": "tensorrt", "rtx": "tensorrt_rtx"}
# Enterprise TensorRT got its layer for cumulative sums in 10.8.
_OLDEST = {"tensorrt": (10, 8), "tensorrt_rtx": (1, 6)}


def _import_tensorrt() -> Any:
    edition = config.text("TVM_TRT_EDITION")
    if edition and edition not in _MODULES:
        raise OptionsError(f"TVM_TRT_EDITION is {edition!r}, expected {' or '.join(_MODULES)}")
    problems = []
    for name in [_MODULES[edition]] if edition else _MODULES.values():
        try:
            return _import_if_recent(name)
        except (ImportError, OSError, RuntimeError) as error:
            problems.append(str(error))
    package = "tensorrt>=10.8,<12" if edition == "enterprise" else "tensorrt-rtx-cu12==1.6.*"
    advice = f"Install it with: pip install '{package}'"
    if platform.machine() != "x86_64":
        advice = "Use the system's, as JetPack's, in an environment with --system-site-packages"
    raise UnavailableError(f"TensorRT is not installed ({'; '.join(problems)}). {advice}")


def _import_if_recent(name: str) -> Any:
    module = importlib.import_module(name)
    # A folder of the user's that has this name imports too, with no version.
    version = getattr(module, "__version__", "unknown")
    if tuple(map(int, re.findall(r"\d+", version))) < _OLDEST[name]:
        oldest = ".".join(map(str, _OLDEST[name]))
        raise ImportError(f"the version of {name} is {version}, and {oldest} or later is needed")
    return module


trt = _import_tensorrt()

IS_RTX: bool = trt.__name__ == "tensorrt_rtx"
VERSION = f"{'TensorRT-RTX' if IS_RTX else 'TensorRT'} {trt.__version__}"
# RTX compiles its kernels when a context is made; enterprise TensorRT times them while it builds.
BUILDS_WITHOUT_GPU = IS_RTX
# Enterprise TensorRT's documents do not promise these.
NEGATES_INTEGERS = IS_RTX
LACKS_BFLOAT16 = frozenset(
    ()
    if IS_RTX
    else ("asin", "acos", "atan", "asinh", "acosh", "atanh", "tan", "sinh", "cosh", "grid_sample")
)
HAS_KV_CACHE_LAYER = hasattr(trt, "KVCacheMode")
# They were measured on RTX alone.
GAINS_FROM_REWRITES = IS_RTX

DTYPES = {
    "float32": trt.float32,
    "float16": trt.float16,
    "bfloat16": trt.bfloat16,
    "float8_e4m3fn": trt.fp8,
    "int8": trt.int8,
    "uint8": trt.uint8,
    "int32": trt.int32,
    "int64": trt.int64,
    "bool": trt.bool,
}

_thread = threading.local()


class _Logger(trt.ILogger):  # type: ignore[name-defined]
    def log(self, severity: Any, message: str) -> None:
        errors = getattr(_thread, "errors", None)
        is_error = severity in (trt.ILogger.ERROR, trt.ILogger.INTERNAL_ERROR)
        if is_error and errors is not None:
            errors.append(message.strip())
        else:
            _log.log(logging.ERROR if is_error else logging.DEBUG, "%s", message)


# TensorRT keeps the first logger that it is given for the life of the process.
LOGGER = _Logger()


@contextmanager
def collected_errors() -> Iterator[list[str]]:
    """Gather what TensorRT reports on this thread: its calls signal failure without a reason."""
    outer = getattr(_thread, "errors", None)
    errors: list[str] = []
    _thread.errors = errors
    try:
        yield errors
    finally:
        _thread.errors = outer


def compact(array: np.ndarray) -> np.ndarray:
    return np.require(array, requirements=["C", "A"])


def as_weights(array: np.ndarray) -> Any:
    """A view of a compact array, which must outlive TensorRT's use of it."""
    dtype = DTYPES[array.dtype.name]
    return trt.Weights(dtype, array.ctypes.data, array.size) if array.size else trt.Weights(dtype)


def create_network(builder: Any) -> Any:
    return builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))


def add_normalization(network: Any, data: Any, scale: Any, bias: Any, axes: int) -> Any:
    add = getattr(network, "add_normalization_v2", None) or network.add_normalization
    return add(data, scale, bias, axes)


def needs_own_plan(architecture: str) -> bool:
    """RTX's portable plans start at Ampere. NVIDIA advises against adding Turing to them."""
    return not IS_RTX or architecture == "sm_75"


def build(builder: Any, network: Any, config: Any, architecture: str | None, is_own: bool) -> Any:
    """The plan, or None. Ctrl-C ends the build at TensorRT's next step.

    With an `architecture`, `is_own` asks for a plan that is for the current GPU alone.
    """
    if IS_RTX and architecture and (is_own or needs_own_plan(architecture)):
        config.num_compute_capabilities = 1
        named = "SM75" if needs_own_plan(architecture) else "CURRENT"
        config.set_compute_capability(getattr(trt.ComputeCapability, named), 0)
    with interruptible(defer=True) as interrupts:
        config.progress_monitor = monitor = _Monitor()
        monitor.interrupts = interrupts
        return builder.build_serialized_network(network, config)


class _Monitor(trt.IProgressMonitor):  # type: ignore[name-defined]
    interrupts: list[BaseException]

    def phase_start(self, *phase: object) -> None:
        """Only the steps matter."""

    phase_finish = phase_start

    def step_complete(self, *step: object) -> bool:
        return not self.interrupts


def overlaps_unsafely(architecture: str) -> bool:
    """Whether the kernels of an engine can race on this GPU. See `races.py`."""
    return IS_RTX and int(architecture.removeprefix("sm_")) >= 90


class _IdleProfiler(trt.IProfiler):  # type: ignore[name-defined]
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        """Nobody asks for the report."""


class Kernels:
    """On RTX, an engine's compiled kernels, starting from the `stored` ones.

    Threads whose contexts share them crash the process. With `specialized`, a context compiles
    kernels for the very sizes of each call before it runs. RTX's default, to swap them in later,
    makes results depend on time.
    """

    def __init__(self, runtime: Any, engine: Any, stored: bytes | None, specialized: bool) -> None:
        # Attributes are destroyed in this order, in which each needs those after it.
        self.config: Any = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        self._cache: Any = None
        self.engine = engine
        self._runtime = runtime
        self.were_stored = False
        if IS_RTX:
            no_scratch, self.config = self.config, engine.create_runtime_config()
            self.config.set_execution_context_allocation_strategy(no_scratch)
            self.config.dynamic_shapes_kernel_specialization_strategy = getattr(
                trt.DynamicShapesKernelSpecializationStrategy, "EAGER" if specialized else "NONE"
            )
            self._cache = self.config.create_runtime_cache()
            self.were_stored = bool(stored and self._cache.deserialize(stored))
            self.config.set_runtime_cache(self._cache)

    def serialized(self) -> bytes | None:
        return None if self._cache is None else bytes(self._cache.serialize())


class ExecutionContext:
    """`handle` is TensorRT's context, or None if it could make none. It has no scratch memory."""

    def __init__(self, kernels: Kernels) -> None:
        # Attributes are destroyed in this order, in which each needs those after it.
        self.handle: Any = None
        self._profiler: Any = None
        self.kernels = kernels
        self.handle = kernels.engine.create_execution_context(kernels.config)
        self.scratch_size: int = kernels.engine.device_memory_size_v2

    def keep_kernels_apart(self) -> None:
        """For a profiler, TensorRT puts an event after each kernel, and none starts before it."""
        self.handle.profiler = self._profiler = _IdleProfiler()
        self.handle.enqueue_emits_profile = False
