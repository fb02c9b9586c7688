"""Forms outside the engine: where a subgraph is cut, what each kernel is told, and its values."""

import ctypes
import math
import re
import subprocess

import numpy as np
import pytest
import torch

import tvm_trt
from tests.support import onnx as models
from tests.support.data import random
from tests.support.machine import target_for
from tvm_trt_runtime.buffers import relative_error
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.ir import Node, Subgraph, dtypes
from tvm_trt_runtime.ir.rewriter import PassContext
from tvm_trt_runtime.reference.executor import ReferenceExecutor
from tvm_trt_runtime.tensorrt.build.embedding import embed_engines
from tvm_trt_runtime.tensorrt.build.network import build_plan
from tvm_trt_runtime.tensorrt.build.passes import BIND_CHANNELS_LAST, default_forms
from tvm_trt_runtime.tensorrt.build.rewrites.matmuls import without_quantization
from tvm_trt_runtime.tensorrt.outside import attention, cublaslt, depthwise
from tvm_trt_runtime.tensorrt.outside.forms import FORMS, applicable_forms, with_kernels
from tvm_trt_runtime.tensorrt.outside.rows import in_rows
from tvm_trt_runtime.tensorrt.outside.sources import compiled
from tvm_trt_runtime.tensorrt.outside.stages import laid_out, stages_of

EVERY_FORM = default_forms() | FORMS.keys()
SEEN = np.tri(256, dtype=bool)
CONSTANTS = {
    **{f"m{name}": random(256, 256, seed=name) / np.float32(16) for name in "abcd"},
    "narrow": random(256, 128) / np.float32(16),
    "other": random(256, 128, seed="other") / np.float32(16),
    "causal": np.where(SEEN, 0, -np.inf).astype("float32"),
    "tilted": random(1, 4, 256, 256),
    "filters": random(16, 1, 5, 3) / np.float32(4),
}
HEADS = "{0}1 = MatMul(x, {1}) {0}2 = Reshape({0}1, {{2, 256, -1, 64}})"
HEADS += " {0} = Transpose <perm=[0,2,1,3]> ({0}2)"
REPEATED = "{0}3 = Unsqueeze({0}0, {{2}}) {0}4 = Expand({0}3, {{2, 2, 2, 256, 64}})"
REPEATED += " {0} = Reshape({0}4, {{2, 4, 256, 64}})"
MIXED = """kt = Transpose <perm=[0,1,3,2]> (k) raw = MatMul(q, kt) s = Mul(raw, #0.125) {}
    p = Softmax(masked) o = MatMul(p, v) o1 = Transpose <perm=[0,2,1,3]> (o)
    o2 = Reshape(o1, {{2, 256, 256}}) o3 = MatMul(o2, md) y = Add(o3, x)"""
QKV = " ".join(HEADS.format(*pair) for pair in zip("qkv", ("ma", "mb", "mc"), strict=True))
BIASED = re.sub(r"(\w)1 = (MatMul\(.*?\))", r"\g<1>0 = \2 \g<1>1 = Add(\g<1>0, w256\1)", QKV)
GROUPED = " ".join(HEADS.format(*pair) for pair in (("q", "ma"), ("k0", "narrow"), ("v0", "other")))
GROUPED += " ".join(("", REPEATED.format("k"), REPEATED.format("v")))
DEPTHWISE = "Conv <group=16, pads=[2,0,1,2], strides=[{0},1]> ({1}, filters, w16)"


def case(name, body, inputs="float[2,256,256] x"):
    constants = {key: value for key, value in CONSTANTS.items() if key in body}
    return models.Case(name, inputs, body, 20, constants=constants)


def mobile(name, activation):
    """Two blocks, with a sum that passes the second kernel by."""
    body = f"""a = Conv(x, w16x4x1x1) c = {DEPTHWISE.format(2, "a")} {activation}
        e = Conv(d, w8x16x1x1) f = Conv(e, w16x8x1x1)
        g = Conv <group=16, pads=[2,1,2,1]> (f, filters) h = Conv(g, w8x16x1x1b) y = Add(e, h)"""
    return case(name, body, "float[2,4,31,19] x")


