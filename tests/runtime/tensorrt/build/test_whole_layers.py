"""Attention and norms become TensorRT's own layers, however they were written out."""

import numpy as np
import pytest

import tvm_trt
from tests.support import onnx as models
from tests.support.checks import TOLERANCE, assert_close
from tests.support.machine import target_for
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.reference.executor import ReferenceExecutor
from tvm_trt_runtime.tensorrt.build.network import build_plan
from tvm_trt_runtime.tensorrt.build.passes import default_forms, prepared
from tvm_trt_runtime.tensorrt.profiles import candidates_ahead_of_time

SEEN = np.tri(24, dtype=bool)
MASKS = {
    "seen": SEEN,
    "later": ~SEEN,
    "causal": np.where(SEEN, 0, -np.inf).astype("float32"),
    "window": np.where(SEEN & ~np.tri(24, k=-5, dtype=bool), 0, -np.inf).astype("float32"),
    "tilted": np.where(SEEN, np.arange(24) / 8, -np.inf).astype("float32"),
}
EVERY_FORM = default_forms() | {"attention_layer", "group_norm_layer"}
# Two heads become four: as 0 0 1 1, or else as 0 1 0 1.
RUNS = "{x}1 = Unsqueeze({x}0, {{2}}) {x}2 = Expand({x}1, {{2, 2, 2, 24, 32}})"
TURNS = RUNS.replace("{{2}})", "{{1}})")


def attention(name, masking, repeat=None, guard="weights = Identity(p)"):
    heads = 2 if repeat else 4
    spread = (
        f"{repeat} {{x}} = Reshape({{x}}2, {{{{2, 4, 24, 32}}}})"
        if repeat
        else "{x} = Identity({x}0)"
    )
    body = f"""{spread.format(x="k")} {spread.format(x="v")} kt = Transpose <perm=[0,1,3,2]> (k)
        raw = MatMul(q, kt) s = Div(raw, #5.65685) {masking} p = Softmax(masked) {guard}
        y = MatMul(weights, v)"""
    inputs = f"float[2,4,24,32] q, float[2,{heads},24,32] k0, float[2,{heads},24,32] v0"
    return models.Case(name, inputs, body, constants={k: v for k, v in MASKS.items() if k in body})


GUARD = "lost = IsNaN(p) weights = Where(lost, #0.0, p)"
# Each with the layer that it becomes, and the heads of that one's keys.
ATTENTION = [
    (attention("added", "masked = Add(s, causal)"), p.Attention(True), 4),
    (attention("kept", "masked = Where(seen, s, #-1.0e9)"), p.Attention(True), 4),
    (attention("filled", "masked = Where(later, #-1.0e9, s)", guard=GUARD), p.Attention(True), 4),
    (attention("grouped", "masked = Add(causal, s)", RUNS, GUARD), p.Attention(True), 2),
    (attention("interleaved", "masked = Add(s, causal)", TURNS), p.Attention(True), 4),
    (attention("unmasked", "masked = Identity(s)", RUNS), p.Attention(False), 2),
    (attention("sliding", "masked = Add(s, window)"), p.Attention(False), 4),
    (attention("biased", "masked = Add(s, tilted)"), p.Attention(False), 4),
    (attention("backwards", "masked = Where(later, s, #-100.0)"), None, 0),
    (attention("softened", "m = Add(s, tilted) masked = Mul(m, #0.5)"), None, 0),
]
IMAGE = "c = Conv <pads=[1,1,1,1]> (x, w16x4x3x3)"
NORMS = [
    models.Case(name, f"float[{shape}] x", f"{IMAGE} {body}", 21, runs=[{"n": 3, "h": 9}])
    for shape in ("2,4,6,10", "n,4,h,10")
    for name, body in {
        "instance": "y = InstanceNormalization(c, w16, w16b)",
        "group": "y = GroupNormalization <num_groups=4> (c, w16, w16b)",
        "exported": """g = Reshape(c, {0, 4, -1}) u = InstanceNormalization(g, w4, w4b)
            size = Shape(c) r = Reshape(u, size) y = Mul(r, w16x1x1)""",
    }.items()
]


