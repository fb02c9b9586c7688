"""Looks at the kernels that TVM compiles for a GPU, and runs them from CUDA graphs."""

import re

import numpy as np

import tvm_trt
from tests.support.checks import assert_close
from tvm_trt_runtime.bridge.bytecode import modules_in, obstacle
from tvm_trt_runtime.cuda.graphs.graph_cache import CALLS_TO_SETTLE


def assert_parallel(compiled):
    """There are CUDA kernels, and each shares its work among the threads of a block."""
    modules = modules_in(compiled._executable.mod)
    source = "".join(each.inspect_source("cuda") for each in modules if each.kind == "cuda")
    kernels = re.findall(r'^extern "C" __global__ [^;]*?\{$.*?^\}', source, re.M | re.S)
    assert kernels
    assert [kernel for kernel in kernels if "threadIdx" not in kernel] == []


def obstacle_in(executable):
    """Without a GPU a library with CUDA kernels does not load, so this takes it as compiled."""
    host_code = [each for each in modules_in(executable.mod) if each.kind == "llvm"]
    code = "".join(each.inspect_source("ll") for each in host_code).encode()
    return obstacle(executable.mod, code.__contains__)


def check_replays(compiled, feeds, oracle, tolerance, folder, reason=None):
    """Call a model until graphs serve it, with other values in each call of equal shapes."""
    compiled.export(folder / "model.so")
    model = tvm_trt.load(folder / "model.so", "tensorrt")
    names = [spec.name for spec in model.inputs]
    for feed in feeds:
        for call in range(CALLS_TO_SETTLE):
            arrays = [np.roll(array, 5 * call) for array in feed]
            outputs = model.run(dict(zip(names, arrays, strict=True)))
            for actual, wanted in zip(outputs.values(), oracle(*arrays), strict=True):
                assert_close(actual, wanted, tolerance)
    assert model.why_no_cuda_graph() == reason
    assert reason or model._runner.graphs.count() > 0