ACTIVATIONS = {
    "silu": "s = Sigmoid(c) d = Mul(c, s)",
    "relu6": "d = Clip(c, #0.0, #6.0)",
    "hard_swish": "d = HardSwish(c)",
    "leaky": "d = LeakyRelu <alpha=0.3> (c)",
    "gelu": "d = Gelu(c)",
    "read_twice": "s = Relu(c) t = Tanh(c) d = Add(s, t)",
}
FEED_FORWARD = """h = MatMul(x, ma) i = Add(h, w256) j = {} k = MatMul(j, mb) l = Add(k, w256b)
    m = Add(x, l) y = Softmax(m) y2 = Neg(l)"""
GATED = case(
    "gated", "g = MatMul(x, ma) a = Sigmoid(g) u = MatMul(x, mb) h = Mul(a, u) y = MatMul(h, mc)"
)
# Each with its stages: E is an engine, and the others are the initials of kernels.
CASES = [
    (case("relu", FEED_FORWARD.format("Relu(i)")), None, "EMME"),
    (case("tanh_gelu", FEED_FORWARD.format('Gelu <approximate="tanh"> (i)')), None, "EMME"),
    (case("exact_gelu", FEED_FORWARD.format("Gelu(i)")), None, "EMEME"),
    (GATED, None, "EMMEME"),
    # Its last matmul gives float32, and so stays in the engine.
    (GATED, "fp8", "EMME"),
    (case("relu_in_fp8", FEED_FORWARD.format("Relu(i)")), "fp8", "EMEME"),
    (case("unmasked", f"{QKV} {MIXED.format('masked = Identity(s)')}"), None, "EMAME"),
    (case("biased", f"{QKV} {MIXED.format('masked = Add(s, tilted)')}"), None, "EMAME"),
    (case("grouped", f"{GROUPED} {MIXED.format('masked = Add(s, causal)')}"), None, "EMAME"),
    (case("heads_in_fp8", f"{QKV} {MIXED.format('masked = Add(s, causal)')}"), "fp8", "EMAEME"),
    (case("biases_in_fp8", f"{BIASED} {MIXED.format('masked = Identity(s)')}"), "fp8", "EMAEME"),
    (
        case(
            "depthwise",
            f"""a = Conv(x, w16x4x1x1) b = Tanh(a) c = {DEPTHWISE.format(2, "b")}
            d = Conv <group=16, pads=[2,1,2,1]> (b, filters) y = Add(d, b) y2 = Relu(c)""",
            "float[2,4,11,9] x",
        ),
        None,
        "EDDE",
    ),
    *((mobile(*each), None, "EDEDE") for each in ACTIVATIONS.items()),
    (
        case(
            "sound",
            """a = Conv(x, w6x4x1) b = Conv <group=6, pads=[9,2], dilations=[2]> (a, w6x1x7)
            y = Tanh(b)""",
            "float[3,4,45] x",
        ),
        None,
        "EDE",
    ),
]
every_case = pytest.mark.parametrize(
    ("case", "quantize", "initials", "forms"),
    [pytest.param(*each, EVERY_FORM, id=f"{each[0].name}-{each[1]}") for each in CASES]
    + [
        pytest.param(*each, EVERY_FORM - {"cudnn:attention"}, id=f"{each[0].name}-ours")
        for each in CASES
        if "A" in each[2]
    ],
)


def exported(case, quantize, folder, executor="reference"):
    """The library, its inputs, and the results of its subgraph on the reference executor."""
    model = models.build(case)
    feed = models.feed(model, {})
    calibration = {"quantize": quantize, "samples": [feed], "force_low": ["*"]} if quantize else {}
    options = tvm_trt.Options(precision="fp16", **calibration)
    tvm_trt.compile(model, options, target_for(executor)).export(path := folder / "model.so")
    return (
        path,
        feed,
        tvm_trt.load(path, "reference").run(feed) if executor == "reference" else None,
    )


def assert_same(found, expected, quantize):
    for each in zip(found, expected, strict=True):
        # A value that rounds to the next step of FP8 moves by 6%.
        assert relative_error(*map(np.asarray, each)) < (0.03 if quantize else 0.003)


def strided(array, view):
    return torch.as_strided(array.reshape(-1), view.shape, view.strides, view.offset)


def activated(statements, values, folder):
    """Runs a kernel's activation as C."""
    (source := folder / f"{len(statements)}.c").write_text(f"""#include <math.h>
        #define __expf expf
        #define __fdividef(a, b) ((a) / (b))
        #define clipped(x, low, high) fminf(fmaxf(x, low), high)
        float activated(float x0) {{ {statements} }}""")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-lm", "-o", f"{source}.so"], check=True)
    function = ctypes.CDLL(f"{source}.so").activated
    function.argtypes, function.restype = [ctypes.c_float], ctypes.c_float
    return values.contiguous().apply_(function)


