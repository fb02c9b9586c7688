import numpy as np
import pytest
from onnx import TensorProto

import tvm_trt
from tests.support import ir
from tests.support.cases import Case
from tests.support.data import random
from tests.support.precision import (
    LOW_TYPES,
    Net,
    check_low,
    nodes_of,
    partitioned,
    reasons,
)
from tvm_trt_runtime.tensorrt.build.network import build_plan

LOWEST = float(np.finfo(np.float32).min)
both_precisions = pytest.mark.parametrize("precision", LOW_TYPES)


def small_cnn():
    net = Net(x=random(2, 3, 8, 8))
    y = net.Relu("relu", net.Conv("conv", "x", random(8, 3, 3, 3) / 5, random(8)))
    y = net.ConvTranspose("up", y, random(8, 8, 2, 2) / 6)
    y = net.Flatten("flat", net.GlobalAveragePool("pool", y))
    return net, net.model(net.dense("head", y, 8, 5))


@both_precisions
def test_weights_are_stored_low_and_io_types_are_kept(precision, executor):
    net, model = small_cnn()
    report = check_low(model, net.inputs, executor, precision)
    assert set(reasons(report)) == ({"up"} if precision == "bf16" else set())
    (subgraph,), _ = partitioned(model, precision=precision)
    low = LOW_TYPES[precision]
    kernel = nodes_of(subgraph, "convolution")[0].inputs[1].weight
    assert (kernel.data.dtype.name, kernel.transforms[-1]) == (low, f"cast {low}")
    assert (
        kernel.source
        == nodes_of(partitioned(model)[0][0], "convolution")[0].inputs[1].weight.source
    )


def test_casts_are_at_the_edges_and_around_matrix_products_only():
    _, model = small_cnn()
    (plain,), _ = partitioned(model, precision="fp16", fp32_accumulation=False)
    assert [node.op.to for node in nodes_of(plain, "cast")] == ["float16", "float32"]
    (wide,), report = partitioned(model, precision="fp16")
    assert len(nodes_of(wide, "cast")) == 2 + 3
    assert {each.dtype for each in nodes_of(wide, "matmul")[0].inputs} == {"float32"}
    work = 2 * (8 * 36 * 27 + 8 * 36 * 32 + 8 * 5)
    assert report.partitions[0].precision.multiply_adds == {"float16": work}
    assert "multiply-adds: 100.0% float16" in str(report)


def test_tensorrt_keeps_the_weights_of_accumulating_products_low():
    """Where it does not fuse the casts, it folds them into weights of twice the size."""
    net = Net(x=random(64, 1024))
    model = net.model(*(net.dense(name, "x", 1024, 1024) for name in "qkv"))
    (subgraph,), _ = partitioned(model, precision="fp16")
    assert len(build_plan(subgraph, {})) < 1.3 * 3 * 1024 * 1024 * 2


def layer_norm(net, x, width):
    centred = net.Sub("centre", x, net.ReduceMean("mean", x, axes=[-1]))
    variance = net.ReduceMean("variance", net.Pow("square", centred, 2.0), axes=[-1])
    unit = net.Div("divide", centred, net.Sqrt("root", net.Add("epsilon", variance, 1e-12)))
    return net.Add("shift", net.Mul("gain", unit, random(width)), random(width, seed=1))


def test_a_written_out_layer_norm_is_fused_and_does_not_overflow(executor):
    net = Net(x=random(4, 8) * 900)
    model = net.model(layer_norm(net, net.dense("fc", "x", 8, 8), 8))
    assert not reasons(check_low(model, net.inputs, executor))
    (norm,) = nodes_of(partitioned(model, precision="fp16")[0][0], "normalization")
    assert {"mean", "square", "divide", "gain", "shift"} <= set(norm.sources)


def test_squares_stay_in_float32_until_they_are_small_again(executor):
    net = Net(x=np.concatenate([random(3, 8) * 900, np.zeros((1, 8), "float32")]))
    y = net.dense("fc", "x", 8, 8)
    power = net.ReduceMean("mean", net.Mul("square", y, y), axes=[-1])
    unit = net.Div("divide", y, net.Sqrt("root", net.Add("epsilon", power, 1e-20)))
    report = check_low(net.model(net.dense("out", unit, 8, 8)), net.inputs, executor)
    assert set(reasons(report)) == {"square", "mean", "epsilon", "root", "divide"}


def test_the_cube_of_gelu_may_overflow_harmlessly(executor):
    net = Net(x=random(4, 8) * 100)
    y = net.dense("fc", "x", 8, 8)
    inner = net.Add("sum", y, net.Mul("a", net.Pow("cube", y, 3.0), 0.044715))
    gate = net.Add("one", net.Tanh("tanh", net.Mul("b", inner, 0.79788)), 1.0)
    assert not reasons(check_low(net.model(net.Mul("gelu", y, gate)), net.inputs, executor))


