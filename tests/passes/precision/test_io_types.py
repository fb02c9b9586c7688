import numpy as np
import pytest
from onnx import TensorProto

import tvm_trt
from tests.support import ir
from tests.support.cases import Case, Dynamic
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.precision import (
    LOW_TYPES,
    Net,
    compile_and_load,
    nodes_of,
    original_outputs,
    partitioned,
)
from tvm_trt_runtime.ir.dtypes import to_numpy


def awkward_outputs():
    """An input that is cast straight to an output, and an output that also feeds a node."""
    net = Net(x=random(3, 8), counts=random(3, dtype="int32"))
    hidden = net.Relu("hidden", net.dense("fc", "x", 8, 8))
    outputs = [
        hidden,
        net.dense("head", hidden, 8, 2),
        net.Cast("half", "x", to=TensorProto.FLOAT16),
        net.Cast("same", "x", to=TensorProto.FLOAT),
        net.Add("doubled", "counts", "counts"),
    ]
    return net, net.model(*outputs), outputs


@pytest.mark.parametrize(("precision", "keep"), [("fp16", True), ("fp16", False), ("bf16", False)])
def test_both_modes_keep_every_name(precision, keep, executor):
    net, model, names = awkward_outputs()
    options = tvm_trt.Options(precision=precision, keep_io_types=keep)
    loaded, report = compile_and_load(model, options, executor)

    def retyped(array):
        is_changed = array.dtype == np.float32 and not keep
        return array.astype(to_numpy(LOW_TYPES[precision])) if is_changed else array

    outputs = loaded.run({name: retyped(array) for name, array in net.inputs.items()})
    assert list(outputs) == names
    assert not report.fallbacks
    for actual, expected in zip(outputs.values(), original_outputs(model, net.inputs), strict=True):
        assert_close(actual, retyped(expected), TOLERANCE[LOW_TYPES[precision]])


def test_low_inputs_and_outputs_need_no_cast():
    net = Net(x=random(1, 3, 4, 4))
    model = net.model(net.Relu("relu", net.Conv("conv", "x", random(2, 3, 1, 1))))
    (subgraph,), _ = partitioned(model, precision="fp16", keep_io_types=False)
    assert not nodes_of(subgraph, "cast")


def test_a_dynamic_module_is_retyped_without_being_changed(executor):
    def build(x):
        wide = ir.cast(ir.op.tanh(x), "float64")
        return ir.op.tanh(ir.cast(ir.op.add(wide, wide), "float32"))

    case = Case("dynamic", build, [Dynamic(("n", 8), random(2, 8), random(5, 8))])
    mod = ir.module(case)
    before = str(mod)
    samples = [{"x0": feed[0]} for feed in case.feeds()]
    options = tvm_trt.Options(precision="fp16", keep_io_types=False, samples=samples)
    result = tvm_trt.verify(mod, options, executor=executor)
    assert result.passed, str(result)
    first, last = tvm_trt.partition_report(
        tvm_trt.partition_for_tensorrt(mod, options=options)
    ).partitions
    assert (first.inputs[0].dtype, last.outputs[0].dtype) == ("float16", "float16")
    assert str(mod) == before
