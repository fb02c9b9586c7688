"""A chain of matrix products with named weights, in whichever IR is installed."""

import platform

import numpy as np
import tvm

import tvm_trt
from tvm_trt.building import build
from tvm_trt.targets import resolve_target
from tvm_trt_runtime import bridge

IS_RELAX = bridge.installed_frontend() == "relax"
# Some builds of TVM with Relay take a bare "llvm" for another processor.
HOST = "llvm" if IS_RELAX else f"llvm -mtriple={platform.machine()}-linux-gnu"


def chain_weights(layers, width):
    """Positive, so that neither a root nor a relative error meets a value near zero."""
    generator = np.random.default_rng(0)
    scale = np.float32(2 / width)
    return {f"w{i}": generator.random((width, width), np.float32) * scale for i in range(layers)}


def chain_result(x, weights):
    for index, weight in enumerate(weights.values()):
        x = (np.sqrt(x) if index == 1 else x) @ weight
    return x


def export_chain(path, weights, max_rows, target):
    """After the first product comes a root in float64, which TVM computes between two engines."""
    width = len(weights["w0"])
    options = tvm_trt.Options(shapes={"x": ((1, width), (max_rows, width), (max_rows, width))})
    mod = (_relax_module if IS_RELAX else _relay_module)(list(weights), width)
    mod = tvm_trt.partition_for_tensorrt(mod, weights, options=options)
    build(mod, resolve_target(target)).export(path)


def _products(x, variables, matmul, sqrt):
    for index, variable in enumerate(variables):
        x = matmul(sqrt(x.astype("float64")).astype("float32") if index == 1 else x, variable)
    return x


def _relax_module(names, width):
    from tvm import relax

    x = relax.Var("x", relax.TensorType([tvm.ir.Var("rows", "int64"), width], "float32"))
    variables = [relax.Var(name, relax.TensorType([width, width], "float32")) for name in names]
    builder = relax.BlockBuilder()
    with builder.function("main", [x, *variables]):
        with builder.dataflow():
            result = builder.emit_output(_products(x, variables, relax.op.matmul, relax.op.sqrt))
        builder.emit_func_output(result)
    return builder.get()


def _relay_module(names, width):
    from tvm import relay

    x = relay.var("x", shape=(relay.Any(), width))
    variables = [relay.var(name, shape=(width, width)) for name in names]
    result = _products(x, variables, relay.nn.matmul, relay.sqrt)
    return tvm.IRModule.from_expr(relay.Function([x, *variables], result))