def attention(mask_scores, **inputs):
    net = Net(x=random(2, 4, 8) / 2, **inputs)
    q, k = net.dense("q", "x", 8, 8), net.Transpose("kt", net.dense("k", "x", 8, 8), perm=[0, 2, 1])
    scores = mask_scores(net, net.Div("scale", net.MatMul("scores", q, k), 2.8))
    return net, net.model(net.MatMul("mix", net.Softmax("softmax", scores, axis=-1), q))


def causal(fill):
    return np.triu(np.full((4, 4), fill, "float32"), 1)


def padding(net, fill):
    dropped = net.Sub("dropped", 1.0, net.Cast("keep_float", "keep", to=TensorProto.FLOAT))
    return net.Mul("mask", dropped, fill)


# The second sequence is all padding, so its rows are masked whole.
KEEP = np.array([[[1, 1, 0, 0]], [[0, 0, 0, 0]]], "int32")
MASKS = {
    "product": lambda net, s: net.Add("masked", s, padding(net, LOWEST)),
    "infinite": lambda net, s: net.Add("masked", s, causal(-np.inf)),
    "select": lambda net, s: net.Where("masked", causal(1) > 0, -1e9, s),
    "chosen": lambda net, s: net.Add(
        "masked", s, net.Where("mask", net.Cast("kept", "keep", to=TensorProto.BOOL), 0.0, LOWEST)
    ),
    "input": lambda net, s: net.Add("masked", s, "bias"),
    "two_in_turn": lambda net, s: net.Add(
        "masked", net.Add("first", s, causal(LOWEST)), padding(net, LOWEST)
    ),
    "two_summed": lambda net, s: net.Add(
        "masked", s, net.Add("both", causal(LOWEST), padding(net, LOWEST))
    ),
}


@pytest.mark.parametrize(
    ("name", "precision"), [*((name, "fp16") for name in MASKS), ("two_in_turn", "bf16")]
)
def test_masks_are_safe_and_attention_has_no_casts_inside(name, precision, executor):
    bias = np.where(KEEP, 0, LOWEST).astype("float32")
    net, model = attention(MASKS[name], keep=KEEP, bias=bias)
    check_low(model, net.inputs, executor, precision)
    (subgraph,), _ = partitioned(model, precision=precision)
    makers = {tensor: node for node in subgraph.nodes for tensor in node.outputs}
    last = next(node for node in nodes_of(subgraph, "matmul") if "mix" in node.sources)
    node = makers[last.inputs[0]]
    while node.op.name != "matmul":
        assert node.op.name != "cast"
        assert node.outputs[0].dtype == LOW_TYPES[precision]
        computed = [makers[t] for t in node.inputs if t in makers and t.dtype != "bool"]
        node = next(each for each in computed if each.op.name != "cast")
    assert "scores" in node.sources


def test_four_masks_are_added_in_float32(executor):
    def masked(net, scores):
        for index in range(4):
            scores = net.Add(
                f"add{index}",
                scores,
                np.full((1, 4), -1e9, "float32") * np.eye(4, 1, dtype="float32"),
            )
        return scores

    net, model = attention(masked)
    assert {"add3", "softmax"} <= set(reasons(check_low(model, net.inputs, executor)))


def test_a_fill_value_survives_an_op_that_tvm_runs(executor):
    x, weight, keep = random(3, 8), random(8, 8), random(3, 8, dtype="bool")
    fill = np.full((3, 8), -1e30, "float32")

    def build(x):
        filled = ir.op.where(ir.const(keep), ir.matmul(x, ir.const(weight)), ir.const(fill))
        doubled = ir.op.add(ir.cast(filled, "float64"), ir.const(1, "float64"))
        return ir.op.multiply(ir.cast(doubled, "float32"), ir.const(2, "float32"))

    result = tvm_trt.verify(
        ir.module(Case("fill", build, [x])),
        tvm_trt.Options(precision="fp16"),
        {"x0": x},
        executor=executor,
    )
    assert result.passed, str(result)


DECISIONS = {
    "topk": lambda net, y: net.TopK("pick", y, np.array([3]), results=2)[1],
    "argmax": lambda net, y: net.ArgMax("pick", y, axis=1),
    "integer": lambda net, y: net.Cast("pick", y, to=TensorProto.INT32),
    "nonzero": lambda net, y: net.NonZero("pick", net.Sub("less", y, 4097.0)),
}


