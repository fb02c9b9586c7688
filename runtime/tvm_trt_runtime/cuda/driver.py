"""The few CUDA driver calls that the runtime makes."""

import functools
import os
import re
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import ExecutionError, UnavailableError

# This handle stands for another stream in each thread.
PER_THREAD_STREAM = 2

_NO_GPU = (
    "no NVIDIA GPU is usable ({}). To check a model without one, use the reference executor "
    "(TVM_TRT_EXECUTOR=reference)."
)


@functools.cache
def api() -> Any:
    """The initialised driver API."""
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise UnavailableError(f"{error}. Install it with: pip install cuda-bindings") from None
    try:
        (status,) = driver.cuInit(0)
    except (RuntimeError, OSError):
        raise UnavailableError(_NO_GPU.format("the NVIDIA driver is not installed")) from None
    if status:
        raise UnavailableError(_NO_GPU.format(status.name))
    return driver


def check(result: tuple[Any, ...]) -> Any:
    """The value of a driver call, which comes after its status."""
    if result[0]:
        is_forked = result[0] == api().CUresult.CUDA_ERROR_NOT_INITIALIZED
        hint = ". A forked child cannot use its parent's GPU: spawn it." if is_forked else ""
        raise ExecutionError(f"CUDA failed with {result[0].name}{hint}")
    return result[-1]


class Device:
    """A GPU, through the primary context that TVM, TensorRT and PyTorch share."""

    def __init__(self, index: int) -> None:
        if not 0 <= index < device_count():
            raise UnavailableError(f"there is no GPU with index {index}")
        handle = check(api().cuDeviceGet(index))
        self.index = index
        self._context = check(api().cuDevicePrimaryCtxRetain(handle))
        name = check(api().cuDeviceGetName(256, handle)).split(b"\0")[0].decode()
        major, minor = (
            check(api().cuDeviceGetAttribute(attribute, handle))
            for attribute in (
                api().CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                api().CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self._streams: dict[bool, Stream] = {}
        self._lock = threading.Lock()
        # CUDA refuses to wait for a device while one of its streams is being captured.
        self.capturing = threading.RLock()
        self.memory_size = int(check(api().cuDeviceTotalMem(handle)))
        self.capability = major, minor
        self.architecture = f"sm_{major}{minor}"
        self.description = f"{name} ({self.architecture})"

    def __enter__(self) -> "Device":
        check(api().cuCtxPushCurrent(self._context))
        return self

    def __exit__(self, *exception: object) -> None:
        api().cuCtxPopCurrent()

    def default_stream(self) -> int:
        """Stands in for CUDA's default stream, on which TensorRT would synchronise in every call.

        There is one for all engines: CUDA does not order two such streams with each other.
        """
        return self._stream(follows_default=True)

    def capture_stream(self) -> int:
        """For whoever holds `capturing`."""
        return self._stream(follows_default=False)

    def _stream(self, follows_default: bool) -> int:
        with self._lock:
            if follows_default not in self._streams:
                self._streams[follows_default] = Stream(self, follows_default)
            return self._streams[follows_default].handle

    def wait(self) -> None:
        """Wait for the work of all streams."""
        with self.capturing, self:
            check(api().cuCtxSynchronize())

    def release_with(self, owner: object, release: Any, handle: Any) -> None:
        """Call `release(handle)` in this device's context once `owner` is gone."""

        process = os.getpid()

        def run() -> None:
            if os.getpid() == process:
                with self:
                    release(handle)

        # At exit the driver may be gone before us, and it frees everything anyway.
        weakref.finalize(owner, run).atexit = False


def architecture_in(description: str) -> str | None:
    """Engines name their GPU by `Device.description`."""
    found = re.search(r"\((sm_\d+)\)$", description)
    return found[1] if found else None


_devices: dict[int, Device] = {}


def device(index: int) -> Device:
    # Threads that come at once must all get the same object.
    return _devices.get(index) or _devices.setdefault(index, Device(index))


@functools.cache
def device_count() -> int:
    return int(check(api().cuDeviceGetCount()))


def current_device_index() -> int:
    status, handle = api().cuCtxGetDevice()
    return 0 if status else int(handle)


class Memory:
    """Device memory that lives as long as this object. Needs the device to be current."""

    def __init__(self, gpu: Device, size: int) -> None:
        self.size = size
        self.pointer = int(check(api().cuMemAlloc(max(size, 1))))
        gpu.release_with(self, api().cuMemFree, self.pointer)


class PinnedMemory:
    """Like `Memory`, for host memory that the GPU copies with no help from the processor."""

    def __init__(self, gpu: Device, size: int) -> None:
        self.pointer = int(check(api().cuMemAllocHost(size)))
        gpu.release_with(self, api().cuMemFreeHost, self.pointer)


class Stream:
    """Needs the device to be current. CUDA can keep it in order with the default stream."""

    def __init__(self, gpu: Device, follows_default: bool) -> None:
        flags = 0 if follows_default else int(api().CUstream_flags.CU_STREAM_NON_BLOCKING)
        self.handle = int(check(api().cuStreamCreate(flags)))
        gpu.release_with(self, api().cuStreamDestroy, self.handle)


class Event:
    """Needs the device to be current, for its methods too."""

    def __init__(self, gpu: Device) -> None:
        untimed = int(api().CUevent_flags.CU_EVENT_DISABLE_TIMING)
        self._handle = check(api().cuEventCreate(untimed))
        gpu.release_with(self, api().cuEventDestroy, self._handle)

    def record(self, stream: int) -> None:
        check(api().cuEventRecord(self._handle, stream))

    def precede(self, stream: int) -> None:
        """What is queued on `stream` from now on waits for the latest record."""
        check(api().cuStreamWaitEvent(stream, self._handle, 0))


def stream_identity(stream: int) -> tuple[int, int]:
    return stream, threading.get_ident() if stream == PER_THREAD_STREAM else 0


def zero(target: int, size: int, stream: int) -> None:
    if size:
        check(api().cuMemsetD8Async(target, 0, size, stream))


def copy(target: int, source: int, size: int, stream: int) -> None:
    """Queue a copy between any two of host and device memory."""
    if size:
        check(api().cuMemcpyAsync(target, source, size, stream))


def synchronize(stream: int) -> None:
    check(api().cuStreamSynchronize(stream))


def is_being_captured(stream: int) -> bool:
    return bool(stream and check(api().cuStreamIsCapturing(stream)))


@contextmanager
def finishing(gpu_index: int, stream: int) -> Iterator[None]:
    """Make a device current, and wait for `stream` at the end of the block."""
    with device(gpu_index):
        yield
        synchronize(stream)