def rewritten(case, executor, folder, forms=EVERY_FORM):
    """The nodes that are built, once their values are checked."""
    model, options = models.build(case), tvm_trt.Options(precision="fp16")
    tvm_trt.compile(model, options, target_for(executor)).export(folder / "model.so")
    library, feed = Library(folder / "model.so"), models.feed(model, case.runs[0])
    (plain,), library.forms = library.bundle.subgraphs, forms
    whole, _ = prepared(plain, refittable=False, forms=forms)
    if executor == "reference":
        (actual,) = ReferenceExecutor(whole).evaluate([feed[t.name] for t in plain.inputs])
        assert build_plan(plain, next(candidates_ahead_of_time(plain)), forms=forms)
    else:
        actual = tvm_trt.Model(library, executor).run(feed)["y"]
    assert_close(actual, models.oracle(model).run(None, feed)[0], TOLERANCE["float16"])
    return whole.nodes


@pytest.fixture(autouse=True)
def no_fallback(monkeypatch):
    monkeypatch.setenv("TVM_TRT_SPOT_CHECKS", "0")


@pytest.mark.parametrize(("case", "layer", "heads"), ATTENTION, ids=[c.name for c, *_ in ATTENTION])
def test_attention(case, layer, heads, executor, tmp_path):
    nodes = [n for n in rewritten(case, executor, tmp_path) if isinstance(n.op, p.Attention)]
    assert [(n.op, n.inputs[1].shape[1]) for n in nodes] == ([(layer, heads)] if layer else [])


@pytest.mark.parametrize(("head", "has_layer"), [(32, True), (64, False)])
def test_heads_of_32_get_the_layer_with_no_rewrite(head, has_layer, executor, tmp_path):
    body = """kt = Transpose <perm=[0,1,3,2]> (k) s = MatMul(q, kt) t = Mul(s, #0.17)
        p = Softmax(t) y = MatMul(p, v)"""
    case = models.Case("heads", ", ".join(f"float[2,3,49,{head}] {name}" for name in "qkv"), body)
    ops = [node.op for node in rewritten(case, executor, tmp_path, frozenset())]
    assert (p.Attention(False) in ops) == has_layer


def test_a_causal_mask_that_is_too_large_to_store(executor, tmp_path):
    body = """places = Range(#0, #600, #1) rows = Unsqueeze(places, {1})
        later = Greater(places, rows) mask = Where(later, #-1.0e9, #0.0)
        kt = Transpose <perm=[0,1,3,2]> (k) s = MatMul(q, kt) t = Mul(s, #0.25) u = Add(t, mask)
        p = Softmax(u) y = MatMul(p, v)"""
    case = models.Case("long", ", ".join(f"float[1,2,600,16] {name}" for name in "qkv"), body)
    ops = [node.op for node in rewritten(case, executor, tmp_path)]
    assert p.Attention(True) in ops and p.Binary("greater") not in ops


@pytest.mark.parametrize("case", NORMS, ids=lambda case: f"{case.name}-{case.inputs[6]}")
def test_norms(case, executor, tmp_path):
    names = [node.op.name for node in rewritten(case, executor, tmp_path)]
    assert names.count("normalization") == 1 and "reduce" not in names


@pytest.mark.parametrize(
    ("shape", "layers"), [("1,4,64,64", 1), ("n,4,64,64", 1), ("1,4,32,32", 0)]
)
def test_large_groups_get_the_layer_untuned(shape, layers, executor, tmp_path):
    body = f"{IMAGE} y = GroupNormalization <num_groups=4> (c, w16, w16b)"
    case = models.Case("group", f"float[{shape}] x", body, 21, runs=[{"n": 3}])
    names = [node.op.name for node in rewritten(case, executor, tmp_path, default_forms())]
    assert names.count("normalization") == layers


def test_a_norm_whose_pixels_become_tokens_stays_written_out(executor, caplog, tmp_path):
    body = f"""{IMAGE} g = GroupNormalization <num_groups=4> (c, w16, w16b)
        r = Reshape(g, {{1, 16, -1}}) t = Transpose <perm=[0,2,1]> (r) y = MatMul(t, w16x16)"""
    case = models.Case("tokens", "float[1,4,64,64] x", body, 21)
    assert "normalization" not in [node.op.name for node in rewritten(case, executor, tmp_path)]
    assert not caplog.records
