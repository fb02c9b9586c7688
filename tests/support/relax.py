"""Builds and checks Relax cases."""

import numpy as np
import tvm
from tvm import relax

from tests.support.cases import check_case


def const(array, dtype=None):
    """Unlike `relax.const`, this keeps int64."""
    return relax.const(tvm.runtime.tensor(np.asarray(array, dtype)))


def module(case):
    sizes = {}

    def size(dim):
        return sizes.setdefault(dim, tvm.ir.Var(dim, "int64")) if isinstance(dim, str) else dim

    params = [
        relax.Var(f"x{index}", relax.TensorType(list(map(size, shape)), dtype))
        for index, (shape, dtype) in enumerate(case.signature())
    ]
    builder = relax.BlockBuilder()
    with builder.function("main", params):
        with builder.dataflow():
            result = case.build(*params)
            result = builder.emit_output(
                relax.Tuple(result) if isinstance(result, list) else result
            )
        builder.emit_func_output(result)
    return builder.get()


def plain_tvm(mod):
    """The module as a function of NumPy arrays, compiled by TVM alone."""
    mod = relax.transform.DecomposeOpsForInference()(mod)
    machine = relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())

    def flatten(result):
        if isinstance(result, tvm.runtime.Tensor):
            return [result.numpy()]
        return [leaf for item in result for leaf in flatten(item)]

    return lambda *arrays: flatten(machine["main"](*map(tvm.runtime.tensor, arrays)))


def check(case, executor):
    return check_case(case, module(case), plain_tvm, executor)
