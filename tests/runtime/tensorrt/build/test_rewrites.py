"""Each rewrite applies where it should, and neither it nor TensorRT changes the results."""

import dataclasses

import numpy as np
import pytest

import tvm_trt
from tests.support import onnx as cases
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.onnx import Case, over
from tests.support.precision import compile_and_load, nodes_of, partitioned
from tvm_trt_runtime.ir.rewriter import PassContext, run_passes
from tvm_trt_runtime.reference.executor import ReferenceExecutor
from tvm_trt_runtime.tensorrt.build.network import build_plan
from tvm_trt_runtime.tensorrt.build.passes import REWRITES, default_forms, prepared
from tvm_trt_runtime.tensorrt.profiles import candidates_ahead_of_time
from tvm_trt_runtime.tensorrt.races import may_race


def heads(name, count):
    """`count` heads of 16."""
    width = 16 * count
    return f"""
        {name}0 = MatMul(x, w32x{width}{name})  {name}1 = Add({name}0, w{width}{name})
        {name}2 = Reshape({name}1, {{0, 0, {count}, 16}})
        {name} = Transpose<perm=[0, 2, 1, 3]>({name}2)"""


def attention(name, inputs, mask, runs=({},), extra=""):
    body = f"""
        x = Mul(data, #0.1)  {heads("q", 2)} {heads("k", 2)} {heads("v", 2)}
        turned = Transpose<perm=[0, 1, 3, 2]>(k)
        left = Mul(q, #0.5)  right = Mul(turned, #0.5)  scores = MatMul(left, right)
        {mask}  mask = Where(shown, #0.0, #-10000.0)  masked = Add(scores, mask)
        weights = Softmax<axis=-1>(masked)  y = MatMul(weights, v)  {extra}"""
    return Case(name, inputs, body, runs=runs)


def image(name, shape, kernel, attributes):
    count = kernel.split("x")[0]
    body = f"y = Conv<{attributes}>(x, w{kernel}, w{count})"
    return Case(name, f"float[{shape}] x", body, runs=({"n": 2}, {"n": 1}))


HALVING = "strides=[2, 2], pads="
ALL_SHOWN = "shown = Greater(w1x1x6x6, #-99.0)"
PADDING = "every = Greater(w1x1x6x1, #-99.0)  shown = And(every, real)"
SHORTCUT = """
    a = Relu(x)  b = Conv(a, w32x8x1x1, w32)  c = Conv(x, w32x8x1x1a, w32a)  y = Add(b, c)"""

# Each case, with the number of its products afterwards and the shape of their largest weight.
CHANGED = [
    (attention("unmasked", "float[2, 6, 32] data", ALL_SHOWN), 3, (1, 32, 96)),
    (attention("padded", "float[2, 6, 32] data, bool[2, 1, 1, 6] real", PADDING), 3, (1, 32, 96)),
    (
        attention(
            "dynamic",
            "float[n, s, 32] data, bool[n, 1, 1, s] shown",
            "",
            ({"n": 2, "s": 7}, {"n": 1, "s": 12}),
            "y_keys = Identity(k)",
        ),
        3,
        (1, 32, 96),
    ),
    (Case("vocabulary", "float[2, 8] x", "y = MatMul(x, w8x4099)"), 1, (8, 4160)),
    (image("patches", "n, 3, 16, 24", "8x3x8x8", "strides=[8, 8]"), 1, (1, 192, 8)),
    (image("stem", "n, 3, 16, 20", "8x3x7x7", f"{HALVING}[3, 3, 3, 3]"), 1, (8, 16, 4, 4)),
    (image("uneven", "2, 1, 16, 20", "8x1x6x5", f"{HALVING}[2, 1, 2, 2]"), 1, (8, 16, 3, 3)),
    (Case("shortcut", "float[2, 8, 5, 5] x", SHORTCUT), 1, (32, 16, 1, 1)),
]  # fmt: skip
UNCHANGED = [
    image("odd_image", "2, 3, 15, 16", "8x3x7x7", f"{HALVING}[3, 3, 3, 3]"),
    image("padded_patches", "2, 3, 16, 16", "8x3x8x8", "strides=[8, 8], pads=[1, 0, 0, 0]"),
    Case("shared_branch", "float[2, 8, 5, 5] x", f"{SHORTCUT} y_branch = Relu(b)"),
]


