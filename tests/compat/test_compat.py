"""Each setting of TVM's own integration has its effect, through the calls of TVM's tutorials."""

import inspect
import itertools
import logging
import re

import numpy as np
import pytest
import tvm

import tvm_trt
from tests.support import byoc, ir
from tests.support.cases import Case, Dynamic
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.machine import FRONTEND, target_for
from tvm_trt import Options, compat
from tvm_trt.frontends import stored_bundle
from tvm_trt_runtime.errors import OptionsError
from tvm_trt_runtime.execution import conversion
from tvm_trt_runtime.format.library import Library

X = random(128, 64)
# In float16 this row is zero, which TF32 cannot be taken for. So it is in INT8, whose calibration
# refuses a product with many such rows.
X[0] *= 1e-10
# Sessions and their engines are kept by content, so each test has a weight of its own.
SEEDS = itertools.count(1)


class Dense:
    """One product, which goes the way of the installed TVM's tutorial."""

    def __init__(self, folder, executor):
        self.weight = random(64, 64, seed=next(SEEDS))
        self.path, self.executor = folder / "compiled.so", executor
        self.target = target_for(executor)

    def module(self, batch=128):
        case = Case(
            "dense", lambda x: ir.matmul(x, ir.const(self.weight)), [Dynamic((batch, 64), X)]
        )
        return ir.module(case)

    def export(self, mod, runner="graph", **settings):
        """`settings` go to the build, where each generation of TVM takes them."""
        self.runner = runner
        if FRONTEND == "relax":
            config = {"relax.ext.tensorrt.options": settings} if settings else None
            with tvm.transform.PassContext(opt_level=3, config=config):
                built = tvm.relax.build(tvm.relax.transform.RunCodegen()(mod), self.target)
        else:
            target = self.target
            if settings:
                flags = "".join(f" -{name}={value}" for name, value in settings.items())
                target = [target, tvm.target.Target("tensorrt" + flags)]
            with tvm.transform.PassContext(opt_level=3):
                if runner == "graph":
                    built = tvm.relay.build(mod, target=target, params={})
                else:
                    built = tvm.relay.vm.compile(mod, target=target).mod
        built.export_library(str(self.path))

    def run(self, x=X):
        module = tvm.runtime.load_module(str(self.path))
        device = tvm.cuda(0) if self.target == "cuda" else tvm.cpu()
        if FRONTEND == "relax":
            machine = tvm.relax.VirtualMachine(module, device)
            return machine["main"](tvm.runtime.tensor(x, device)).numpy()
        if self.runner == "vm":
            return tvm.runtime.vm.VirtualMachine(module, device).run(x).numpy()
        graph = tvm.contrib.graph_executor.GraphModule(module["default"](device))
        graph.run(x0=x)
        return graph.get_output(0).numpy()

    def precision_of_a_run(self):
        """Told from the result alone."""
        result, exact = self.run(), X @ self.weight
        error = np.linalg.norm(result - exact) / np.linalg.norm(exact)
        assert error < 0.04
        if error > 3e-3:
            return "int8"
        return "fp32" if result[0].any() else "fp16"

    def manifest(self):
        with Library(self.path) as library:
            return library.bundle.manifest


@pytest.fixture
def dense(tmp_path, executor, monkeypatch):
    monkeypatch.setenv("TVM_TRT_EXECUTOR", executor)
    return Dense(tmp_path, executor)


def small(build=ir.op.exp):
    return ir.module(Case("small", build, [X]))


def options_of(mod):
    return stored_bundle(mod).manifest.options


def test_the_signature_is_that_of_tvms_function():
    parameters = inspect.signature(compat.partition_for_tensorrt).parameters.values()
    positional = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    assert positional == ["mod", "params", "target"]
    assert isinstance(compat.partition_for_tensorrt(small()), tvm.IRModule)


def test_the_helpers_read_the_current_target():
    assert compat.is_tensorrt_compiler_enabled() and compat.is_tensorrt_runtime_enabled()
    default = compat.get_tensorrt_target()
    assert isinstance(default, tvm.target.Target) and default.kind.name == "tensorrt"
    assert default.attrs["max_workspace_size"] == 2**30
    getters = (
        compat.get_tensorrt_use_fp16,
        compat.get_tensorrt_remove_no_mac_subgraphs,
        compat.get_tensorrt_use_implicit_batch_mode,
    )
    assert [get() for get in getters] == [False, False, True]
    from tvm_trt_runtime.tensorrt.api import trt

    assert trt.__version__.startswith(".".join(map(str, compat.get_tensorrt_version())))
    text = "tensorrt -use_fp16=True -remove_no_mac_subgraphs=1 -use_implicit_batch=False"
    with type(default)(f"{text} -tensorrt_version=8,2,1"):
        assert [get() for get in getters] == [True, True, False]
        assert compat.get_tensorrt_version() == (8, 2, 1)
        assert options_of(compat.partition_for_tensorrt(small()))["precision"] == "fp16"


