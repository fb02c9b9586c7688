"""The least forms of grouped convolutions that TensorRT gets wrong without a workaround."""

import pytest

import tvm_trt
from tests.support import onnx as models
from tests.support.checks import TOLERANCE, assert_close
from tests.support.machine import target_for
from tvm_trt_runtime.cuda.graphs.graph_cache import CALLS_TO_SETTLE
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.reference.executor import ReferenceExecutor
from tvm_trt_runtime.tensorrt.build.passes import prepared
from tvm_trt_runtime.tensorrt.build.plans import obtain_plan
from tvm_trt_runtime.tensorrt.build.revision import REVISION, is_outdated
from tvm_trt_runtime.tensorrt.profiles import candidates_ahead_of_time

RUNS = ({"n": 3, "t": 12}, {"n": 2, "t": 9})


def case(name, inputs, body):
    return models.Case(name, inputs, body, runs=RUNS)


CASES = [
    case(
        "crashes_when_specialized",
        "float[n,16,t] x",
        "y = ConvTranspose <group=2, strides=[2], pads=[1,1]> (x, w16x9x4, w18)",
    ),
    case(
        "writes_one_item_of_the_batch",
        "float[n,16,t] x",
        "y = ConvTranspose <group=16, strides=[2]> (x, w16x1x2)",
    ),
    case(
        "cropped_volume",
        "float[n,8,t,5,4] x",
        "y = ConvTranspose <group=4, strides=[3,1,2], pads=[1,0,1,1,2,0]> (x, w8x3x3x2x1)",
    ),
    case(
        "dilated",
        "float[n,8,t,6] x",
        "y = ConvTranspose <group=2, dilations=[2,3], pads=[1,0,0,2]> (x, w8x5x3x2)",
    ),
    case(
        "computed_kernel",
        "float[n,8,t,6] x, float[8,2,3,3] k",
        "y = ConvTranspose <group=2, strides=[2,2]> (x, k)",
    ),
    case(
        "residual_block",
        "float[n,32,t,14,15] x",
        """a = Relu(x)
        b = Conv <group=32, pads=[0,1,1,0,1,1]> (a, w32x1x1x3x3)
        c = Add(a, b)
        y = Conv(c, w48x32x3x3x3)""",
    ),
    case(
        "deconvolution_before_a_cast",
        "float16[1,32,28,28] x",
        """k = Cast <to=10> (w32x1x3x3)
        a = ConvTranspose <group=32, strides=[2,2]> (x, k)
        b = Cast <to=1> (a)
        c = Abs(b)
        y = Conv(c, w48x32x3x3)""",
    ),
]


def exported(model, executor, folder, precision="fp32"):
    options = tvm_trt.Options(precision=precision)
    tvm_trt.compile(model, options, target_for(executor)).export(folder / "model.so")
    return folder / "model.so"


@models.over(CASES)
def test_the_workaround_applies_and_changes_no_value(case, tmp_path):
    model = models.build(case)
    (plain,) = Library(exported(model, "reference", tmp_path)).bundle.subgraphs
    guarded, _ = prepared(plain, refittable=False)
    assert [node.op for node in guarded.nodes] != [node.op for node in plain.nodes]
    assert is_outdated(1, plain) and not is_outdated(REVISION, plain)
    for run in RUNS:
        feed = models.feed(model, run)
        arrays = [feed[tensor.name] for tensor in plain.inputs]
        actual, expected = (ReferenceExecutor(g).evaluate(arrays)[0] for g in (guarded, plain))
        assert_close(actual, expected, 1e-5)
    assert obtain_plan(plain, candidates_ahead_of_time(plain), "none").data


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@models.over(CASES)
def test_every_call_is_right(case, precision, tmp_path):
    model = models.build(case)
    loaded = tvm_trt.load(exported(model, "tensorrt", tmp_path, precision))
    tolerance = TOLERANCE["tensorrt" if precision == "fp32" else "float16"]
    for feed in (models.feed(model, run) for run in RUNS):
        (expected,) = models.oracle(model).run(None, feed)
        for _ in range(CALLS_TO_SETTLE):
            assert_close(loaded.run(feed)["y"], expected, tolerance)
