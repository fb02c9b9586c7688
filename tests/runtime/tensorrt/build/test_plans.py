"""Real TensorRT builds here, with or without a GPU."""

import logging
from dataclasses import replace

import pytest

from tests.support import ir
from tests.support.cases import Case
from tests.support.data import random
from tests.support.subgraphs import dense, run_dense
from tvm_trt import Options
from tvm_trt.compiler import import_and_partition
from tvm_trt.frontends import stored_bundle
from tvm_trt_runtime.errors import BuildError
from tvm_trt_runtime.ir import Bounds, Node, Subgraph, Tensor
from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.tensorrt import api, cache, profiles
from tvm_trt_runtime.tensorrt.build.network import build_plan
from tvm_trt_runtime.tensorrt.build.plans import obtain_plan
from tvm_trt_runtime.tensorrt.executor import TensorRtExecutor
from tvm_trt_runtime.tensorrt.profiles import Range

PROFILE = {"n": Range(1, 2, 8)}


@pytest.fixture
def builds(tmp_path, monkeypatch, caplog):
    """Counts the plans built so far, in an empty cache."""
    monkeypatch.setenv("TVM_TRT_CACHE_DIR", str(tmp_path / "cache"))
    caplog.set_level(logging.INFO, "tvm_trt")
    return lambda: sum("Building an engine" in message for message in caplog.messages)


def test_a_plan_is_built_once(builds):
    first, second = (obtain_plan(dense(), [PROFILE], "gpu") for _ in range(2))
    assert builds() == 1
    assert first == second


def test_all_that_shapes_a_plan_is_in_its_key(builds, monkeypatch):
    obtain_plan(dense(), [PROFILE], "gpu")
    obtain_plan(dense(random(4, 3, seed=1)), [PROFILE], "gpu")
    obtain_plan(dense(), [{"n": Range(1, 2, 9)}], "gpu")
    obtain_plan(dense(), [PROFILE], "another gpu")
    monkeypatch.setattr(api, "VERSION", "the next version")
    obtain_plan(dense(), [PROFILE], "gpu")
    assert builds() == 5


def test_a_refittable_plan_has_a_key_of_its_own(builds):
    # It has no weights, since TensorRT needs a GPU to make those refittable.
    x, y = Tensor("float32", (4,)), Tensor("float32", (4,))
    subgraph = Subgraph((x,), (Node(p.Unary("exp"), (x,), (y,)),), (y,))
    for refittable in (False, True, True):
        obtain_plan(subgraph, [{}], "gpu", refittable=refittable)
    assert builds() == 2


def test_other_options_never_get_the_old_engine(builds):
    model = ir.module(Case("product", lambda x: ir.matmul(x, x), [random(8, 8)]))
    half = Options(precision="fp16")
    for options in (Options(), half, replace(half, fp32_accumulation=False), half):
        (subgraph,) = stored_bundle(import_and_partition(model, options)).subgraphs
        obtain_plan(subgraph, [{}], "gpu")
    assert builds() == 3


def test_a_damaged_entry_is_rebuilt(builds, tmp_path):
    obtain_plan(dense(), [PROFILE], "gpu")
    (entry,) = (tmp_path / "cache").glob("*.plan")
    entry.write_bytes(entry.read_bytes()[:-1])
    obtain_plan(dense(), [PROFILE], "gpu")
    assert builds() == 2


def test_a_cache_that_cannot_be_written_only_warns(builds, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file is in the way")
    assert obtain_plan(dense(), [PROFILE], "gpu").data
    assert "cannot be written" in caplog.text


def test_a_refusal_names_the_users_node():
    a, b = Tensor("float32", (2, 3)), Tensor("float32", (4, 5))
    product = Tensor("float32", (2, 5))
    subgraph = Subgraph((a, b), (Node(p.MatMul(), (a, b), (product,), ("head/fc",)),), (product,))
    with pytest.raises(BuildError, match="TensorRT refused matmul 'head/fc'"):
        build_plan(subgraph, {})


def test_a_wrongly_declared_shape_is_noticed():
    subgraph = dense()
    subgraph.outputs[0].shape = ("n", 7)
    with pytest.raises(BuildError, match="where the subgraph declares"):
        build_plan(subgraph, PROFILE)


def test_stated_bounds_come_first():
    assert next(profiles.candidates(dense(bounds=Bounds(1, 2, 8)), {"n": 5}, None)) == PROFILE


def test_a_size_without_bounds_widens_geometrically():
    profile, widenings = None, 0
    for size in range(1, 1001):
        if profile is None or not profiles.covers(profile, {"n": size}):
            profile = next(profiles.candidates(dense(), {"n": size}, profile))
            widenings += 1
            assert profile["n"].min == 1
    assert widenings <= 6


def test_sizes_that_the_widest_profile_breaks_get_a_narrower_one(builds):
    """A mask as long as a cache and a prompt together cannot have size 1 when they do."""
    cache, prompt, mask = (Tensor("float32", (size,)) for size in ("past", "new", "all"))
    joined, masked = Tensor("float32", ("sum",)), Tensor("float32", ("sum",))
    nodes = (
        Node(p.Concat(0), (cache, prompt), (joined,)),
        Node(p.Binary("mul"), (joined, mask), (masked,)),
    )
    subgraph = Subgraph((cache, prompt, mask), nodes, (masked,))
    sizes = {"past": 5, "new": 3, "all": 8}
    plan = obtain_plan(subgraph, profiles.candidates(subgraph, sizes, None), "gpu")
    assert plan.profile == {label: Range(n, n, 2 * n) for label, n in sizes.items()}


def test_turing_gets_a_plan_of_its_own():
    plans = [obtain_plan(dense(), [PROFILE], f"GPU (sm_{number})") for number in (75, 86)]
    inspect = [build_plan(dense(), PROFILE, architecture=each) for each in ("sm_75", None)]
    assert [len(plan.data) for plan in plans] == list(map(len, inspect))
    assert len(plans[0].data) != len(plans[1].data)


@pytest.mark.gpu
def test_kernels_that_tensorrt_rejects_are_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_TRT_CACHE_DIR", str(tmp_path))
    run_dense(TensorRtExecutor(dense()), random(2, 4))
    names = [entry.name for entry in cache.entries() if entry.name.endswith(".kernels")]
    rejected = bytes(2 * max(len(cache.read_entry(name)) for name in names))
    for name in names:
        cache.write_entry(name, rejected)
    run_dense(TensorRtExecutor(dense()), random(2, 4))
    assert all(any(new) and len(new) < len(rejected) for new in map(cache.read_entry, names))
