"""The least forms that TensorRT gets wrong without a workaround."""

import numpy as np
import pytest

import tvm_trt
from tests.support import onnx as models
from tests.support.checks import TOLERANCE, assert_close
from tests.support.machine import target_for
from tests.support.precision import partitioned
from tvm_trt_runtime.cuda.graphs.graph_cache import CALLS_TO_SETTLE
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.reference.executor import ReferenceExecutor
from tvm_trt_runtime.tensorrt.build import passes
from tvm_trt_runtime.tensorrt.build.network import build_plan
from tvm_trt_runtime.tensorrt.build.passes import prepared
from tvm_trt_runtime.tensorrt.build.plans import obtain_plan
from tvm_trt_runtime.tensorrt.build.revision import REVISION, is_outdated
from tvm_trt_runtime.tensorrt.profiles import Range, candidates_ahead_of_time

RUNS = ({"n": 3, "t": 12}, {"n": 2, "t": 9})


def case(name, inputs, body):
    return models.Case(name, inputs, body, 20, runs=RUNS)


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
    case(
        "deconvolution_before_a_clip",
        "float16[2,64,21,23] x",
        """k = Cast <to=10> (w64x91x2x2) a = ConvTranspose <strides=[2,2]> (x, k)
        low = Cast <to=10> (#0.0) high = Cast <to=10> (#6.0) y = Clip(a, low, high)""",
    ),
    case(
        "uneven_padding_before_a_difference",
        "float[n,16,t,32] x",
        """a = Relu(x) b = Conv <pads=[2,2,0,0]> (a, w16x16x3x3, w16)
        c = Sub(a, b) y = Reshape(c, {0, -1})""",
    ),
    case(
        "channels_that_are_not_aligned",
        "float[n,16,t,6] x",
        """a = Conv <group=2, pads=[1,1,1,1]> (x, w44x8x3x3)
        b = Conv <pads=[1,1,1,1]> (x, w44x16x3x3)
        y2 = Relu(b) c = Max(a, y2) d = Add(a, c) y = Conv(d, w68x44x3x3)""",
    ),
    case(
        "two_dynamic_resizes",
        "float[n,2,t,4] x",
        """y2 = Resize <mode="linear"> (x, , {1.0, 1.0, 3.0, 0.5})
        y = Resize <mode="linear"> (x, , {1.0, 1.0, 2.0, 2.0})""",
    ),
    case(
        "scale_after_a_relu",
        "float[2,16,16] x",
        "a = MatMul(x, w16x48) b = Add(a, w48) c = Relu(b) y = Mul(c, {0.25})",
    ),
    case(
        "returned_parts",
        "float[1,43,12,16] x",
        """a = AveragePool <kernel_shape=[3,3]> (x) y, y2 = Split <axis=1> (a, {21, 22})
        b = GlobalAveragePool(y2) c = Conv(b, w22x22x1x1) y3 = Mul(y2, c)""",
    ),
    case(
        "geglu",
        "float[n,t,64] x",
        """a = MatMul(x, w64x64) b = Add(a, w64) c, d = Split <axis=2> (b, {32, 32})
        e = Gelu <approximate="tanh"> (d) y = Mul(c, e)""",
    ),
]
TWO_RESIZES = case(
    "two_resizes",
    "float[1,2,8,4] x",
    """y2 = Resize <mode="linear"> (x, , , {1, 2, 1, 68})
    y = Resize <mode="linear"> (x, , , {1, 2, 3, 4})""",
)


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
        actual, expected = (ReferenceExecutor(g).evaluate(arrays)[-1] for g in (guarded, plain))
        assert_close(actual, expected, 1e-5)
    assert obtain_plan(plain, candidates_ahead_of_time(plain), "none").data


def test_coordinates_from_a_dynamic_scale_are_refined(tmp_path):
    resize = case("bytes", "uint8[1,2,n,t] x", 'y = Resize <mode="linear"> (x, , , {1,2,8,4})')
    (plain,) = Library(exported(models.build(resize), "reference", tmp_path)).bundle.subgraphs
    refined, _ = prepared(plain, refittable=False)
    assert sum(node.op == p.Unary("isnan") for node in refined.nodes) == 2
    x = np.arange(70, dtype=np.uint8).reshape(1, 2, 5, 7) * 3
    np.testing.assert_equal(*(ReferenceExecutor(each).evaluate([x]) for each in (refined, plain)))


