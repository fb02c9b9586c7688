"""Check that this machine has all that tvm_trt needs."""

import argparse
from collections.abc import Callable

import numpy as np

from tvm_trt_runtime import TvmTrtError, __version__, bridge
from tvm_trt_runtime.buffers import Buffer
from tvm_trt_runtime.cuda import driver
from tvm_trt_runtime.errors import ExecutionError
from tvm_trt_runtime.ir import Node, Subgraph, Tensor
from tvm_trt_runtime.ir.primitives import Binary

from ..frontends import frontend
from ..toolchain import linker


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def execute(arguments: argparse.Namespace) -> int:
    print(f"tvm_trt {__version__}")
    checks = {
        "TVM": _tvm,
        "C++ compiler": linker,
        "Reference executor": _reference,
        "TensorRT": _tensorrt,
        "GPU": _gpu,
    }
    passed = [_report(title, check) for title, check in checks.items()]
    return 0 if all(passed) and _report("Engine", _engine) else 1


def _report(title: str, check: Callable[[], str]) -> bool:
    try:
        print(f"ok       {title}: {check()}")
    except TvmTrtError as error:
        print(f"problem  {title}: {error}")
        return False
    return True


def _tvm() -> str:
    frontend()
    import tvm

    return f"{tvm.__version__}, with {str(bridge.installed_frontend()).title()}"


def _reference() -> str:
    from tvm_trt_runtime.reference.executor import ReferenceExecutor  # noqa: F401, I001
    import onnxruntime

    return f"onnxruntime {onnxruntime.__version__}"


def _tensorrt() -> str:
    from tvm_trt_runtime.tensorrt.api import VERSION

    return VERSION


def _gpu() -> str:
    return driver.device(0).description


def _engine() -> str:
    from tvm_trt_runtime.tensorrt.executor import TensorRtExecutor

    x, doubled = Tensor("float32", (4,)), Tensor("float32", (4,))
    subgraph = Subgraph((x,), (Node(Binary("add"), (x, x), (doubled,)),), (doubled,))
    data, result = np.arange(4, dtype=np.float32), np.zeros(4, np.float32)
    inputs, outputs = ([Buffer(array.ctypes.data, array.shape, None)] for array in (data, result))
    TensorRtExecutor(subgraph).run(inputs, outputs, 0)
    if not np.array_equal(result, 2 * data):
        raise ExecutionError(f"a small engine doubled {data} to {result}")
    return "a small one builds and gives the right values"
