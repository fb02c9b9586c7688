"""Compiles a kernel of CUDA C++ with NVRTC, and loads it."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import BuildError, last_line
from . import driver


class Grid(NamedTuple):
    blocks: int
    threads: int
    shared_bytes: int = 0


def cubin_of(source: str, macros: Mapping[str, object], architecture: str) -> bytes:
    """`source` includes no header, so no toolkit is needed."""
    from cuda.bindings import nvrtc

    flags = [f"-arch={architecture}", *(f"-D{name}={value}" for name, value in macros.items())]
    try:
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    except RuntimeError as error:
        raise BuildError(f"{last_line(error)}: pip install 'tvm_trt[kernels]'") from None
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [*map(str.encode, flags)])
        if status:
            nvrtc.nvrtcGetProgramLog(
                program, log := bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
            )
            raise BuildError(f"NVRTC failed: {log[:-1].decode()}")
        nvrtc.nvrtcGetCUBIN(program, cubin := bytes(nvrtc.nvrtcGetCUBINSize(program)[1]))
        return cubin
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def loaded(
    gpu: driver.Device, cubin: bytes, name: str, grid: Grid, takes_turns: bool = False
) -> Callable[[Sequence[int], int], None]:
    """What launches the kernel with these pointers on a stream. The device must be current.

    A kernel that `takes_turns` waits for the one before it by itself, and so may start early.
    """
    api: Any = driver.api()
    status, module = api.cuModuleLoadData(cubin)
    if status:
        raise BuildError(f"the driver cannot load NVRTC's code: {status.name}")
    kernel = driver.check(api.cuModuleGetFunction(module, name.encode()))
    limit = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    driver.check(api.cuFuncSetAttribute(kernel, limit, grid.shared_bytes))
    early = api.CUlaunchAttribute()
    early.id = api.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    early.value.programmaticStreamSerializationAllowed = 1
    attributes = [early] * (takes_turns and gpu.capability >= (9, 0))

    def launch(pointers: Sequence[int], stream: int) -> None:
        how = api.CUlaunchConfig()
        how.gridDimX, how.blockDimX, how.sharedMemBytes = grid
        how.gridDimY = how.gridDimZ = how.blockDimY = how.blockDimZ = 1
        how.hStream, how.attrs, how.numAttrs = api.CUstream(stream), attributes, len(attributes)
        arguments = tuple(pointers), (ctypes.c_void_p,) * len(pointers)
        driver.check(api.cuLaunchKernelEx(how, kernel, arguments, 0))

    gpu.release_with(launch, api.cuModuleUnload, module)
    return launch
