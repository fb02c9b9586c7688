"""The rewrites that pick TensorRT's faster kernels apply where they should, and keep the values."""

import math

import numpy as np
import pytest

import tvm_trt
from tests.support import onnx as cases
from tests.support.checks import TOLERANCE, assert_close
from tests.support.onnx import Case
from tests.support.precision import compile_and_load, partitioned
from tvm_trt_runtime.reference.executor import ReferenceExecutor
from tvm_trt_runtime.tensorrt.build.passes import applicable_forms, prepared

FP16 = tvm_trt.Options(precision="fp16")
DENSE = "a = MatMul(x, w16x32)  b = Add(a, w32)"
GELU = "g = Gelu(b)  y = MatMul(g, w32x16)"
PADDED = "pads=[1, 1, 1, 1]"


def dense(name, shape, rest):
    runs = ({"n": 5}, {"n": 2}) if "n" in shape else ({},)
    return Case(name, f"float[{shape}, 16] x", f"{DENSE}  {rest}", 20, runs=runs)


def upsampled(name, mode, scale=2.0):
    body = f"""big = Resize<{mode}>(x, , {{1.0, 1.0, 2.0, {scale}}})
        c = Conv<{PADDED}>(big, w72x64x3x3, w72)  d = Add(c, big_skip)  y = Relu(d)"""
    return Case(name, f"float[2, 64, 5, 6] x, float[2, 72, 10, {int(6 * scale)}] big_skip", body)


def grouped(name, channels, width, attributes=PADDED, batch=8):
    body = f"""c = Conv<group={channels // width}, {attributes}>(
        x, w{channels}x{width}x3x3, w{channels})  y = Relu(c)"""
    return Case(name, f"float[{batch}, {channels}, 48, 48] x", body)


def long(name, taps, attributes):
    body = f"""c = Conv(x, w96x8x1)  d = Conv<group=2, {attributes}>(c, w96x48x{taps}, w96)
        y = Relu(d)"""
    return Case(name, "float[2, 8, 99] x", body)


def squeezed(name, shape, rest="m = GlobalAveragePool(r)  y = Conv(m, w8x64x1x1)"):
    # The sum of an image is beyond float16.
    body = f"c = Conv(x, w64x8x1x1)  s = Add(c, #400.0)  r = Relu(s)  {rest}"
    return Case(name, f"float[{shape}] x", body)


def biased(name, mask):
    body = f"""{mask}  t = Transpose<perm=[0, 1, 3, 2]>(k)  small = Mul(q, #0.125)
        s = MatMul(small, t)  m = Add(s, mask)  p = Softmax(m)  y = MatMul(p, v)"""
    return Case(name, ", ".join(f"float[2, 3, 49, 32] {each}" for each in "qkv"), body)


IMAGE = "t = Transpose<perm=[0, 2, 1]>(b)  i = Reshape(t, {2, 32, 3, 4})"
CHANNEL_NORM = """c = Conv(x, w16x8x1x1)  t = Transpose<perm=[0, 2, 3, 1]>(c)
    n = LayerNormalization(t, w16, w16b)  i = Transpose<perm=[0, 3, 1, 2]>(n)
    y = Conv(i, w8x16x2x2)"""