def meaning(kernel, operands, folder):
    """What the kernel's fields say that it computes, as a compact tensor."""
    if isinstance(kernel, cublaslt.Matmul):
        data, matrix, *others = operands
        data = data.reshape(-1)[kernel.data_offset :][: kernel.rows * kernel.depth]
        result = data.reshape(kernel.rows, kernel.depth) @ matrix.T
        if kernel.dtype != "float16":
            result *= torch.outer(others.pop(0), others.pop(0))
        result += others.pop(0).reshape(-1) if kernel.has_bias else 0
        result += others.pop(0).reshape(result.shape) if kernel.has_residual else 0
        gelu = torch.nn.GELU("tanh")
        return {"RELU": torch.relu, "GELU": gelu, "": torch.clone}[kernel.activation](result)
    if isinstance(kernel, depthwise.Depthwise):
        assert kernel.cubin("sm_80").startswith(b"\x7fELF")
        (top, left), (bottom, right) = kernel.window.pad_before, kernel.window.pad_after
        data, rows = operands[0].reshape(kernel.data).permute(0, 3, 1, 2), operands[1]
        data = torch.nn.functional.pad(data, (left, right, top, bottom))
        filters, window = rows[:-1].T.reshape(-1, 1, *kernel.taps), kernel.window
        sums = torch.conv2d(
            data, filters, rows[-1], window.strides, 0, window.dilations, len(filters)
        )
        return activated(kernel.activation, sums.permute(0, 2, 3, 1), folder)
    settings = {"is_causal": kernel.causal, "scale": kernel.scale, "enable_gqa": True}
    views = map(strided, operands, kernel.views)
    values = torch.nn.functional.scaled_dot_product_attention(*views, **settings)
    if isinstance(kernel, attention.Attention):
        assert compiled("attention", kernel.macros(), "sm_80").startswith(b"\x7fELF")
        return values.transpose(1, 2)
    result = torch.empty(values.numel())
    strided(result, kernel.result).copy_(values)
    return result


@every_case
def test_the_stages_give_the_partitions_values(case, quantize, initials, forms, tmp_path):
    path, feed, expected = exported(case, quantize, tmp_path)
    (plain,) = Library(path).bundle.subgraphs
    stages = stages_of(with_kernels(plain, forms))
    names = (type(each.op).__name__ if isinstance(each, Node) else "Engine" for each in stages)
    assert "".join(name[0] for name in names) == initials
    offsets, size = laid_out(stages, (*plain.inputs, *plain.outputs))
    memory, arrays = np.zeros(size, np.uint8), {each: feed[each.name] for each in plain.inputs}
    for stage in stages:
        operands = [each.weight.data if each.weight else arrays[each] for each in stage.inputs]
        if isinstance(stage, Subgraph):
            results = ReferenceExecutor(stage).evaluate(operands)
            assert build_plan(in_rows(stage), {}, forms=frozenset({BIND_CHANNELS_LAST}))
        else:
            wide = [torch.from_numpy(each.astype(np.float32, order="C")) for each in operands]
            results = [meaning(stage.op, wide, tmp_path).numpy()]
        for tensor, result in zip(stage.outputs, results, strict=True):
            place = (memory, offsets[tensor]) if tensor in offsets else ()
            arrays[tensor] = np.ndarray(tensor.shape, dtypes.to_numpy(tensor.dtype), *place)
            assert not any(np.may_share_memory(arrays[tensor], each) for each in operands)
            arrays[tensor][...] = result.reshape(tensor.shape)
    assert_same([arrays[each] for each in plain.outputs], expected.values(), quantize)


def test_layers_take_turns_in_the_same_memory(tmp_path):
    layers = (f"a{n} = MatMul(h{n}, ma) h{n + 1} = Softmax(a{n})" for n in range(8))
    body = f"h0 = Neg(x) {' '.join(layers)} y = Neg(h8)"
    (plain,) = Library(exported(case("deep", body), None, tmp_path)[0]).bundle.subgraphs
    _, size = laid_out(stages_of(with_kernels(plain, EVERY_FORM)), (*plain.inputs, *plain.outputs))
    assert size < 3 * 2 * math.prod(plain.inputs[0].shape)


