"""No context gets kernels that were specialized for other shapes."""

import pytest

import tvm_trt
from tests.support import onnx as models
from tests.support.checks import TOLERANCE, assert_close
from tvm_trt_runtime.tensorrt import cache
from tvm_trt_runtime.tensorrt.kernel_store import entry_name

# With the kernels of a batch of 4 in its cache, TensorRT gets a batch of 1 wrong, or faults.
CASES = [
    models.Case(
        "wrong",
        "float[n,24,17,16] x",
        f"""part = Slice(x, {{1}}, {{{2**63 - 1}}}, {{1}}, {{2}})
        a = Conv <group=12, pads=[2,2,0,0]> (part, w12x1x3x3, w12)
        b = Conv <group=3, pads=[1,1,1,1]> (a, w48x4x3x3)
        c = Conv <group=4, pads=[1,1,1,1]> (a, w28x3x3x3, w28) d = Relu(c)
        e = Conv <group=4, pads=[1,1,1,1]> (a, w40x3x3x3) y = Concat <axis=1> (b, d, e)""",
    )
]


def test_each_set_of_shapes_has_an_entry():
    shapes = (None, ((),), ((), ()), ((1, 2),), ((12,),), ((1,), (2,)))
    assert len({entry_name(key, each) for key in "ab" for each in shapes}) == 2 * len(shapes)


@pytest.mark.gpu
@pytest.mark.parametrize("buckets", [None, {}], ids=["buckets", "exact"])
@models.over(CASES)
def test_shapes_share_no_kernels(case, buckets, monkeypatch, tmp_path):
    monkeypatch.setenv("TVM_TRT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TVM_TRT_SPOT_CHECKS", "0")
    model = models.build(case)
    options = tvm_trt.Options(dims={"n": (1, 4, 5)}, buckets=buckets)
    tvm_trt.compile(model, options, "cuda").export(tmp_path / "model.so")
    feeds, stored = [models.feed(model, {"n": n}) for n in (4, 1, 5)], []
    for _ in ("cold", "warm"):
        with tvm_trt.load(tmp_path / "model.so") as loaded:
            loaded.warmup(*feeds)
            for feed in feeds:
                (expected,) = models.oracle(model).run(["y"], feed)
                assert_close(loaded.run(feed)["y"], expected, TOLERANCE["tensorrt"])
        stored.append({(each.name, each.size) for each in cache.entries()})
    assert stored[0] == stored[1] and sum(".kernels" in name for name, _ in stored[0]) > len(feeds)
