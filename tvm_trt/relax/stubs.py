"""Compiles the container and the stubs that forward to the runtime into one object file."""

import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tvm
import tvm_ffi.libinfo

from tvm_trt_runtime import config
from tvm_trt_runtime.bridge.names import RUN_FUNCTION
from tvm_trt_runtime.errors import BuildError, UnavailableError
from tvm_trt_runtime.format.container import ALIGNMENT

# The container lies in the large-data section, behind a pointer. Otherwise a link past 2 GB
# overflows x86-64's relative addresses.
_PRELUDE = r"""
#include <string.h>
#include <tvm/ffi/c_api.h>

__asm__(
    ".pushsection .lrodata, \"%(section_flags)s\"\n"
    ".balign %(alignment)d\n"
    "1: .incbin \"container.bin\"\n"
    ".popsection\n"
    ".pushsection .data.rel.ro, \"aw\"\n"
    ".balign 8\n"
    "tvm_trt_container: .quad 1b\n"
    ".popsection\n");
extern void* const tvm_trt_container __attribute__((visibility("hidden")));

static int forward(int64_t partition, const TVMFFIAny* args, int32_t count, TVMFFIAny* result) {
  static const TVMFFIByteArray name = {"%(function)s", sizeof("%(function)s") - 1};
  TVMFFIObjectHandle run = NULL;
  if (TVMFFIFunctionGetGlobal(&name, &run) != 0) return -1;
  if (run == NULL) {
    TVMFFIErrorSetRaisedFromCStr(
        "RuntimeError", "This library needs its Python runtime: import tvm_trt_runtime first.");
    return -1;
  }
  TVMFFIAny all[count + 2];
  memset(all, 0, 2 * sizeof(TVMFFIAny));
  all[0].type_index = kTVMFFIOpaquePtr;
  all[0].v_ptr = tvm_trt_container;
  all[1].type_index = kTVMFFIInt;
  all[1].v_int64 = partition;
  memcpy(all + 2, args, count * sizeof(TVMFFIAny));
  int status = TVMFFIFunctionCall(run, all, count + 2, result);
  TVMFFIObjectDecRef(run);
  return status;
}
"""

_STUB = """
int __tvm_ffi_%s(void* self, const TVMFFIAny* args, int32_t count, TVMFFIAny* result) {
  return forward(%d, args, count, result);
}
"""


def compile_stubs(container: np.ndarray, stubs: Mapping[str, int]) -> Any:
    """A module for TVM to link. `stubs` gives each symbol's partition."""
    settings = {
        "section_flags": "al" if platform.machine() == "x86_64" else "a",
        "alignment": ALIGNMENT,
        "function": RUN_FUNCTION,
    }
    source = _PRELUDE % settings + "".join(_STUB % item for item in stubs.items())
    includes = tvm_ffi.libinfo.find_include_path(), tvm_ffi.libinfo.find_dlpack_include_path()
    command = [*_compiler(), "-c", "-O2", "-fPIC", *(f"-I{path}" for path in includes), "stubs.c"]
    with tempfile.TemporaryDirectory(prefix="tvm_trt-") as folder:
        container.tofile(Path(folder, "container.bin"))
        Path(folder, "stubs.c").write_text(source)
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise BuildError(f"the C compiler failed on the stubs: {done.stderr.strip()}")
        return tvm.runtime.load_static_library(str(Path(folder, "stubs.o")), list(stubs))


def _compiler() -> list[str]:
    for command in map(shlex.split, (config.text("CC") or "", "cc", "gcc", "clang")):
        if command and shutil.which(command[0]):
            return command
    raise UnavailableError("compiling needs a C compiler: install gcc and g++, or set CC")
