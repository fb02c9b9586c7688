"""Where a transformer gets our attention with no tuning, and that it keeps its values."""

import numpy as np
import pytest
import torch

import tvm_trt
from tests.support import onnx as models
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.precision import partitioned
from tests.support.weighted import builds_in
from tvm_trt_runtime.cuda import driver
from tvm_trt_runtime.errors import BuildError
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.ir import Subgraph
from tvm_trt_runtime.reference.executor import ReferenceExecutor
from tvm_trt_runtime.tensorrt import spot_checks
from tvm_trt_runtime.tensorrt.build.network import build_plan
from tvm_trt_runtime.tensorrt.outside import attention
from tvm_trt_runtime.tensorrt.outside.kernel import static_shape
from tvm_trt_runtime.tensorrt.outside.rows import in_rows
from tvm_trt_runtime.tensorrt.outside.stages import settled_inputs, stages_of
from tvm_trt_runtime.tensorrt.outside.untuned import untuned_cut
from tvm_trt_runtime.tensorrt.plan_source import _structure
from tvm_trt_runtime.tensorrt.races import may_race

# Every name ends in @, for the number of its layer.
LAYER = """n@ = LayerNormalization(x@, ones, w128) all@ = MatMul(n@, wide) b@ = Add(all@, w384)
    five@ = Reshape(b@, {{0, 0, 3, -1, {size}}})
    q3@, k3@, v3@ = Split <axis=2, num_outputs=3> (five@)
    {heads} turned@ = Mul(q@, w{size}) kt@ = Transpose <perm=[0,1,3,2]> (k@)
    raw@ = MatMul(turned@, kt@) s@ = Mul(raw@, #0.125) {weights}
    o@ = MatMul(p@, v@) o1@ = Transpose <perm=[0,2,1,3]> (o@) o2@ = Reshape(o1@, {{0, 0, 128}})
    o3@ = MatMul(o2@, square) r@ = Add(o3@, x@) m@ = LayerNormalization(r@, ones, w128)
    f@ = MatMul(m@, wide) g@ = Gelu(f@) h@ = MatMul(g@, tall) {result} = Add(h@, r@) """
HEADS = " ".join(
    f"{x}2@ = Squeeze({x}3@, {{2}}) {x}@ = Transpose <perm=[0,2,1,3]> ({x}2@)" for x in "qkv"
)
PLAIN = "p@ = Softmax(s@)"
MASKED = "t@ = Add(s@, mask) p@ = Softmax(t@)"
GUARDED = "t@ = Add(s@, mask) u@ = Softmax(t@) nan@ = IsNaN(u@) p@ = Where(nan@, #{}, u@)"
CAUSAL = "t@ = Add(s@, future) p@ = Softmax(t@)"


def transformer(weights=PLAIN, batch=4, tokens=128, size=32, end="y = Neg(x{})", depth=2):
    layers = (
        LAYER.format(size=size, heads=HEADS, weights=weights, result=f"x{n + 1}").replace(
            "@", str(n)
        )
        for n in range(depth)
    )
    inputs = f"float[{batch}, {tokens}, 128] x0"
    inputs += f", float[{batch}, 1, 1, {tokens}] mask" * ("mask" in weights)
    shapes = {"wide": (128, 384), "square": (128, 128), "tall": (384, 128)}
    constants = {name: random(*shape) / np.float32(16) for name, shape in shapes.items()}
    constants["ones"] = np.ones(128, "float32")
    if weights == CAUSAL:
        constants["future"] = np.where(np.tri(tokens), 0, -np.inf).astype("float32")
    text = "".join(layers) + end.format(depth)
    return models.build(models.Case("t", inputs, text, 20, constants=constants))


def cut_of(model, architecture="sm_90"):
    (subgraph,), _ = partitioned(model, precision="fp16")
    return untuned_cut(subgraph, architecture)


CUT = {
    "plain": {},
    "masked": {"weights": MASKED},
    "guarded": {"weights": GUARDED.format("0.0")},
    "one_causal_text": {"weights": CAUSAL, "batch": 1, "tokens": 700},
}
WHOLE = {
    "long": {"tokens": 700},
    "few_queries": {"batch": 64, "tokens": 32},
    "small": {"batch": 1},
    "large_heads": {"batch": 16, "size": 128},
    "dynamic": {"batch": "n"},
    "unaligned_mask": {"weights": MASKED, "tokens": 130},
    "other_guard": {"weights": GUARDED.format("0.5")},
    "convolutions": {"end": "y = Conv(x2, w8x128x3)"},
}


@pytest.mark.parametrize("name", WHOLE)
def test_what_stays_one_engine(name):
    assert cut_of(transformer(**WHOLE[name])) is None


def test_other_gpus_keep_one_engine():
    assert cut_of(transformer(), "sm_89") is None


@pytest.mark.parametrize("name", CUT)
def test_each_stage_builds_and_keeps_its_bytes_in_rows(name):
    stages = stages_of(cut_of(transformer(**CUT[name])))
    assert [isinstance(each, Subgraph) for each in stages] == [True, False, True, False, True]
    for stage in stages[::2]:
        flat = in_rows(stage)
        inputs = [random(*t.shape, dtype=t.dtype, seed=n) for n, t in enumerate(stage.inputs)]
        rows = [x.reshape(static_shape(t)) for x, t in zip(inputs, flat.inputs, strict=True)]
        results = ReferenceExecutor(flat).evaluate(rows), ReferenceExecutor(stage).evaluate(inputs)
        for actual, expected in zip(*results, strict=True):
            assert_close(actual.ravel(), expected.ravel(), 3e-3)
        assert build_plan(flat, {})