def test_a_narrow_recurrent_layer_is_not_unrolled(tmp_path):
    body = 'y = LSTM <hidden_size=4, direction="bidirectional"> (x, w2x16x6, w2x16x4)'
    path = exported(
        models.build(case("narrow", "float[t,1,6] x", body)), "reference", tmp_path, "fp16"
    )
    (plain,) = Library(path).bundle.subgraphs
    short, long = (len(build_plan(plain, {"t": Range(1, opt, 16)})) for opt in (2, 5))
    assert long < 1.05 * short


def test_a_resize_that_shrinks_and_enlarges_is_made_of_gathers(tmp_path):
    (plain,) = Library(exported(models.build(TWO_RESIZES), "reference", tmp_path)).bundle.subgraphs
    resized = [node.outputs[0].shape for node in plain.nodes if node.op.name == "resize"]
    assert resized == [(1, 2, 3, 4)]
    models.check(TWO_RESIZES, "reference")


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@models.over([*CASES, TWO_RESIZES])
def test_every_call_is_right(case, precision, tmp_path):
    model = models.build(case)
    loaded = tvm_trt.load(exported(model, "tensorrt", tmp_path, precision))
    tolerance = TOLERANCE["tensorrt" if precision == "fp32" else "float16"]
    for feed in (models.feed(model, run) for run in RUNS):
        (expected,) = models.oracle(model).run(["y"], feed)
        for _ in range(CALLS_TO_SETTLE):
            assert_close(loaded.run(feed)["y"], expected, tolerance)


@models.over(CASES)
def test_an_unfused_network_has_the_same_values(case, tmp_path):
    model = models.build(case)
    (plain,) = Library(exported(model, "reference", tmp_path)).bundle.subgraphs
    unfused, _ = prepared(plain, refittable=False, unfused=True)
    feed = models.feed(model, RUNS[0])
    arrays = [feed[tensor.name] for tensor in plain.inputs]
    actual, expected = (ReferenceExecutor(g).evaluate(arrays)[-1] for g in (unfused, plain))
    assert_close(actual, expected, 1e-5)
    assert len(unfused.nodes) > len(plain.nodes)


def test_a_fusion_that_the_builder_refuses_is_undone(executor, caplog, tmp_path):
    heads = " ".join(
        f"""{name}1 = MatMul(x, w21x40{suffix}) {name}2 = Reshape({name}1, {{0, 0, 2, 20}})
        {name} = Transpose <perm={order}> ({name}2)"""
        for name, suffix, order in zip(
            "qkv", "abc", ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True
        )
    )
    body = f"""{heads} s = MatMul(q, k) t = Mul(s, {{0.01}}) u = Where(mask, t, hidden)
        p = Softmax(u) y = MatMul(p, v)"""
    hidden = {"hidden": np.float32(-np.inf)}
    model = models.build(
        models.Case("heads", "float[4,148,21] x, bool[4,1,1,148] mask", body, constants=hidden)
    )
    path, feed = exported(model, executor, tmp_path, "fp16"), models.feed(model, {})
    tvm_trt.build_engines(path)
    assert "fewer fusions" in caplog.text
    (expected,) = models.oracle(model).run(None, feed)
    assert_close(tvm_trt.load(path, executor).run(feed)["y"], expected, TOLERANCE["float16"])


@pytest.mark.gpu
def test_a_fusion_that_has_no_kernel_is_undone(caplog, tmp_path):
    body = """a = MaxPool <kernel_shape=[3,3], pads=[1,1,1,1], strides=[3,3]> (x)
        b = Pad(a, {0, 0, 0, 0, 0, 0, 3, 0}, #1.5) c = AveragePool <kernel_shape=[2,2]> (b)
        d = Add(c, c) e = AveragePool <kernel_shape=[2,2]> (d)
        f = Resize <mode="linear"> (e, , , {1, 64, 7, 4}) g = Concat <axis=1> (f, f)
        y = Gather <axis=2> (g, {6, 0, 2, 3, 4, 5, 1})"""
    model = models.build(models.Case("pools", "float[1,64,32,32] x", body))
    loaded, feed = tvm_trt.load(exported(model, "tensorrt", tmp_path)), models.feed(model, {})
    (expected,) = models.oracle(model).run(None, feed)
    for _ in range(CALLS_TO_SETTLE):
        assert_close(loaded.run(feed)["y"], expected, TOLERANCE["tensorrt"])
    assert "fewer fusions" in caplog.text


