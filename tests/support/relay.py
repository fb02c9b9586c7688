"""Builds and checks Relay cases."""

import numpy as np
import tvm
from tvm import relay

from tests.support.cases import check_case
from tests.support.machine import LLVM
from tvm_trt_runtime.bridge.relay import from_numpy, to_numpy


def const(array, dtype=None):
    """Unlike `relay.const`, this keeps int64."""
    return relay.Constant(from_numpy(np.asarray(array, dtype), None))


def module(case):
    """Named sizes become `Any`."""
    params = [
        relay.var(
            f"x{index}",
            shape=[relay.Any() if isinstance(s, str) else s for s in shape],
            dtype=dtype,
        )
        for index, (shape, dtype) in enumerate(case.signature())
    ]
    result = case.build(*params)
    if isinstance(result, relay.TupleWrapper):
        result = result.astuple()
    body = relay.Tuple(result) if isinstance(result, list) else result
    return tvm.IRModule.from_expr(relay.Function(params, body))


def plain_tvm(mod):
    """The module as a function of NumPy arrays, compiled by TVM alone."""
    copy = tvm.IRModule(dict(mod.functions.items()), mod.type_definitions)
    with tvm.transform.PassContext(opt_level=1):
        machine = tvm.runtime.vm.VirtualMachine(relay.vm.compile(copy, target=LLVM), tvm.cpu())

    def flatten(result):
        if isinstance(result, tvm.nd.NDArray):
            return [to_numpy(result)]
        return [leaf for item in result for leaf in flatten(item)]

    return lambda *arrays: flatten(machine.run(*(from_numpy(array, None) for array in arrays)))


def check(case, executor):
    return check_case(case, module(case), plain_tvm, executor)
