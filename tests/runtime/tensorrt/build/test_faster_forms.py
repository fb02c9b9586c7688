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
from tvm_trt_runtime.tensorrt.build.rewrites.norms import has_large_instance_norm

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


def enlarged(name, shape, kernel, attributes):
    bias = f"w{8 if 'group' in attributes else kernel.split('x')[1]}"
    body = f"c = ConvTranspose<{attributes}>(x, w{kernel}, {bias})  r = Relu(c)  y = Add(r, c)"
    return Case(name, f"float[{shape}] x", body)


def shuffled(name, mode, channels=8):
    body = f"""c = Conv<{PADDED}>(x, w{9 * channels}x8x3x3, w{9 * channels})
        d = DepthToSpace<blocksize=3, mode="{mode}">(c)  y = LeakyRelu(d)"""
    return Case(name, "float[2, 8, 5, 6] x", body)


def sound(name, convolution, length=50):
    body = f"a = Conv(x, w16x8x3, w16)  b = LeakyRelu(a)  c = {convolution}  y = Relu(c)"
    return Case(name, f"float[2, 8, {length}] x", body)


def relative(name, places, gather="GatherElements<axis=-1>(s, places)", rest="y = Neg(g)"):
    """The indices are too many to be folded at compile time."""
    body = f"""s = MatMul(x, w16x100)  d = Sub(rows, columns)  e = Clip(d, #-60, #30)
        {places}  g = {gather}  {rest}"""
    constants = {"rows": np.arange(300)[:, None], "columns": np.arange(280)}
    return Case(name, "float[2, 3, 300, 16] x", body, constants=constants)


def embedded(name, shape, width):
    body = f"e = Gather(w300x{width}, ids)  y = MatMul(e, w{width}x8)"
    sizes = [9 if each == "n" else int(each) for each in shape.split(", ")]
    ids = np.random.default_rng(0).integers(-300, 300, sizes)
    return Case(name, f"int64[{shape}] ids", body, runs=({"ids": ids},))


def projected(name, scale):
    heads = "{0}2 = Reshape({0}1, {{2, 12, 2, 16}})  {0} = Transpose<perm=[0, 2, 1, 3]>({0}2)"
    body = f"""q1 = Mul(b, #{scale})  k1 = MatMul(x, w16x32k)  {heads.format("q")}
        {heads.format("k")}  s = Transpose<perm=[0, 1, 3, 2]>(k)  y = MatMul(q, s)"""
    return dense(name, "2, 12", body)


STACKED = "places = Expand(e, {2, 3, 300, 280})"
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
            dense("squashed", "2, 12", "s = Tanh(b)  y = Mul(b, s)  y_early = Identity(a)"),
            dense("by_row", "2, 12", "s = Tanh(b)  y = Mul(s, w12x1)"),
        ],
        [dense("sigmoid", "2, 12", "y = Sigmoid(b)"), dense("any_rows", "2, 3, n", "y = Tanh(b)")],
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
    "deconvolve_by_phases": (
        [
            enlarged("of_volumes", "2, 16, 3, 4, 5", "16x8x2x2x2", "strides=[2, 2, 2]"),
            enlarged("with_gaps", "2, 5, 3, 4, 5", "5x2x1x3x5", "strides=[2, 2, 3]"),
            enlarged("of_a_vocoder", "2, 16, 30", "16x8x8", "strides=[4], pads=[2, 2]"),
            enlarged("uneven", "2, 5, 30", "5x8x5", "strides=[3], pads=[0, 2]"),
            enlarged(
                "extended", "2, 8, 9", "8x8x3", "strides=[2], pads=[1, 1], output_padding=[1]"
            ),
        ],
        [
            enlarged("of_images", "2, 16, 5, 6", "16x8x2x2", "strides=[2, 2]"),
            enlarged("unstrided", "2, 16, 30", "16x8x2", "strides=[1]"),
            enlarged("in_groups", "2, 16, 30", "16x4x2", "strides=[2], group=2"),
        ],
    ),
    "shuffle_whole_pixels": (
        [shuffled("phases_last", "CRD")],
        [shuffled("phases_first", "DCR"), shuffled("to_colours", "CRD", 3)],
    ),
    "signal_as_column": (
        [
            sound("dilated_sound", "Conv<dilations=[3], pads=[4, 1], strides=[2]>(b, w8x16x5)"),
            sound("depthwise_sound", "Conv<group=16, pads=[30, 0]>(b, w16x1x31, w16b)"),
            sound("stretched_sound", "ConvTranspose<strides=[2], pads=[1, 0]>(b, w16x3x4)"),
        ],
        [sound("any_sound", "Conv(b, w8x16x5)", "n")],
    ),
    "store_indices": (
        [
            relative("of_queries", STACKED),
            relative("of_keys", STACKED, rest="y = Transpose<perm=[0, 1, 3, 2]>(g)"),
            relative("of_a_table", "", "Gather(w100x1, e)", "y = MatMul(g, w1x4) y2 = Neg(s)"),
        ],
        [Case("given", "float[9, 16] x, int64[3] at", "t = MatMul(x, w16x8)  y = Gather(t, at)")],
    ),
    "gather_whole_rows": (
        [embedded("tokens", "2, 9", 128), embedded("one_axis", "5", 64)],
        [embedded("narrow", "2, 9", 12), embedded("any_length", "2, n", 64)],
    ),
    "merge_qkv": ([projected("scaled_early", 0.25)], [projected("scaled_inexactly", 0.3)]),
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
            relative(
                "hides_nothing",
                "shown = Less(e, #31)",
                "MatMul(s, w100x280)",
                "h = Mul(g, #0.01)  m = Where(shown, h, #-1.0e4)  y = Softmax(m)",
            ),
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


@pytest.mark.parametrize(("pixels", "is_large"), [("40, 40, 40", True), ("160, 160", False)])
def test_a_large_instance_norm_gets_a_plan_for_its_gpu(pixels, is_large, executor):
    window = "x1" * len(pixels.split())
    body = f"""c = Conv(x, w8x2{window})  n = InstanceNormalization(c, w8, w8b)  r = Relu(n)
        y = Conv(r, w2x8{window})"""
    model = cases.build(Case("instances", f"float[2, 2, {pixels}] x", body))
    assert has_large_instance_norm(prepared(subgraph_of(model), False).subgraph) == is_large
    feed = cases.feed(model, {})
    actual = compile_and_load(model, FP16, executor)[0].run(feed)["y"]
    assert_close(actual, cases.oracle(model).run(None, feed)[0], TOLERANCE["float16"])
