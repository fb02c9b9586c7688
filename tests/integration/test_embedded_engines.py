"""Engines that are built ahead of time and travel in the library."""

import dataclasses
import logging
import shutil

import numpy as np
import pytest
import tvm

import tvm_trt
from tests.support.checks import TOLERANCE, assert_close
from tests.support.machine import FRONTEND
from tests.support.processes import run_python
from tests.support.weighted import (
    BOUNDS,
    X,
    builds_in,
    export_layers,
    layers_expected,
    layers_weights,
    result_of,
)
from tvm_trt_runtime import bridge
from tvm_trt_runtime.errors import BuildError, FormatError
from tvm_trt_runtime.execution.session import loaded_engines
from tvm_trt_runtime.format.container import HEADER_SIZE, MAGIC
from tvm_trt_runtime.format.embedded import EmbeddedEngine
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.tensorrt import profiles
from tvm_trt_runtime.tensorrt.bindings import engine_facts
from tvm_trt_runtime.tensorrt.plan_source import PlanSource
from tvm_trt_runtime.weights import substituted

OLD, NEW = layers_weights(0), layers_weights(1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds plain.so, and built.so with engines."""
    folder = tmp_path_factory.mktemp("embedded")
    export_layers(folder / "plain.so", OLD, shapes=BOUNDS)
    tvm_trt.build_engines(folder / "plain.so", folder / "built.so")
    return folder


@pytest.fixture
def log(folder, tmp_path, monkeypatch, caplog):
    """What happens from here on, with an empty cache."""
    monkeypatch.setenv("TVM_TRT_CACHE_DIR", str(tmp_path / "cache"))
    caplog.set_level(logging.INFO, "tvm_trt")
    return caplog


def run_with_plain_tvm(path):
    machine = tvm.runtime.vm.VirtualMachine(tvm.runtime.load_module(str(path)), tvm.cpu())
    return (
        machine["main"](tvm.runtime.tensor(X)) if FRONTEND == "relax" else machine.run(X)
    ).numpy()


def test_it_starts_with_an_empty_cache_and_builds_nothing(folder, executor, log, monkeypatch):
    monkeypatch.setenv("TVM_TRT_EXECUTOR", executor)
    monkeypatch.setenv("TVM_TRT_ALLOW_BUILD", "0")
    model = tvm_trt.load(folder / "built.so")
    for result in (result_of(model), run_with_plain_tvm(folder / "built.so")):
        assert_close(result, layers_expected(X, OLD), TOLERANCE[executor])
    assert not builds_in(log)


def test_what_the_runtime_decides_by_is_stored(folder):
    with Library(folder / "built.so") as library:
        for engine, subgraph in zip(library.engines, library.bundle.subgraphs, strict=True):
            assert engine.record.facts == engine_facts(subgraph)
            assert [binding.name for binding in engine.record.facts.inputs] == ["input0"]
        tvms = bridge.connect()
        module = library.load_code(lambda path: tvms.load_module(path, None))
        assert library.facts == tvms.inspect(module, library.bundle.manifest, library.mentions)


@pytest.mark.gpu
def test_engines_in_the_library_are_refitted(folder, log):
    tvm_trt.build_engines(folder / "plain.so", folder / "refittable.so", refittable=True)
    model = tvm_trt.load(folder / "refittable.so", refittable=True, allow_build=False)
    for weights in (NEW, OLD):
        model.refit(weights)
        assert_close(result_of(model), layers_expected(X, weights), TOLERANCE["tensorrt"])


def test_without_a_gpu_refittable_engines_are_refused(folder):
    code = "import tvm_trt_runtime as t; t.build_engines('plain.so', 'no.so', refittable=True)"
    done = run_python("-c", code, cwd=folder, CUDA_VISIBLE_DEVICES="")
    assert "builds refittable engines only on a GPU" in done.stderr


@pytest.mark.gpu
def test_other_weights_are_built_for_or_refused(folder, log):
    with pytest.raises(BuildError, match="forbidden, and the library has no engines"):
        tvm_trt.load(folder / "plain.so", allow_build=False)
    with pytest.raises(BuildError, match=r"forbidden, .* other weights"):
        tvm_trt.load(folder / "built.so", weights=NEW, allow_build=False)
    model = tvm_trt.load(folder / "built.so", weights=NEW)
    assert_close(result_of(model), layers_expected(X, NEW), TOLERANCE["tensorrt"])
    assert "built with other weights" in log.text


def _plan(folder, allow_build, changes=None, weights=None, rows=3, refittable=False):
    with Library(folder / "built.so") as library:
        (subgraph, _), engine = substituted(library.bundle.subgraphs, weights), library.engines[0]
    engine = EmbeddedEngine(dataclasses.replace(engine.record, **changes or {}), engine.plan)
    sizes = dict.fromkeys(profiles.dynamic_labels(subgraph), rows)
    source = PlanSource(engine, refittable, allow_build).checked(subgraph)
    return source.plan(subgraph, sizes, None, "mine").data is engine.plan


def test_a_plan_that_fits_is_taken(folder, log):
    assert _plan(folder, allow_build=False) and not log.messages


@pytest.mark.parametrize(
    ("difference", "reason"),
    [
        ({"changes": {"tensorrt": "TensorRT 10.0"}}, "built by TensorRT 10.0, and this is"),
        ({"changes": {"gpu": "theirs"}}, "built for theirs, and this is mine"),
        pytest.param({"refittable": True}, "not built to be refittable", marks=pytest.mark.gpu),
        ({"weights": NEW}, "built with other weights"),
        ({"rows": 9}, "from 1 to 4, and the call has"),
    ],
)
def test_a_plan_that_does_not_fit_is_rebuilt_or_refused(folder, difference, reason, caplog):
    with pytest.raises(BuildError, match=f"forbidden, .*{reason}"):
        _plan(folder, allow_build=False, **difference)
    assert not _plan(folder, allow_build=True, **difference)
    assert reason in caplog.text


def test_building_again_replaces_the_engines(folder, tmp_path):
    path = shutil.copy(folder / "built.so", tmp_path)
    tvm_trt.build_engines(path)
    content = (tmp_path / "built.so").read_bytes()
    assert content == (folder / "built.so").read_bytes()
    assert content.startswith((folder / "plain.so").read_bytes())


def test_damaged_engines_are_noticed(folder, tmp_path):
    content = (folder / "built.so").read_bytes()
    for damaged, message in [(content[:-99], "cut short"), (content[:-1] + b"!", "checksum")]:
        (tmp_path / "bad.so").write_bytes(damaged)
        with pytest.raises(FormatError, match=message):
            tvm_trt.load(tmp_path / "bad.so", "reference")


def test_plain_tvm_gets_the_engines_of_the_file_that_it_loaded(folder, tmp_path, caplog):
    shutil.copy(folder / "built.so", path := tmp_path / "model.so")
    mapped, start = np.memmap(path, np.uint8, "r"), path.read_bytes().index(MAGIC)
    container = mapped.ctypes.data + start, mapped[start : start + HEADER_SIZE].tobytes(), 2
    assert len(loaded_engines(*container)) == 2
    export_layers(path, NEW)
    assert not loaded_engines(*container)
    assert "is gone" in caplog.text
