"""Log-softmax keeps the digits of a near-certain class, also where it is written out."""

import numpy as np
import pytest

import tvm_trt
from tests.support.machine import target_for
from tests.support.onnx import Case, build, check

WRITTEN_OUT = """peak = ReduceMax(x, AXES) s = Sub(x, peak) e = Exp(s) total = ReduceSum(e, AXES)
    log = Log(total) y = Sub(s, log)"""


@pytest.mark.parametrize(
    ("kind", "dtype", "gap", "axes"),
    [("float16", "float16", 10, [0]), ("float", "float32", 18, [0, -1]), ("double", "f8", 40, [1])],
)
def test_a_near_certain_class_is_not_rounded_to_zero(kind, dtype, gap, axes, executor, tmp_path):
    body = WRITTEN_OUT.replace("AXES", "{" + ",".join(map(str, axes)) + "}")
    source = build(Case("m", f"{kind}[n,3] x", body))
    tvm_trt.compile(source, target=target_for(executor)).export(tmp_path / "model.so")
    x = np.array([[0, -gap, -gap], [-gap, -gap, -gap]], dtype)
    expected = x - np.logaddexp.reduce(x.astype("float64"), tuple(axes), keepdims=True)
    actual = tvm_trt.load(tmp_path / "model.so", executor).run({"x": x})["y"]
    assert actual[0, 0] < 0
    np.testing.assert_allclose(actual, expected, rtol=2e-3)


def test_graphs_that_only_resemble_it_keep_their_meaning(executor):
    body = """peak = ReduceMax(x, {0}) s = Sub(x, peak) e = Exp(s)
        rows = ReduceSum(e, {1}) log = Log(rows) y_other_axis = Sub(s, log)
        total = ReduceSum(e, {0}) log2 = Log(total) y_unshifted = Sub(x, log2) y = Sub(s, log2)
        z = Neg(x) t = Sub(z, peak) e3 = Exp(t) total3 = ReduceSum(e3, {0}) log3 = Log(total3)
        y_other_peak = Sub(t, log3) y_other_sum = Sub(s, log3)
        flat = ReduceMax<keepdims=0>(x, {1}) u = Sub(x, flat) e4 = Exp(u)
        total4 = ReduceSum<keepdims=0>(e4, {1}) log4 = Log(total4) y_dropped_axis = Sub(u, log4)"""
    check(Case("m", "float[3,3] x", body), executor)