@pytest.mark.gpu
@pytest.mark.parametrize("warning", ["fewer fusions", "an engine for each shape"])
def test_a_fault_with_no_workaround_is_caught_and_undone(warning, caplog, monkeypatch, tmp_path):
    monkeypatch.setenv("TVM_TRT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(passes, "WORKAROUNDS", ())
    if warning != "fewer fusions":
        monkeypatch.setattr(passes, "isolate_layers", lambda *_: None)
    model = models.build(next(each for each in CASES if each.name == "residual_block"))
    loaded = tvm_trt.load(exported(model, "tensorrt", tmp_path))
    for feed in (models.feed(model, run) for run in (*RUNS, {"n": 1, "t": 7}, *RUNS)):
        (expected,) = models.oracle(model).run(["y"], feed)
        assert_close(loaded.run(feed)["y"], expected, TOLERANCE["tensorrt"])
    assert warning in caplog.text and "reference executor" in caplog.text


@pytest.mark.parametrize(
    ("tokens", "masking"),
    [
        ("64", "a = Where(padding, hidden, s) u = Add(a, w64)"),
        ("64", "a = Where(later, hidden, s) u = Where(padding, hidden, a)"),
        # Buckets add the second mask.
        ("t", "seen = Not(padding) u = Where(seen, s, hidden)"),
    ],
)
def test_scores_that_are_masked_twice_build(tokens, masking, executor, tmp_path):
    inputs = "".join(f"float[2,4,{tokens},64] {name}, " for name in "qkv")
    body = f"""kt = Transpose <perm=[0,1,3,2]> (k) r = Mul(q, #0.125) s = MatMul(r, kt) {masking}
        p = Softmax(u) y = MatMul(p, v)"""
    constants = {"hidden": np.float32(-np.inf), "later": ~np.tri(64, dtype=bool)}
    case = models.Case("masks", f"{inputs}bool[2,1,1,{tokens}] padding", body, constants=constants)
    model, dims = models.build(case), {"t": (16, 77, 200)} if tokens == "t" else {}
    feed = models.feed(model, {"t": 50})
    feed["padding"][..., 0] = False
    options = tvm_trt.Options(precision="fp16", dims=dims)
    tvm_trt.compile(model, options, target_for(executor)).export(tmp_path / "model.so")
    tvm_trt.build_engines(tmp_path / "model.so")
    loaded = tvm_trt.load(tmp_path / "model.so", executor)
    (expected,) = models.oracle(model).run(None, feed)
    assert_close(loaded.run(feed)["y"], expected, TOLERANCE["float16"])


def test_a_single_head_before_a_sum_builds(executor):
    body = """m = MatMul(p, v) t = Transpose <perm=[0,2,1,3]> (m) r = Reshape(t, {0, 16, -1})
        y = Add(r, x)"""
    inputs = "float[2,1,16,16] p, float[2,1,16,64] v, float[2,16,64] x"
    models.check(models.Case("head", inputs, body), executor)


def tiny_gru(steps):
    body = 'y = GRU <hidden_size=5, direction="reverse"> (x, w1x15x2, w1x15x5)'
    return models.Case("gru", f"float[{steps},1,2] x", body)


def test_the_plan_of_a_tiny_unrolled_gru_grows_linearly(executor):
    subgraphs = (partitioned(models.build(tiny_gru(steps)))[0][0] for steps in (3, 9))
    short, long = (len(build_plan(each, {})) for each in subgraphs)
    assert long < 6 * short < 12 << 20
    models.check(tiny_gru(9), executor)


def test_a_gather_before_a_transpose_of_one_row_builds(executor):
    body = """s = Shape <start=1> (x) t = Squeeze(s) r = Range(#0, t, #1) i = Min(r, #3)
    row = Gather <axis=1> (x, i) column = Transpose(row) places = Squeeze(column, {1})
    y = Gather(w8x4, places) y2 = Gather(w8, places)"""
    runs = [{"x": [[7, 0, -1, 2, 5]]}]
    models.check(models.Case("gathered", "int64[1,t] x", body, runs=runs), executor)
