"""Relax's own passes may come before and after the partitioning."""

import numpy as np
import pytest
import tvm
from tvm.relax import transform

import tvm_trt
from tests.support import byoc, ir
from tests.support.cases import Dynamic
from tests.support.checks import assert_close

AFTERWARDS = [
    "CanonicalizeBindings", "ConvertToDataflow", "DeadCodeElimination", "DecomposeOpsForInference",
    "EliminateCommonSubexpr", "FoldConstant", "LambdaLift", "LegalizeOps", "Normalize",
    "ToNonDataflow",
]  # fmt: skip


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("TVM_TRT_EXECUTOR", "reference")


def assert_right(mod):
    (expected,) = ir.plain_tvm(byoc.padded_convolution())(byoc.IMAGE)
    assert_close(byoc.run(mod, byoc.IMAGE)[0], expected, 1e-4)


@pytest.mark.parametrize("name", AFTERWARDS)
def test_a_pass_after_ours(name):
    options = tvm_trt.Options(keep_in_tvm=["op:negative"])
    mod = tvm_trt.partition_for_tensorrt(byoc.padded_convolution(), options=options)
    tvm.relax.analysis.well_formed(mod)
    assert_right(getattr(transform, name)()(mod))


@pytest.mark.parametrize("bind_constants", [True, False])
def test_each_composite_as_a_partition(bind_constants):
    fuse = transform.FuseOpsByPattern(tvm_trt.pattern_table(), bind_constants, True)
    mod = fuse(byoc.padded_convolution())
    assert len(byoc.partitions(mod)) == 4
    assert_right(mod)


def test_the_codegen_may_run_twice():
    mod = tvm_trt.partition_for_tensorrt(
        byoc.padded_convolution(), options=tvm_trt.Options(keep_in_tvm=["op:negative"])
    )
    fuse = transform.FuseOpsByPattern(tvm_trt.pattern_table(), annotate_codegen=True)
    mod = fuse(transform.RunCodegen()(mod))
    assert len(byoc.partitions(mod)) == 1
    assert_right(mod)


@pytest.mark.parametrize("name", ["ConvertToDataflow", "DeadCodeElimination", "FoldConstant"])
def test_tidying_keeps_the_options_that_only_our_pass_can_apply(name):
    mod = byoc.module(lambda x: ir.op.exp(ir.op.negative(ir.op.split(x, 2, 1)[0])), byoc.IMAGE)
    options = tvm_trt.Options(precision="fp16", keep_fp32=["op:exp"])
    mod = getattr(transform, name)()(tvm_trt.partition_for_tensorrt(mod, options=options))
    assert_close(byoc.run(mod, byoc.IMAGE)[0], np.exp(-byoc.IMAGE[:, :1]), 1e-2)


@pytest.mark.parametrize("batch", [1, "n"])
@pytest.mark.parametrize("then", [[], ["FoldConstant"], ["CanonicalizeBindings", "Normalize"]])
@pytest.mark.parametrize("first", ["DecomposeOpsForInference", "DeadCodeElimination"])
def test_a_decomposed_batch_norm_keeps_those_options_too(first, then, batch):
    def build(x):
        statistics = [ir.const(np.float32([1 + each, 2])) for each in range(4)]
        return ir.op.exp(ir.op.nn.batch_norm(x, *statistics, axis=1, training=False)[0])

    plain = byoc.module(build, Dynamic((batch, 2, 6, 6), byoc.IMAGE))
    options = tvm_trt.Options(precision="fp16", keep_fp32=["op:exp"])
    mod = tvm_trt.partition_for_tensorrt(plain, options=options)
    for name in (first, *then):
        mod = getattr(transform, name)()(mod)
    assert_close(byoc.run(mod, byoc.IMAGE)[0], ir.plain_tvm(plain)(byoc.IMAGE)[0], 1e-2)


def test_a_batch_norm_that_is_turned_from_training_to_inference_follows_that():
    statistics = [ir.const(np.float32([1 + each, 2])) for each in range(4)]
    mod = byoc.module(
        lambda x: ir.op.nn.batch_norm(x, *statistics, axis=1, training=True)[0], byoc.IMAGE
    )
    decomposed = transform.DecomposeOpsForInference()(tvm_trt.partition_for_tensorrt(mod))
    assert_close(byoc.run(decomposed, byoc.IMAGE)[0], ir.plain_tvm(mod)(byoc.IMAGE)[0], 1e-4)
