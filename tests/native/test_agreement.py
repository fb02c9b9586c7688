"""Where both runtimes work out the same thing, they agree."""

import random
import struct

import pytest

import tvm_trt
from tests.support import onnx as models
from tests.support.bucket_models import DIMS, PADDED, bounded
from tests.support.native import Refusal, probe
from tvm_trt_runtime.buckets import plan_buckets
from tvm_trt_runtime.cuda.box_copy import Layout
from tvm_trt_runtime.errors import InputError
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.tensorrt import cache
from tvm_trt_runtime.tensorrt.kernel_store import entry_name

pytestmark = pytest.mark.native


def drawn_shapes(subgraph, draw):
    """Mostly within the bounds, and mostly with a mask that fits."""
    sizes = {label: draw.randint(low, high + 1) for label, (low, _, high) in DIMS.items()}
    if draw.random() < 0.8:
        sizes["total"] = sizes["m"] + sizes["past"]
    return [tuple(sizes.get(size, size) for size in tensor.shape) for tensor in subgraph.inputs]


@models.over(PADDED)
def test_calls_land_in_the_same_buckets(case, tmp_path):
    tvm_trt.compile(models.build(case), bounded(case), "llvm").export(path := tmp_path / "model.so")
    tvm_trt.build_engines(path)
    (subgraph,) = Library(path).bundle.subgraphs
    bucketing, draw = plan_buckets(subgraph).bucketing, random.Random(0)
    calls = [drawn_shapes(subgraph, draw) for _ in range(300)]
    buckets, *answers = probe(("read", path), *(("place", 0, shapes) for shapes in calls))
    assert buckets == [list(each.true.sizes * 2) for each in bucketing.every_bucket()]
    for shapes, answer in zip(calls, answers, strict=True):
        try:
            true, padded, exact = bucketing.placement(shapes)
        except InputError:
            assert isinstance(answer, Refusal)
        else:
            lists = [list(map(list, each.shapes)) for each in (true, padded)]
            assert answer == [*lists, [*true.sizes, *padded.sizes], not exact]
    assert sum(not isinstance(answer, Refusal) for answer in answers) > 150


def test_a_size_that_no_engine_covers_gets_advice(tmp_path):
    case = models.Case("free", "float[n,4] x", "y = Softmax(x)")
    tvm_trt.compile(models.build(case), target="llvm").export(path := tmp_path / "model.so")
    tvm_trt.build_engines(path)
    calls = (("place", 0, [(rows, 4), (rows, 4)]) for rows in (2, 999))
    _, fitting, refused = probe(("read", path), *calls)
    assert fitting == [[[2, 4]] * 2, [[2, 4]] * 2, [], False]
    assert "'n' from 1 to 2, and the call needs 999: bound the model's dynamic sizes" in refused


def test_copies_get_the_same_boxes():
    draw, commands, expected = random.Random(0), [], []
    for _ in range(300):
        shape = [draw.randint(1, 5) for _ in range(draw.randint(0, 6))]
        inner = draw.sample(range(len(shape)), min(len(shape), draw.randint(0, 3)))
        axes = {*inner, 0} if draw.random() < 0.5 else inner
        padded = [size + draw.randint(0, 3) * (axis in axes) for axis, size in enumerate(shape)]
        layout = Layout(shape, padded, itemsize := draw.choice([1, 2, 4, 8]))
        commands += [("box", itemsize, shape, padded), ("box", itemsize, padded, shape)]
        expected += [list(struct.unpack("10Q", each)) for each in (layout.padding, layout.cropping)]
    assert probe(*commands) == expected


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_TRT_CACHE_DIR", str(tmp_path / "deep" / "cache"))
    return tmp_path / "deep" / "cache"


def test_each_reads_the_kernels_that_the_other_has_cached(cache_folder):
    key, gpu = "0f" * 32, "NVIDIA H100 80GB HBM3 (sm_90)"
    name = entry_name(cache.cache_key(key, gpu), ((2, 13), ()))
    assert probe(("entry", key, gpu), ("get", name), ("put", name, "one")) == [name, "", "one"]
    assert cache.read_entry(name) == b"one"
    assert [each.name for each in cache_folder.iterdir()] == [name]
    assert cache_folder.stat().st_mode & 0o077 == (cache_folder / name).stat().st_mode & 0o077 == 0
    cache.write_entry(name, b"two")
    assert probe(("get", name)) == ["two"]


def test_a_cache_that_is_damaged_shared_or_turned_off_is_not_used(cache_folder):
    cache.write_entry("a", b"content")
    (cache_folder / "b").write_bytes((cache_folder / "a").read_bytes())
    assert probe(("get", "a"), ("get", "b")) == ["content", ""]
    assert probe(("put", "c", "content"), TVM_TRT_CACHE_LIMIT_MB="0") == [""]
    cache_folder.chmod(0o777)
    assert probe(("get", "a"), ("put", "c", "content")) == ["", ""]
    assert not (cache_folder / "c").exists()
