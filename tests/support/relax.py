"""Builds and checks Relax cases."""

import numpy as np
import tvm
import tvm_ffi
from tvm import relax

import tvm_trt
from tests.support.cases import assert_table_agrees, check_case
from tests.support.machine import QUICK_LLVM
from tvm_trt.relax.empty_slices import with_empty_slices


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
    machine = relax.VirtualMachine(tvm.compile(mod, QUICK_LLVM), tvm.cpu())

    def flatten(result):
        if isinstance(result, tvm.runtime.Tensor):
            return [result.numpy()]
        return [leaf for item in result for leaf in flatten(item)]

    return lambda *arrays: flatten(machine["main"](*map(tvm.runtime.tensor, arrays)))


def stock_passes(mod, patterns):
    return relax.transform.MergeCompositeFunctions()(
        relax.transform.FuseOpsByPattern(patterns)(mod)
    )


def calls_in(function):
    calls = []
    tvm_ffi.structural_walk(function.body, (relax.Call, calls.append))
    return [call for call in calls if isinstance(call.op, tvm.ir.Op)]


def ops_outside(mod):
    """The ops that main calls itself, in no composite or partition."""
    return [call.op.name.removeprefix("relax.") for call in calls_in(mod["main"])]


def unmatched_ops(mod):
    """Nothing is fused, since TVM cannot do that to all dynamic shapes."""
    matched = set()

    def noting(check):
        return lambda found: bool(check(found) and matched.update(found.matched_bindings.values()))

    table = [(each.name, each.pattern, {}, noting(each.check)) for each in tvm_trt.pattern_table()]
    relax.transform.FuseOpsByPattern(table)(mod)
    left = (call for call in calls_in(mod["main"]) if call not in matched)
    return [call.op.name.removeprefix("relax.") for call in left]


def check(case, executor):
    mod = module(case)
    # TVM declares a negative size for some slices, which no back end could be given.
    assert_table_agrees(mod, unmatched_ops(with_empty_slices(mod)))
    return check_case(case, mod, plain_tvm, executor)