def rewritten(subgraph, refittable):
    defaults = [each for each in REWRITES if each.__name__ in default_forms()]
    return run_passes(defaults, subgraph, PassContext(refittable))


def subgraph_of(case):
    (subgraph,), _ = partitioned(cases.build(case), precision="fp16")
    return subgraph


def products(subgraph):
    return [*nodes_of(subgraph, "matmul"), *nodes_of(subgraph, "convolution")]


@pytest.mark.parametrize(("case", "count", "shape"), CHANGED, ids=[c.name for c, *_ in CHANGED])
def test_the_new_form_gives_the_same_values(case, count, shape):
    plain = subgraph_of(case)
    new, origins = rewritten(plain, refittable=False)
    assert len(products(new)) == count
    assert max(new.weights(), key=lambda weight: weight.data.size).data.shape == shape
    assert {origins[node] for node in new.nodes} <= set(plain.nodes)
    for run in case.runs:
        feed = cases.feed(cases.build(case), run)
        inputs = [feed[tensor.name] for tensor in plain.inputs]
        results = (ReferenceExecutor(each).evaluate(inputs) for each in (new, plain))
        for actual, expected in zip(*results, strict=True):
            assert_close(actual, expected, 3e-3)


@over([case for case, *_ in CHANGED])
def test_engines_of_the_new_forms(case, executor):
    model = cases.build(case)
    loaded, _ = compile_and_load(model, tvm_trt.Options(precision="fp16"), executor)
    for run in case.runs:
        feed = cases.feed(model, run)
        expected = cases.oracle(model).run(None, feed)
        for actual, wanted in zip(loaded.run(feed).values(), expected, strict=True):
            assert_close(actual, wanted, TOLERANCE["float16"])


def decoding(name, shared, queries, keys, runs=({},), extra=""):
    """Six query heads, of which `shared` have one KV head."""
    own = 6 // shared
    repeat = f"""
        @1 = Reshape(@0, {{1, {own}, 1, {keys}, 8}})  @2 = Expand(@1, {{1, 1, {shared}, 1, 1}})
        @ = Reshape(@2, {{1, 6, {keys}, 8}})"""
    heads = repeat if shared > 1 else "@ = Identity(@0)"
    body = f"""
        {heads.replace("@", "k")} {heads.replace("@", "v")}
        turned = Transpose<perm=[0, 1, 3, 2]>(k)  scaled = Mul(q, #0.25)
        scores = MatMul(scaled, turned)  masked = Where(shown, scores, #-10000.0)
        weights = Softmax<axis=-1>(masked)  y = MatMul(weights, v)  {extra}"""
    caches = ", ".join(f"float[1, {own}, {keys}, 8] {each}0" for each in "kv")
    inputs = f"float[1, 6, {queries}, 8] q, {caches}, bool[1, 1, {queries}, {keys}] shown"
    return Case(name, inputs, body, runs=runs)


ANY = ({"n": 1}, {"n": 5})
# Each case, with the heads and the queries of its scores afterwards.
DECODING = [
    (decoding("grouped", 3, 1, 40), (2, 3)),
    (decoding("grouped_any_length", 2, "n", 40, ANY), (3, "(n)*2+0")),
    (decoding("single_query", 1, 1, 512), (6, 2)),
    (decoding("single_query_any_length", 1, "n", 512, ANY), (6, "(n)*1+1")),
    (decoding("prompt", 3, 32, 40), (6, 32)),
    (decoding("weights_returned", 3, 1, 512, extra="y_weights = Identity(weights)"), (6, 1)),
]