ASYMMETRIC = 'coordinate_transformation_mode="asymmetric", nearest_mode='
# For each form, the cases that it changes and those that it leaves.
FORMS = {
    "gelu_without_erf": (
        [dense("gelu", "2, 12", GELU), dense("any_length", "2, n", GELU)],
        [dense("gated", "2, 12", "g = Gelu(b)  m = Mul(g, w12x32)  y = MatMul(m, w32x16)")],
    ),
    "flatten_rows": (
        [
            dense("four_axes", "2, 3, 4", "r = Relu(b)  c = MatMul(r, w32x16)  y = Add(c, x)"),
            dense("silu", "2, 12", "s = Sigmoid(b)  y = Mul(b, s)  y_early = Identity(a)"),
            dense("by_row", "2, 12", "s = Tanh(b)  y = Mul(s, w12x1)"),
        ],
        [dense("relu", "2, 12", "y = Relu(b)"), dense("any_rows", "2, 3, n", "y = Tanh(b)")],
    ),
    "split_tokens_first": (
        [dense("to_image", "2, 12", f"{IMAGE}  y = Conv<group=32, {PADDED}>(i, w32x1x3x3)")],
        [dense("more_channels", "2, 12", f"{IMAGE.replace('32, 3', '48, 2')}  y = Relu(i)")],
    ),
    "multiply_patches": (
        [Case("features", "float[2, 16, 8, 12] x", "y = Conv<strides=[4, 4]>(x, w8x16x4x4, w8)")],
        [Case("halving", "float[2, 16, 8, 12] x", "y = Conv<strides=[2, 2]>(x, w8x16x2x2, w8)")],
    ),
    "convolve_before_upsampling": (
        [upsampled("floor", f'{ASYMMETRIC}"floor"'), upsampled("centred", 'mode="nearest"')],
        [
            upsampled("shifted", f'{ASYMMETRIC}"ceil"'),
            upsampled("linear", 'mode="linear"'),
            upsampled("tripled", f'{ASYMMETRIC}"floor"', 3.0),
        ],
    ),
    "fold_long_kernel": (
        [
            long("positions", 128, "pads=[64, 64]"),
            long("uneven_rows", 41, "pads=[3, 0], strides=[4]"),
        ],
        [long("short", 31, "pads=[15, 15]"), long("dilated", 41, "dilations=[2]")],
    ),
    "flatten_pixels": (
        [Case("channel_norm", "float[2, 8, 5, 6] x", CHANNEL_NORM)],
        [dense("token_norm", "2, 3, 4", "y = LayerNormalization(b, w32a, w32b)")],
    ),
    "widen_groups": (
        [grouped("of_four", 64, 4), grouped("seven_groups", 56, 8, "strides=[2, 1]", 10)],
        [grouped("few_pixels", 32, 4, batch=1)],
    ),
    "pool_before_mean": (
        [
            squeezed("two_steps", "6, 8, 56, 50"),
            squeezed("one_step", "90, 8, 14, 14", "y = ReduceMean<keepdims=0>(r, {2, 3})"),
        ],
        [squeezed("prime", "6, 8, 53, 53")],
    ),
    "store_mask": (
        [
            biased("turned", "mask = Transpose<perm=[2, 0, 1]>(w49x49x3)"),
            biased("repeated", "e = Expand(w3x1x49, {2, 3, 49, 49})  mask = Add(e, w49x1)"),
        ],
        [biased("computed", "mask = ReduceMax(q, {3})")],
    ),
}
CHANGED, LEFT = (
    [pytest.param(form, case, id=case.name) for form, both in FORMS.items() for case in both[side]]
    for side in (0, 1)
)


def subgraph_of(model):
    (subgraph,), _ = partitioned(model, precision="fp16")
    return subgraph


@pytest.mark.parametrize(("form", "case"), CHANGED)
def test_the_form_keeps_the_values(form, case):
    plain = subgraph_of(model := cases.build(case))
    assert form in applicable_forms([plain])
    feed = cases.feed(model, case.runs[0])
    inputs = [feed[tensor.name] for tensor in plain.inputs]
    new = prepared(plain, refittable=False).subgraph
    results = (ReferenceExecutor(each).evaluate(inputs) for each in (new, plain))
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected, 3e-3)


@pytest.mark.parametrize(("form", "case"), LEFT)
def test_what_does_not_fit_is_left(form, case):
    assert form not in applicable_forms([subgraph_of(cases.build(case))])


@pytest.mark.parametrize(("form", "case"), CHANGED)
def test_its_engine_is_right(form, case, executor, caplog):
    loaded, _ = compile_and_load(model := cases.build(case), FP16, executor)
    for feed in (cases.feed(model, run) for run in case.runs):
        expected = cases.oracle(model).run(None, feed)
        for actual, wanted in zip(loaded.run(feed).values(), expected, strict=True):
            assert_close(actual, wanted, TOLERANCE["float16"])
    assert "fusions" not in caplog.text


@pytest.mark.parametrize("rows", ["248", "n"])
def test_gelu_of_every_finite_half(rows, executor):
    """Within a step of float16, or the fit's own error."""
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    x = every[np.isfinite(every)].astype(np.float32).reshape(8, 248, 32)
    constants = {"unit": np.eye(32, dtype=np.float32)}
    body = "a = MatMul(x, unit)  g = Gelu(a)  y = MatMul(g, unit)"
    model = cases.build(Case("gelu", f"float[8, {rows}, 32] x", body, 20, constants=constants))
    if executor == "tensorrt":
        actual = compile_and_load(model, FP16, executor)[0].run({"x": x})["y"]
    else:
        (actual,) = ReferenceExecutor(prepared(subgraph_of(model), False).subgraph).evaluate([x])
    expected = x * (1 + np.vectorize(math.erf)(x.astype("f8") / math.sqrt(2))) / 2
    assert "gelu_without_erf" in applicable_forms([subgraph_of(model)])
    np.testing.assert_allclose(actual, expected, rtol=2**-10, atol=5e-5)
