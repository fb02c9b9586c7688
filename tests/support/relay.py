"""Builds and checks Relay cases."""

import numpy as np
import tvm
from tvm import relay

import tvm_trt
from tests.support.cases import assert_table_agrees, check_case
from tests.support.machine import QUICK_LLVM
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
        machine = tvm.runtime.vm.VirtualMachine(
            relay.vm.compile(copy, target=QUICK_LLVM), tvm.cpu()
        )

    def flatten(result):
        if isinstance(result, tvm.nd.NDArray):
            return [to_numpy(result)]
        return [leaf for item in result for leaf in flatten(item)]

    return lambda *arrays: flatten(machine.run(*(from_numpy(array, None) for array in arrays)))


def match(mod, patterns):
    return relay.transform.MergeComposite(patterns)(relay.transform.InferType()(mod))


def stock_passes(mod, patterns, include_non_call_ops=False):
    codegen = patterns[0][0].partition(".")[0] if patterns else "tvm_trt"
    mod = relay.transform.AnnotateTarget(codegen, include_non_call_ops)(match(mod, patterns))
    mod = relay.transform.PartitionGraph()(relay.transform.MergeCompilerRegions()(mod))
    return relay.transform.InferType()(mod)


def ops_outside(mod):
    """The ops that main calls itself, in no composite or partition."""
    found = []

    class Visitor(relay.ExprVisitor):
        def visit_call(self, call):
            if isinstance(call.op, tvm.ir.Op):
                found.append(call.op.name)
            for argument in call.args:
                self.visit(argument)

    Visitor().visit(mod["main"].body)
    return found


def unmatched_ops(mod):
    return ops_outside(match(mod, tvm_trt.pattern_table()))


def check(case, executor):
    mod = module(case)
    assert_table_agrees(mod, unmatched_ops(mod))
    return check_case(case, mod, plain_tvm, executor)
