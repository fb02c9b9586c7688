"""The variables of TVM's own integration that decide how engines are built and kept."""

from dataclasses import replace

import pytest

from tests.support.subgraphs import bundle_of, dense
from tvm_trt_runtime.errors import BuildError, OptionsError
from tvm_trt_runtime.execution import conversion
from tvm_trt_runtime.ir import Node, Subgraph, Tensor
from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.tensorrt.build.ahead import build_engine
from tvm_trt_runtime.tensorrt.plan_source import PlanSource
from tvm_trt_runtime.tensorrt.profiles import Range


def manifest(**options):
    return replace(bundle_of().manifest, options=options)


def hungry():
    """Its inner results take 256 KB each."""
    x, square, weights, y = (Tensor("float32", (256, 256)) for _ in range(4))
    nodes = (
        Node(p.MatMul(), (x, x), (square,)),
        Node(p.Softmax(1), (square,), (weights,)),
        Node(p.MatMul(transpose_left=True), (weights, square), (y,)),
    )
    return Subgraph((x,), nodes, (y,))


def test_the_workspace_limits_the_builder_and_the_variable_wins(monkeypatch):
    # This puts a plan into the cache, which the smaller limits must not be given.
    assert build_engine(hungry(), manifest(workspace_bytes=2**24), False).plan
    with pytest.raises(BuildError, match="workspace"):
        build_engine(hungry(), manifest(workspace_bytes=1024), False)
    with pytest.raises(BuildError, match="workspace"):
        PlanSource(workspace=1024).plan(hungry(), {}, None, "any")
    monkeypatch.setenv("TVM_TENSORRT_MAX_WORKSPACE_SIZE", str(2**24))
    assert build_engine(hungry(), manifest(workspace_bytes=1024), False).plan


def test_an_engine_per_size_is_built_for_that_size_alone():
    plan = PlanSource(engine_per_size=True).plan(dense(), {"n": 3}, None, "any")
    assert plan.profile == {"n": Range(3, 3, 3)}


def test_the_cache_folder_gets_the_plan_unless_ours_is_set(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("TVM_TENSORRT_CACHE_DIR", str(tmp_path))
    PlanSource().plan(dense(), {"n": 1}, None, "any")
    assert not list(tmp_path.iterdir())
    assert caplog.text.count("TVM_TENSORRT_CACHE_DIR has no effect") == 1
    monkeypatch.delenv("TVM_TRT_CACHE_DIR")
    plan = PlanSource().plan(dense(), {"n": 1}, None, "any")
    assert (tmp_path / f"{plan.key}.plan").exists()


def test_engines_in_the_library_are_not_built_again_for_a_variable(monkeypatch, caplog):
    engine = build_engine(dense(), manifest(), False)
    monkeypatch.setenv("TVM_TENSORRT_MAX_WORKSPACE_SIZE", "1024")
    plan = PlanSource(engine, engine_per_size=True).plan(dense(), {"n": 1}, None, "any")
    assert plan.data is engine.plan
    assert "TVM_TENSORRT_MAX_WORKSPACE_SIZE has no effect" in caplog.text
    assert "TVM_TENSORRT_MULTI_ENGINE has no effect" in caplog.text


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("TVM_TENSORRT_USE_FP16", "maybe", "expected 0 or 1"),
        ("TVM_TENSORRT_USE_INT8", "1", "needs TENSORRT_NUM_CALI_INT8"),
        ("TENSORRT_NUM_CALI_INT8", "-1", "expected a whole number"),
        ("TVM_TENSORRT_MAX_WORKSPACE_SIZE", "1G", "expected a whole number"),
    ],
)
def test_a_bad_value_is_refused(name, value, message, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(OptionsError, match=f"{name}.* {message}"):
        conversion.conversion_for(manifest(), False)
        manifest().workspace_bytes()


@pytest.mark.parametrize(
    ("name", "options", "refittable", "message"),
    [
        ("TVM_TENSORRT_USE_FP16", {"precision": "bf16"}, False, "compiled in bf16"),
        ("TVM_TENSORRT_USE_FP16", {}, True, "refittable"),
        ("TENSORRT_NUM_CALI_INT8", {}, False, "without TVM_TENSORRT_USE_INT8"),
        ("TVM_TENSORRT_USE_FP61", {}, False, "The variables are"),
    ],
)
def test_a_variable_that_cannot_apply_warns_once(
    name, options, refittable, message, monkeypatch, caplog
):
    monkeypatch.setenv(name, "1")
    for _ in range(2):
        assert conversion.conversion_for(manifest(**options), refittable) is None
    (warning,) = caplog.messages
    assert warning.startswith(f"{name} has no effect")
    assert message in warning