def test_use_fp16_applies_at_partitioning(dense):
    dense.export(compat.partition_for_tensorrt(dense.module(), None, "tensorrt -use_fp16=True"))
    assert dense.precision_of_a_run() == "fp16"


@pytest.mark.parametrize("runner", ["vm"] if FRONTEND == "relax" else ["graph", "vm"])
def test_settings_apply_at_the_build_too(dense, runner, caplog):
    mod = compat.partition_for_tensorrt(dense.module(128 if runner == "graph" else "n"))
    dense.export(mod, runner, use_fp16=True, max_workspace_size=2**26, remove_no_mac_subgraphs=True)
    assert dense.precision_of_a_run() == "fp16"
    manifest = dense.manifest()
    assert manifest.options["workspace_bytes"] == 2**26
    assert list(manifest.report["partitions"][0]["precision"]["multiply_adds"]) == ["float16"]
    assert "remove_no_mac_subgraphs=True comes too late" in caplog.text
    # They do not linger for the next build.
    dense.path = dense.path.with_name("plain.so")
    dense.export(mod, runner)
    assert dense.precision_of_a_run() == "fp32"


def test_the_fp16_variable_applies_when_the_library_runs(dense, monkeypatch, caplog):
    dense.export(compat.partition_for_tensorrt(dense.module()))
    assert dense.precision_of_a_run() == "fp32"
    monkeypatch.setenv("TVM_TENSORRT_USE_FP16", "1")
    assert dense.precision_of_a_run() == "fp16"
    assert not caplog.messages
    # As in a process that has only the runtime.
    monkeypatch.setattr(conversion, "converter", None)
    for _ in range(2):
        (result,) = tvm_trt.load(dense.path).run({"x0": X}).values()
        assert result[0].any()
    (warning,) = caplog.messages
    assert re.match(r'TVM_TENSORRT_USE_FP16 .* tvm_trt.compat.*precision="fp16"', warning)


@pytest.mark.parametrize("asked_by", ["variable", "pass", "build"])
def test_int8_begins_after_the_calls_to_calibrate_on(dense, asked_by, monkeypatch, caplog):
    mod = compat.partition_for_tensorrt(dense.module(), use_uint8=asked_by == "pass")
    dense.export(mod, **({"use_uint8": True} if asked_by == "build" else {}))
    if asked_by == "variable":
        monkeypatch.setenv("TVM_TENSORRT_USE_INT8", "1")
        monkeypatch.setenv("TVM_TENSORRT_USE_FP16", "1")
    else:
        assert dense.precision_of_a_run() == "fp32"
        assert "use_uint8 has no effect, as TENSORRT_NUM_CALI_INT8" in caplog.text
    monkeypatch.setenv("TENSORRT_NUM_CALI_INT8", "3")
    assert [dense.precision_of_a_run() for _ in range(5)] == ["fp32"] * 3 + ["int8"] * 2
    # `load` may replay whole calls, but not before the executor has seen its own.
    model, exact = tvm_trt.load(dense.path), X @ dense.weight
    errors = [np.abs(model.run({"x0": X})["output0"] - exact).max() for _ in range(6)]
    assert max(errors[:3]) < 1e-3 < min(errors[3:])


def test_use_uint8_with_samples_quantizes_now():
    options = Options(precision="fp16", samples={"x0": X})
    mod = small(lambda x: ir.matmul(x, ir.const(random(64, 64, seed=1))))
    mod = compat.partition_for_tensorrt(mod, options=options, use_uint8=True)
    assert list(tvm_trt.partition_report(mod).partitions[0].precision.multiply_adds) == ["int8"]


def test_remove_no_mac_subgraphs_leaves_a_partition_without_products_to_tvm():
    for removes, partitions in ((False, 2), (True, 1)):
        mod = small(lambda x: ir.op.exp(ir.root_in_tvm(ir.matmul(x, ir.const(random(64, 4))))))
        target = {"kind": "tensorrt", "remove_no_mac_subgraphs": removes}
        report = tvm_trt.partition_report(compat.partition_for_tensorrt(mod, target=target))
        assert len(report.partitions) == partitions