@pytest.mark.parametrize(("case", "scores"), DECODING, ids=[case.name for case, _ in DECODING])
def test_attention_in_decoding(case, scores, executor):
    model = cases.build(case)
    options = {"dims": {"n": (1, 1, 8)}, "buckets": {}} if case.runs[1:] else {}
    (plain,), _ = partitioned(model, precision="fp16", **options)
    forms = default_forms() | {"add_second_query"}
    new = prepared(plain, refittable=False, forms=forms).subgraph
    assert build_plan(plain, next(candidates_ahead_of_time(plain)), forms=forms)
    assert [node.outputs[0].shape[1:3] for node in nodes_of(new, "softmax")] == [scores]
    loaded, _ = compile_and_load(model, tvm_trt.Options(precision="fp16", **options), executor)
    for feed in (cases.feed(model, run) for run in case.runs):
        expected = cases.oracle(model).run(None, feed)[0]
        assert_close(loaded.run(feed)["y"], expected, TOLERANCE["float16"])
        inputs = [feed[tensor.name] for tensor in plain.inputs]
        results = (ReferenceExecutor(each).evaluate(inputs) for each in (new, plain))
        for actual, wanted in zip(*results, strict=True):
            assert_close(actual, wanted, 3e-3)


@over(UNCHANGED)
def test_what_does_not_fit_is_left(case):
    plain = subgraph_of(case)
    assert [n.op for n in rewritten(plain, False).subgraph.nodes] == [n.op for n in plain.nodes]


def test_small_weights_do_not_take_on_the_scale():
    case = CHANGED[0][0]
    small = {"w32x32q": random(32, 32) * np.float32(4e-5), "w32q": np.zeros(32, "float32")}
    body = case.body.replace("#0.5", "#0.25")
    plain = subgraph_of(dataclasses.replace(case, body=body, constants=small))
    (stored,) = (weight.data for weight in plain.weights() if weight.source == "w32x32q")
    new = rewritten(plain, refittable=False).subgraph
    assert stored.dtype == np.float16
    assert any(weight.data is stored for weight in new.weights())


def test_patches_whose_batch_has_another_label_in_the_result():
    plain = subgraph_of(CHANGED[4][0])
    (result,) = nodes_of(plain, "convolution")[0].outputs
    result.shape = ("another", *result.shape[1:])
    new, inputs = rewritten(plain, refittable=False).subgraph, [random(2, 3, 16, 24)]
    assert not nodes_of(new, "convolution")
    assert_close(*(ReferenceExecutor(each).evaluate(inputs)[0] for each in (new, plain)), 3e-3)


@over([case for case, *_ in CHANGED[3:]] + [CHANGED[2][0]])
def test_a_refittable_engine_keeps_its_named_weights(case):
    plain = subgraph_of(case)
    named = {weight for weight in plain.weights() if weight.source and weight.data.size > 4}
    assert named
    assert named <= set(rewritten(plain, refittable=True).subgraph.weights())


@pytest.mark.parametrize(
    ("body", "is_at_risk"),
    [
        (SHORTCUT, True),
        ("a = Conv(x, w8x8x1x1)  b = Relu(a)  c = Conv(b, w8x8x1x1a)  y = Add(c, x)", False),
        ("a = Conv(x, w8x8x1x1)  b = Conv(a, w8x8x1x1a)  y = Add(a, b)", True),
        ("a = Conv(x, w8x8x1x1)  m = ReduceMax(a, {1})  y = Div(a, m)", False),
        ("a = Conv(x, w8x8x1x1)  m = ReduceMax(x, {1})  y = Div(a, m)", True),
    ],
)
def test_a_sum_with_a_fresh_result_may_race(body, is_at_risk):
    assert may_race(subgraph_of(Case("sum", "float[2, 8, 5, 5] x", body))) == is_at_risk