def test_a_residual_sum_after_our_kernel_needs_no_race_guard():
    _, kernel, stage, *_ = stages_of(cut_of(transformer()))
    flat = in_rows(stage)
    assert [each.shape for each in flat.inputs] == [(512, 128)] * 2
    assert may_race(flat) and not settled_inputs(stage, None)
    assert not may_race(flat, {flat.inputs[n] for n in settled_inputs(stage, kernel)})


def exported(folder, monkeypatch, **settings):
    """The library, two calls with their results, and the number of engines that it is to build."""
    monkeypatch.setenv("TVM_TRT_CACHE_DIR", str(folder / "cache"))
    model = transformer(**settings)
    tvm_trt.compile(model, tvm_trt.Options(precision="fp16"), "cuda").export(
        path := folder / "t.so"
    )
    feeds = [models.feed(model, {}), {name: -x for name, x in models.feed(model, {}).items()}]
    if "Where" in settings.get("weights", ""):
        feeds[1]["mask"][1] = -np.inf
    calls = [(feed, models.oracle(model).run(None, feed)[0]) for feed in feeds]
    return path, calls, 3 if cut_of(model, driver.device(0).architecture) else 1


def on_gpu(feed):
    return {name: torch.from_numpy(x).cuda() for name, x in feed.items()}


@pytest.mark.gpu
@pytest.mark.parametrize("graphs", [True, False])
@pytest.mark.parametrize("name", CUT)
def test_many_calls_give_the_same_right_results(name, graphs, tmp_path, monkeypatch, caplog):
    path, calls, engines = exported(tmp_path, monkeypatch, **CUT[name])
    caplog.set_level("INFO", "tvm_trt")
    model, inputs = tvm_trt.load(path, cuda_graphs=graphs), [on_gpu(feed) for feed, _ in calls]
    results = [torch.from_dlpack(model.run(inputs[call % 2])["y"]) for call in range(200)]
    for index, (_, expected) in enumerate(calls):
        first, *others = results[index::2]
        assert_close(first.cpu().numpy(), expected, TOLERANCE["float16"])
        assert all(map(first.equal, others))
    assert builds_in(caplog) == engines and "WARNING" not in caplog.text


def test_only_stages_of_one_structure_share_kernels():
    stages = stages_of(cut_of(transformer(depth=4)))[::2]
    first, *middle, last = (_structure(in_rows(each)) for each in stages)
    assert len(middle) == 3 and len(set(middle)) == 1 and len({first, middle[0], last}) == 3
    cases = (
        models.Case("t", "float[8, 8] a", f"b = MatMul(a, w8x8) c = Tanh(b) y = Sub(c, {x})", 20)
        for x in "ab"
    )
    assert len({_structure(partitioned(models.build(each))[0][0]) for each in cases}) == 2


@pytest.mark.gpu
def test_equal_layers_are_checked_once(tmp_path, monkeypatch):
    path, ((feed, expected), _), engines = exported(tmp_path, monkeypatch, depth=4)
    checked, reference = [], spot_checks._expected
    monkeypatch.setattr(spot_checks, "_expected", lambda *a: checked.append(a) or reference(*a))
    for _ in range(2):
        assert_close(tvm_trt.load(path).run(feed)["y"], expected, TOLERANCE["float16"])
        assert len(checked) == engines


@pytest.mark.gpu
def test_the_first_call_may_be_in_the_callers_graph(tmp_path, monkeypatch):
    path, calls, _ = exported(tmp_path, monkeypatch)
    model, inputs, graph = tvm_trt.load(path), on_gpu(calls[0][0]), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = model.run(inputs)["y"]
    for feed, expected in calls:
        inputs["x0"].copy_(on_gpu(feed)["x0"])
        graph.replay()
        assert_close(torch.from_dlpack(result).cpu().numpy(), expected, TOLERANCE["float16"])


@pytest.mark.gpu
@pytest.mark.parametrize("obstacle", ["own engines", "refittable", "no NVRTC"])
def test_where_one_engine_serves_with_no_warning(obstacle, tmp_path, monkeypatch, caplog):
    def missing(*_):
        raise BuildError("NVRTC is missing")

    path, ((feed, expected), _), _ = exported(tmp_path, monkeypatch)
    if obstacle == "own engines":
        tvm_trt.build_engines(path)
    elif obstacle == "no NVRTC":
        monkeypatch.setattr(attention, "compiled", missing)
    caplog.set_level("INFO", "tvm_trt")
    model = tvm_trt.load(path, refittable=obstacle == "refittable")
    assert_close(model.run(feed)["y"], expected, TOLERANCE["float16"])
    assert builds_in(caplog) == (obstacle != "own engines") and "WARNING" not in caplog.text
    if obstacle == "no NVRTC":
        tvm_trt.tune(path, seconds=0.001)
        assert "nvrtc:attention" not in Library(path).engines[0].record.forms


@pytest.mark.gpu
def test_tune_starts_from_the_cut(tmp_path, monkeypatch):
    path, ((feed, expected), _), engines = exported(tmp_path, monkeypatch)
    tvm_trt.tune(path, seconds=0.001)
    assert ("nvrtc:attention" in Library(path).engines[0].record.forms) == (engines > 1)
    assert_close(tvm_trt.load(path).run(feed)["y"], expected, TOLERANCE["float16"])
    tvm_trt.tune(path, seconds=0.001, engines_only=True)
    assert "nvrtc:attention" not in Library(path).engines[0].record.forms