def test_max_workspace_size_reaches_the_builder(tmp_path):
    def build(x):
        square = ir.named(ir.matmul(x, x))
        return ir.matmul(ir.transpose(ir.op.nn.softmax(square)), square)

    mod = ir.module(Case("hungry", build, [random(256, 256)]))
    mod = compat.partition_for_tensorrt(mod, target="tensorrt -max_workspace_size=1024")
    ir.export_with_stock_calls(mod, tmp_path / "model.so", "reference")
    with pytest.raises(tvm_trt.TvmTrtError, match="workspace"):
        tvm_trt.build_engines(tmp_path / "model.so")


@pytest.mark.gpu
@pytest.mark.parametrize(("multi_engine", "builds"), [("0", 1), ("1", 2)])
def test_multi_engine_builds_for_each_batch(multi_engine, builds, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "tvm_trt")
    monkeypatch.setenv("TVM_TENSORRT_MULTI_ENGINE", multi_engine)
    monkeypatch.setenv("TVM_TENSORRT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("TVM_TRT_CACHE_DIR")
    dense = Dense(tmp_path, "tensorrt")
    dense.export(compat.partition_for_tensorrt(dense.module("n")), "vm")
    for rows in (4, 3, 4):
        assert_close(dense.run(X[:rows]), X[:rows] @ dense.weight, TOLERANCE["tensorrt"])
    assert caplog.text.count("Building an engine") == builds
    assert len(list((tmp_path / "cache").glob("*.plan"))) == builds


@pytest.mark.parametrize(
    ("settings", "advice"),
    [({"use_implicit_batch": True}, "dims="), ({"version": (7, 0, 0)}, "prove_partitions")],
)
def test_a_setting_without_meaning_warns_once(settings, advice, caplog):
    plain = stored_bundle(compat.partition_for_tensorrt(small())).manifest
    for _ in range(2):
        assert stored_bundle(compat.partition_for_tensorrt(small(), **settings)).manifest == plain
    (warning,) = caplog.messages
    assert "has no effect" in warning and advice in warning


def test_a_setting_without_meaning_warns_at_the_build_too(tmp_path, caplog):
    # A TVM with the real key or kind tells only of a value that is not its default.
    is_implicit = FRONTEND == "relax"
    dense = Dense(tmp_path, "reference")
    dense.export(compat.partition_for_tensorrt(dense.module()), use_implicit_batch=is_implicit)
    assert caplog.text.count("use_implicit_batch has no effect") == 1


def test_pruning_says_what_to_use(caplog):
    mod = compat.partition_for_tensorrt(small())
    assert compat.prune_tensorrt_subgraphs(mod) is mod
    assert "Give remove_no_mac_subgraphs" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "cuda"}, 'of the kind "tensorrt"'),
        ({"target": "tensorrt -use_fp61"}, "no setting 'use_fp61'"),
        ({"target": "tensorrt -use_fp16='"}, "cannot be read"),
        ({"use_fp16": "perhaps"}, "True or False"),
        ({"max_workspace_size": -1}, "number of bytes"),
        ({"tensorrt_version": 8}, "major, minor, patch"),
        ({"use_fp16": True, "options": Options(precision="bf16")}, "contradicts precision"),
    ],
)
def test_a_bad_setting_is_refused(arguments, message):
    with pytest.raises(OptionsError, match=message):
        compat.partition_for_tensorrt(small(), **arguments)


@pytest.mark.parametrize(
    ("batch", "shape", "count"),
    [(2, (2, 3, 2), 1), (2, (2, 6), 1), ("n", (-1, 3, 2), 1), ("n", (-1, 6), 1), ("n", (-1, 3), 0)],
)
def test_a_lone_reshape_is_offloaded_unless_it_moves_the_batch(batch, shape, count, monkeypatch):
    monkeypatch.setenv("TVM_TRT_EXECUTOR", "reference")
    x = random(2, 6)
    mod = byoc.module(lambda x: ir.op.reshape(x, shape), Dynamic((batch, 6), x))
    mod = compat.partition_for_tensorrt(mod)
    assert len(byoc.partitions(mod, "tensorrt")) == count
    assert_close(byoc.run(mod, x)[0], x.reshape(shape), 0)


def test_stock_passes_take_its_table_under_the_name_tensorrt(executor, monkeypatch):
    monkeypatch.setenv("TVM_TRT_EXECUTOR", executor)
    mod = byoc.padded_convolution()
    partitioned = ir.stock_passes(mod, compat.pattern_table())
    assert len(byoc.partitions(partitioned, "tensorrt")) == 1 and not ir.ops_outside(partitioned)
    (actual,), (expected,) = byoc.run(partitioned, byoc.IMAGE), ir.plain_tvm(mod)(byoc.IMAGE)
    assert_close(actual, expected, TOLERANCE[executor])