@pytest.mark.parametrize(
    ("inputs", "body", "forms"),
    [
        ("float[2,256,256] x", "y = MatMul(x, ma)", ["cublaslt:matmul"]),
        (
            "float[2,256,256] x",
            "h = MatMul(x, ma) y = Tanh(h)",
            ["cublaslt:matmul_before_activation"],
        ),
        ("float[2,16,9,9] x", f"y = {DEPTHWISE.format(1, 'x')}", ["nvrtc:depthwise_convolution"]),
        ("float[2,3,9,9] x", "y = Conv <group=3> (x, w3x1x3x3)", []),
        ("float[2,256] x", "y = MatMul(x, ma)", []),
        ("float[n,256,256] x", "y = MatMul(x, ma)", []),
        ("float[2,256,256] x", "y = MatMul(x, w256x260)", []),
    ],
    ids=["plain", "activated", "depthwise", "odd", "small", "dynamic", "unaligned"],
)
def test_where_a_form_applies(inputs, body, forms, tmp_path):
    model, options = models.build(case("one", body, inputs)), tvm_trt.Options(precision="fp16")
    tvm_trt.compile(model, options, target_for("reference")).export(tmp_path / "model.so")
    assert applicable_forms(Library(tmp_path / "model.so").bundle.subgraphs) == forms


def test_the_float16_twin_of_a_quantized_model_has_no_quantization(tmp_path):
    path, feed, expected = exported(GATED, "fp8", tmp_path)
    twin = without_quantization(Library(path).bundle.subgraphs[0], PassContext()).subgraph
    assert not any("quantize" in node.op.name for node in twin.nodes)
    assert relative_error(ReferenceExecutor(twin).evaluate([feed["x"]])[0], expected["y"]) < 0.06


@pytest.mark.gpu
@pytest.mark.kernels
@pytest.mark.parametrize("caller", ["model", "no graphs", "TVM"])
@every_case
def test_the_libraries_give_the_partitions_values(
    case, quantize, initials, forms, caller, tmp_path, caplog
):
    import tvm

    path, feed, _ = exported(case, quantize, tmp_path, "tensorrt")
    embed_engines(path, None, None, forms=forms)
    expected = ReferenceExecutor(Library(path).bundle.subgraphs[0]).evaluate([feed["x"]])
    caplog.set_level("INFO", "tvm_trt")
    if caller == "TVM":
        machine = tvm.relax.VirtualMachine(tvm.runtime.load_module(str(path)), tvm.cuda())
        x = tvm.runtime.tensor(feed["x"], tvm.cuda())

        def call():
            results = machine["main"](x)
            return [each.numpy() for each in (results if expected[1:] else [results])]
    else:
        model = tvm_trt.load(path, cuda_graphs=caller == "model")

        def call():
            return list(model.run(feed).values())

    first = call()
    assert_same(first, expected, quantize)
    assert all(all(map(np.array_equal, call(), first)) for _ in range(12))
    assert not [each for each in caplog.records if each.levelname == "WARNING"]


def test_a_library_that_was_tuned_to_cudnns_convolution_gets_ours(tmp_path):
    (plain,) = Library(exported(mobile("a", "d = Relu(c)"), None, tmp_path)[0]).bundle.subgraphs
    nodes = with_kernels(plain, {"cudnn:depthwise_convolution"}).nodes
    assert sum(isinstance(node.op, depthwise.Depthwise) for node in nodes) == 2


@pytest.mark.gpu
def test_a_library_that_may_build_nothing_runs_on_its_own_engine(tmp_path, caplog):
    path, feed, _ = exported(GATED, None, tmp_path, "tensorrt")
    embed_engines(path, None, None, forms=EVERY_FORM)
    (expected,) = ReferenceExecutor(Library(path).bundle.subgraphs[0]).evaluate([feed["x"]])
    assert_same([tvm_trt.load(path, allow_build=False).run(feed)["y"]], [expected], None)
    assert "runs without its tuned kernels" in caplog.text


@pytest.mark.gpu
@pytest.mark.kernels
def test_tune_tries_them_unless_it_is_told_not_to(tmp_path):
    path, *_ = exported(GATED, "fp8", tmp_path, "tensorrt")
    tuning = tvm_trt.tune(path)
    assert re.search(" ms|no gain lasted", tuning.trials["cublaslt:fp8_matmul"])
    assert "in float16 it takes" in str(tuning)
    assert not FORMS.keys() & tvm_trt.tune(path, engines_only=True).trials
