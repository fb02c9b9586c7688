"""What the machine under test has."""

import platform

import tvm

from tvm_trt_runtime import TvmTrtError, bridge
from tvm_trt_runtime.cuda import driver

FRONTEND = bridge.installed_frontend()
# In the Relay wheel that the tests use, a bare "llvm" means RISC-V.
LLVM = "llvm" if FRONTEND == "relax" else f"llvm -mtriple={platform.machine()}-linux-gnu"
# Optimizing a test's kernels takes far longer than running them.
QUICK_LLVM = '{"kind":"llvm","opt-level":0}' if FRONTEND == "relax" else f"{LLVM} -opt-level=0"
TVM_HAS_CUDA = FRONTEND == "relax" or tvm.runtime.enabled("cuda")
OTHER_PROCESSOR = "x86_64" if platform.machine() == "aarch64" else "aarch64"
CROSS_COMPILER = f"{OTHER_PROCESSOR}-linux-gnu-g++"

try:
    HAS_GPU = bool(driver.device(0))
except TvmTrtError:
    HAS_GPU = False


def target_for(executor):
    """The Relay wheel has no CUDA, so with it TVM's part always runs on the CPU."""
    return "cuda" if executor == "tensorrt" and TVM_HAS_CUDA else QUICK_LLVM
