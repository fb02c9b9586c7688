"""The same few ops in whichever IR is installed, for tests that serve both front ends."""

import numpy as np
import tvm

import tvm_trt
from tests.support.cases import Case, Dynamic
from tests.support.data import random
from tests.support.machine import FRONTEND, target_for

if FRONTEND == "relax":
    from tvm import relax
    from tvm.relax import op

    from tests.support.relax import check, const, module, ops_outside, plain_tvm, stock_passes
    from tvm_trt.relax.rules import RULES

    matmul, concat, transpose = op.matmul, op.concat, op.permute_dims
    cast = op.astype
else:
    from tvm import relay
    from tvm.relay import op

    from tests.support.relay import check, const, module, ops_outside, plain_tvm, stock_passes
    from tvm_trt.relay.rules import RULES

    matmul, concat, transpose = op.nn.matmul, op.concatenate, op.transpose
    cast = op.cast

__all__ = [
    "RULES", "cast", "check", "concat", "const", "matmul", "module", "op", "ops_outside",
    "plain_tvm", "stock_passes", "transpose",
]  # fmt: skip

IN_FLOAT64 = {"astype" if FRONTEND == "relax" else "cast": "float64", "sqrt": "float64"}


def root_in_tvm(x):
    """sqrt(|x|), in a dtype that TensorRT lacks."""
    return cast(op.sqrt(cast(op.abs(x), "float64")), "float32")


def two_engines(batch=2, width=8, seed=0):
    """A case in which TVM runs between two engines that share a weight."""
    weight = random(width, width, seed=seed) / np.float32(width**0.5)

    def build(x):
        shared = const(weight)
        return matmul(op.tanh(root_in_tvm(matmul(x, shared))), shared)

    def expected(x):
        return np.tanh(np.sqrt(np.abs(x @ weight))) @ weight

    # Products near zero would make the root sensitive to TF32, so the data is positive.
    weight = np.abs(weight)
    arrays = [
        np.abs(random(rows, width)) for rows in ((2, 5, 1) if isinstance(batch, str) else [batch])
    ]
    return Case("two", build, [Dynamic((batch, width), *arrays)], IN_FLOAT64, 2, expected)


def export_with_stock_calls(mod, path, executor, use_vm=False):
    """Build and export a partitioned module as a user of TVM would."""
    target = target_for(executor)
    if FRONTEND == "relax":
        built = tvm.compile(relax.transform.RunCodegen()(mod), target=target)
    else:
        built = relay.vm.compile(mod, target=target).mod if use_vm else relay.build(mod, target)
    built.export_library(str(path))


def named(expr):
    """Bind an expression, so that its users share it. Relay's graph form does that by itself."""
    return relax.BlockBuilder.current().emit(expr) if FRONTEND == "relax" else expr


def exported(case, folder, executor="reference", name="model.so", options=None):
    tvm_trt.compile(module(case), options, target_for(executor)).export(folder / name)
    return folder / name
