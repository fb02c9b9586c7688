"""Float32 products keep their digits, though TensorRT cuts the operands to 11 bits."""

import dataclasses

import numpy as np
import pytest

import tvm_trt
from tests.support import onnx as models
from tests.support.checks import assert_close
from tests.support.machine import target_for
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.ir.dataflow import is_product
from tvm_trt_runtime.reference.executor import ReferenceExecutor
from tvm_trt_runtime.tensorrt.build.passes import prepared

# TF32 is a hundred times as far off.
DIGITS = 5e-6
EXACT = tvm_trt.Options(tf32=False, dims={"n": (1, 3, 40)})
CASES = [
    models.Case(name, inputs, body, runs=[{"n": 3}, {"n": 37}])
    for name, inputs, body in (
        ("dense", "float[n,64] x", "y = Gemm <transB=1> (x, w48x64, w48)"),
        ("dynamic_depth", "float[2,16,n] x, float[2,n,24] z", "y = MatMul(x, z)"),
        (
            "chain",
            "float[n,8,9,9] x",
            "a = Conv(x, w8x8x3x3) b = Relu(a) y = Conv(b, w4x8x3x3, w4)",
        ),
        ("groups", "float[2,12,n] x", "y = Conv <group=3, pads=[1,1]> (x, w9x4x3, w9)"),
        ("transposed", "float[n,8,5,5] x", "y = ConvTranspose <group=2> (x, w8x3x2x2, w6)"),
    )
]


def compiled(model, folder, options):
    tvm_trt.compile(model, options, "llvm").export(folder / "model.so")
    (subgraph,) = Library(folder / "model.so").bundle.subgraphs
    return subgraph


def as_tf32(subgraph, feed):
    """Its first output, if each product cuts its operands off as tensor cores do."""
    values = {tensor: feed[tensor.name] for tensor in subgraph.inputs}
    for node in subgraph.nodes:
        operands = {t: t.weight.data if t.weight else values[t] for t in node.inputs}
        for tensor in node.inputs[:2] if is_product(node) else ():
            operands[tensor] = (operands[tensor].view("int32") & ~0x1FFF).view("float32")
        free = {t: dataclasses.replace(t, weight=None) for t in operands if t.dtype == "float32"}
        free |= {t: t for t in operands if not (t in free or t.weight)}
        step = dataclasses.replace(node, inputs=tuple(free.get(t, t) for t in node.inputs))
        alone = type(subgraph)(tuple(free.values()), (step,), node.outputs, {})
        results = ReferenceExecutor(alone).evaluate([operands[t] for t in free])
        values.update(zip(node.outputs, results, strict=True))
    return values[subgraph.outputs[0]]


@models.over(CASES)
def test_products_keep_their_digits(case, executor):
    model = models.build(case)
    loaded = tvm_trt.compile(model, EXACT, target_for(executor)).load(executor)
    for feed in (models.feed(model, run) for run in case.runs):
        assert_close(loaded.run(feed)["y"], models.oracle(model).run(None, feed)[0], DIGITS)


def test_a_small_network_keeps_them_unasked(executor, caplog, tmp_path):
    body = "a = Conv(x, w2x2x3x3, w2) b = Relu(a) y = Conv(b, w2x2x3x3b)"
    model = models.build(models.Case("small", "float[1,2,8,8] x", body))
    feed = models.feed(model, {})
    (expected,) = models.oracle(model).run(None, feed)
    if executor == "reference":
        plain = compiled(model, tmp_path, tvm_trt.Options())
        assert np.abs(as_tf32(plain, feed) - expected).max() > 100 * DIGITS * expected.max()
        actual = as_tf32(prepared(plain, refittable=False).subgraph, feed)
    else:
        actual = tvm_trt.compile(model, target="cuda").load().run(feed)["y"]
    assert_close(actual, expected, DIGITS)
    assert not caplog.records


@pytest.mark.parametrize("size", ["1,8,64,64", "n,8,4,4"])
def test_other_networks_pay_nothing(size, tmp_path):
    model = models.build(models.Case("large", f"float[{size}] x", "y = Conv(x, w8x8x3x3)"))
    plain = compiled(model, tmp_path, tvm_trt.Options())
    assert len(prepared(plain, refittable=False).subgraph.nodes) == len(plain.nodes)


def test_values_beyond_float16_and_infinities_come_through(executor):
    model = models.build(models.Case("edges", "float[4,1] x, float[1,3] z", "y = MatMul(x, z)"))
    feed = {
        "x": np.float32([[1e20], [-1e-20], [np.inf], [1.0001]]),
        "z": np.float32([[3, -1e9, 7]]),
    }
    loaded = tvm_trt.compile(model, tvm_trt.Options(tf32=False), target_for(executor)).load(
        executor
    )
    np.testing.assert_allclose(loaded.run(feed)["y"], feed["x"] @ feed["z"], rtol=2e-3)
    feed = {
        "x": np.float32([[1], [-1.0001], [0.9999], [3]]),
        "z": np.float32([[np.inf, -np.inf, 2]]),
    }
    np.testing.assert_allclose(loaded.run(feed)["y"], feed["x"] @ feed["z"], rtol=DIGITS)


def test_low_precision_products_are_left_alone(tmp_path):
    model = models.build(CASES[0])
    half = compiled(model, tmp_path, dataclasses.replace(EXACT, precision="fp16"))
    assert sum(map(is_product, half.nodes)) == 1


def test_weights_can_still_be_replaced(executor):
    model = models.build(CASES[0])
    loaded = tvm_trt.compile(model, EXACT, target_for(executor)).load(executor, refittable=True)
    loaded.refit({"w48x64": np.eye(48, 64, dtype="float32"), "w48": np.zeros(48, "float32")})
    feed = models.feed(model, {"n": 3})
    assert_close(loaded.run(feed)["y"], feed["x"][:, :48], DIGITS)
