"""A batch is halved only where its samples never meet, and the halves give the whole's values."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import tvm_trt
from tests.support import onnx as models
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.precision import partitioned
from tvm_trt_runtime.ir.verify import verify
from tvm_trt_runtime.reference.executor import ReferenceExecutor
from tvm_trt_runtime.tensorrt.build.embedding import embed_engines
from tvm_trt_runtime.tensorrt.build.passes import default_forms
from tvm_trt_runtime.tensorrt.halves.halving import HALVES, half_of

CONSTANTS = {
    "alike": np.tile(random(2, 6, 8), (2, 1, 1)),
    "in_order": np.array([[n, 5 - n % 2] for n in range(4)]),
    "backwards": np.array([[3 - n, 0] for n in range(4)]),
}


def case(name, body, inputs="float[4, 6, 8] x"):
    constants = {key: value for key, value in CONSTANTS.items() if key in body}
    return models.Case(name, inputs, f"a = MatMul(x, w8x8)  {body}", 20, constants=constants)


APART = [
    case("dense", "b = Add(a, w8)  c = LayerNormalization(b, w8a, w8b)  y = Softmax(c)"),
    case("attention", "k = Transpose<perm=[0, 2, 1]>(x)  s = MatMul(a, k)  y = MatMul(s, x)"),
    case("flat_rows", "b = Reshape(a, {24, 8})  y = MatMul(b, w8x5)"),
    case(
        "tokens_first",
        """b = Transpose<perm=[1, 0, 2]>(a)  c = Reshape(b, {24, 8})  d = MatMul(c, w8x3)
        e = Reshape(d, {6, 4, 3})  y = ReduceMax<keepdims=0>(e, {0})  y2 = Neg(a)""",
    ),
    case(
        "images",
        """b = Reshape(a, {4, 2, 3, 8})  c = Conv<pads=[1, 1, 1, 1]>(b, w4x2x3x3)
        d = Resize(c, , {1.0, 1.0, 2.0, 2.0})  y = MaxPool<kernel_shape=[2, 2]>(d)""",
    ),
    case("shared_input", "y = Mul(a, s)", "float[4, 6, 8] x, float[6, 1] s"),
    case(
        "class_token",
        "e = Expand(s, {4, 1, 8})  b = Concat<axis=1>(e, a)  y = Slice(b, {0}, {3}, {1})",
        "float[4, 6, 8] x, float[1, 1, 8] s",
    ),
    case("repeated_weight", "y = Add(a, alike)"),
    case("own_rows", "y = GatherND(a, in_order)"),
]
MEETING = [
    case("odd", "y = Relu(a)", "float[3, 6, 8] x"),
    case("dynamic", "y = Relu(a)", "float[n, 6, 8] x"),
    case("mean", "m = ReduceMean(a, {0})  y = Sub(a, m)"),
    case("softmax", "y = Softmax<axis=0>(a)"),
    case("running_sum", "y = CumSum(a, #0)"),
    case("pairs", "b = Reshape(a, {4, 48})  t = Transpose(b)  y = MatMul(b, t)"),
    case("mixed", "b = Reshape(a, {4, 48})  y = MatMul(w4x4, b)"),
    case("weight_for_each", "y = Add(a, w4x1x8)"),
    case("reversed", "y = Slice(a, {-1}, {-5}, {0}, {-1})"),
    case("stacked", "y = Concat<axis=0>(a, x)"),
    case("padded", "y = Pad(a, {1, 0, 0, 1, 0, 0})"),
    case("other_rows", "y = GatherND(a, backwards)"),
    case(
        "from_a_longer_table",
        "i = ArgMax<axis=2>(a)  y = GatherElements<axis=2>(w5x6x8, i)",
    ),
    case("interleaved", "b = Transpose<perm=[1, 0, 2]>(a)  y = Reshape(b, {4, 6, 8})"),
    case("output_for_all", "y = Relu(a)  y2 = MatMul(s, w8x8)", "float[4, 6, 8] x, float[6, 8] s"),
]


def subgraph_of(model):
    (subgraph,), _ = partitioned(model)
    return subgraph


@pytest.mark.parametrize("case", APART, ids=lambda case: case.name)
def test_the_halves_give_the_values_of_the_whole(case):
    whole = subgraph_of(model := models.build(case))
    verify(half := half_of(whole), "the half")
    feed = models.feed(model, {})
    arrays = [feed[each.name] for each in whole.inputs]

    def results(number):
        pairs = zip(arrays, half.inputs, strict=True)
        parts = [x if x.shape == tensor.shape else np.split(x, 2)[number] for x, tensor in pairs]
        return ReferenceExecutor(half).evaluate(parts)

    expected = ReferenceExecutor(whole).evaluate(arrays)
    for wanted, *halves in zip(expected, results(0), results(1), strict=True):
        assert_close(np.concatenate(halves), wanted, 1e-5)


@pytest.mark.parametrize("case", MEETING, ids=lambda case: case.name)
def test_samples_that_meet_stay_together(case):
    assert half_of(subgraph_of(models.build(case))) is None


def tuned(case, folder, forms=()):
    """A library that is tuned to halves, and several inputs with their results."""
    model, path = models.build(case), folder / "model.so"
    tvm_trt.compile(model, tvm_trt.Options(precision="fp16"), "cuda").export(path)
    embed_engines(path, None, None, forms=default_forms() | {HALVES, *forms})
    feed = models.feed(model, {})
    feeds = [{name: x * np.float32(n) for name, x in feed.items()} for n in (1, -0.5, 0.25)]
    return path, [(each, models.oracle(model).run(None, each)) for each in feeds]


def check(results, expected):
    for actual, wanted in zip(results, expected, strict=True):
        assert_close(torch.from_dlpack(actual).cpu().numpy(), wanted, TOLERANCE["float16"])


def on_gpu(feed):
    return {name: torch.tensor(x, device="cuda") for name, x in feed.items()}


@pytest.mark.gpu
@pytest.mark.parametrize("case", APART, ids=lambda case: case.name)
def test_a_tuned_library_builds_one_engine_for_both_halves(case, tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("TVM_TRT_CACHE_DIR", str(tmp_path / "cache"))
    path, calls = tuned(case, tmp_path)
    caplog.set_level("INFO", "tvm_trt")
    model = tvm_trt.load(path)
    for feed, expected in calls * 3:
        check(model.run(feed).values(), expected)
    assert caplog.text.count("Building an engine") == 1 and model.why_no_cuda_graph() is None
    assert "WARNING" not in caplog.text


WIDE = models.Case(
    "wide",
    "float[4, 256, 256] x",
    "a = MatMul(x, m)  b = Softmax(a)  c = MatMul(b, m)  d = Add(c, x)  y = Tanh(d)",
    constants={"m": random(256, 256) / np.float32(16)},
)


@pytest.mark.gpu
@pytest.mark.parametrize("graphs", [True, False])
@pytest.mark.parametrize(
    "forms", [(), pytest.param(["cublaslt:matmul"], marks=pytest.mark.kernels)], ids=len
)
def test_both_halves_keep_the_order_of_each_callers_stream(forms, graphs, tmp_path):
    path, calls = tuned(WIDE, tmp_path, forms)
    model = tvm_trt.load(path, cuda_graphs=graphs)
    model.warmup(calls[0][0])

    def call(stream):
        with torch.cuda.stream(stream):
            x = on_gpu(calls[0][0])["x"]
            for feed, expected in calls * 4:
                source = on_gpu(feed)["x"]
                torch.cuda._sleep(2_000_000)
                x.copy_(source)
                check([torch.from_dlpack(model.run({"x": x})["y"]).clone()], expected)

    call(None)
    with ThreadPoolExecutor() as threads:
        list(threads.map(call, [torch.cuda.Stream() for _ in range(2)]))


@pytest.mark.gpu
def test_halves_in_the_callers_graph(tmp_path):
    path, calls = tuned(WIDE, tmp_path)
    model, inputs, graph = tvm_trt.load(path), on_gpu(calls[0][0]), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = list(model.run(inputs).values())
    for feed, expected in calls:
        inputs["x"].copy_(on_gpu(feed)["x"])
        graph.replay()
        torch.cuda.synchronize()
        check(results, expected)


@pytest.mark.gpu
def test_halves_under_plain_tvm_calls(tmp_path):
    import tvm

    path, calls = tuned(WIDE, tmp_path)
    machine = tvm.relax.VirtualMachine(tvm.runtime.load_module(str(path)), tvm.cuda())
    x = tvm.runtime.tensor(calls[0][0]["x"], tvm.cuda())
    for feed, expected in calls * 4:
        check([machine["main"](x.copyfrom(feed["x"])).numpy()], expected)


@pytest.mark.gpu
def test_where_nothing_may_be_built_the_whole_batch_runs(tmp_path, caplog):
    path, ((feed, expected), *_) = tuned(WIDE, tmp_path)
    check(tvm_trt.load(path, allow_build=False).run(feed).values(), expected)
    assert "runs without its tuned kernels" in caplog.text
