"""Compiles a kernel of CUDA C++ with NVRTC, and loads it."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..errors import BuildError, last_line
from . import driver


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
    gpu: driver.Device, cubin: bytes, name: str, blocks: int, threads: int
) -> Callable[[Sequence[int], int], None]:
    """What launches the kernel with these pointers on a stream. The device must be current."""
    api: Any = driver.api()
    module = driver.check(api.cuModuleLoadData(cubin))
    kernel = driver.check(api.cuModuleGetFunction(module, name.encode()))

    def launch(pointers: Sequence[int], stream: int) -> None:
        arguments = tuple(pointers), (ctypes.c_void_p,) * len(pointers)
        driver.check(
            api.cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, 0)
        )

    gpu.release_with(launch, api.cuModuleUnload, module)
    return launch