@pytest.mark.parametrize("name", DECISIONS)
def test_a_product_that_feeds_a_decision_keeps_its_float32_result(name, executor):
    # The operands are exact in float16, but it has only every fourth of the sums, 4096 to 4101.
    net = Net(x=np.array([[64, 1]], "float32"))
    y = net.MatMul("fc", "x", np.array([[64] * 6, [0, 3, 1, 5, 2, 4]], "float32"))
    model = net.model(DECISIONS[name](net, y))
    assert "fc" not in reasons(check_low(model, net.inputs, executor, fp32_accumulation=False))


def test_arithmetic_that_stands_for_that_of_integers_stays_exact(executor):
    net = Net(a=random(4, 16, dtype="uint8", high=256), x=random(8, low=500, high=900))
    shifted = net.Sub("shifted", net.Cast("wide", "a", to=TensorProto.INT32), np.int32(-300))
    total = net.MatMul("product", shifted, random(16, 4, dtype="int32", low=257, high=999))
    whole = net.Mul("whole", net.Floor("floor", net.Div("ratio", "x", 0.7)), 0.7)
    check_low(net.model(total, net.Sub("rest", "x", whole)), net.inputs, executor, "bf16")


def test_a_variance_is_centred_in_float32(executor):
    net = Net(x=random(8, 4) + 3000)
    centred = net.Sub("centre", "x", net.ReduceMean("mean", "x", axes=[0]))
    model = net.model(net.ReduceMean("variance", net.Mul("square", centred, centred), axes=[0]))
    assert "centres" in reasons(check_low(model, net.inputs, executor))["mean"]


def test_rules_give_their_reasons(executor):
    net = Net(
        x=random(2, 300, low=200, high=280).round(), position=np.array([[2049], [30001]], "int32")
    )
    angle = net.Mul("angle", net.Cast("float", "position", to=TensorProto.FLOAT), 0.001)
    outputs = [
        net.Div("share", net.ReduceSum("total", "x"), 600.0),
        net.Mul("tiny", "x", 1e-8),
        net.MatMul("huge", "x", random(300, 2, low=1e5, high=2e5)),
        net.Exp("exp", net.Mul("part", "x", 0.0625)),
        angle,
    ]
    found = reasons(check_low(net.model(*outputs), net.inputs, executor))
    expected = {"total": "terms", "share": "operand", "tiny": "too small", "huge": "too large"}
    for name, part in {**expected, "exp": "overflow", "angle": "integers"}.items():
        assert part in found[name]
    assert "part" not in found


def scaled_up_and_down():
    net = Net(x=random(2, 8))
    y = net.Mul("up", net.Mul("gain", net.dense("fc", "x", 8, 8), 1000.0), 1000.0)
    return net, net.model(net.Softmax("softmax", net.Div("down", net.Div("back", y, 1e3), 1e3)))


def test_ranges_on_samples_keep_what_would_overflow(executor):
    net, model = scaled_up_and_down()
    found = reasons(check_low(model, net.inputs, executor, samples=[net.inputs]))
    assert set(found) == {"up", "back"}
    assert "samples" in found["up"]


def test_users_force_nodes_high_and_low():
    net = Net(x=random(2, 8))
    y = net.Exp("block/exp", net.dense("block/fc[0]", "x", 8, 8))
    model = net.model(net.Softmax("softmax", y))

    def kept(**options):
        return set(reasons(partitioned(model, precision="fp16", **options)[1]))

    assert kept() == {"block/exp", "softmax"}
    assert kept(force_low=["op:exp"]) == set()
    assert kept(force_low=["*"], keep_fp32=["block/fc[0]"]) == {"block/fc[0]"}
    assert kept(force_low=["*"], keep_fp32=["block/*"]) == {"block/fc[0]", "block/exp"}
    with pytest.raises(tvm_trt.TvmTrtError, match=r"'softmx', which matches no node.*'softmax'"):
        kept(keep_fp32=["softmx"])


def test_partitions_are_proved_in_the_low_type():
    _, report = partitioned(small_cnn()[1], precision="bf16", prove_partitions=True)
    assert not report.fallbacks


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "int8"}, "expected one of fp32, fp16, bf16"),
        ({"precision": "fp16", "keep_fp32": "name"}, "must be a list of names"),
        ({"precision": "fp16", "keep_io_types": "no"}, "True or False"),
        ({"precision": "fp16", "samples": 3}, "must be dicts of arrays"),
        ({"keep_io_types": False}, "does nothing in fp32"),
        ({"keep_fp32": ["a"]}, "does nothing in fp32"),
        ({"quantize": "int8"}, "needs samples"),
        ({"quantize": "int4", "samples": []}, "expected one of"),
        ({"calibration": "entropy"}, "does nothing without quantize"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, message):
    with pytest.raises(tvm_trt.TvmTrtError, match=message):
        tvm_trt.Options(**options)
