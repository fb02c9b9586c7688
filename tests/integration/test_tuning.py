"""`tune` tries the forms that apply, and a tuned library runs anywhere."""

import dataclasses

import numpy as np
import pytest

import tvm_trt
from tests.support import ir
from tests.support.cases import Case
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.machine import HAS_GPU
from tests.support.weighted import builds_in
from tvm_trt.cli import main
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.tensorrt import api
from tvm_trt_runtime.tensorrt.build.passes import applicable_forms
from tvm_trt_runtime.tensorrt.plan_source import PlanSource

X, VOCABULARY = random(8, 64), random(64, 5001) / np.float32(8)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_TRT_CACHE_DIR", str(tmp_path / "cache"))
    case = Case("scores", lambda x: ir.matmul(x, ir.const(VOCABULARY)), [X])
    executor = "tensorrt" if HAS_GPU else "reference"
    return ir.exported(case, tmp_path, executor, options=tvm_trt.Options(precision="fp16"))


def test_only_the_forms_that_change_the_model_are_candidates(path):
    assert applicable_forms(Library(path).bundle.subgraphs) == ["align_columns"]


def test_tuned_forms_serve_their_own_card_and_version_alone(path):
    tvm_trt.build_engines(path)
    (subgraph,), (engine,) = Library(path).bundle.subgraphs, Library(path).engines

    def key(gpu, **changes):
        # The engine is for other weights, so a plan is built.
        record = dataclasses.replace(engine.record, subgraph="", gpu="mine", **changes)
        source = PlanSource(dataclasses.replace(engine, record=record)).checked(subgraph)
        return source.plan(subgraph, {}, None, gpu).key

    assert key("mine", forms=()) != key("mine") == key("mine", forms=(), tensorrt="older")
    assert key("other", forms=()) == key("other")


def test_a_bad_time_limit_leaves_the_library_alone(path, capsys):
    before = path.read_bytes()
    assert main(["tune", str(path), "--seconds", "0"]) == 1
    assert "seconds is 0" in capsys.readouterr().err and path.read_bytes() == before


@pytest.mark.gpu
def test_a_tuned_library_starts_with_its_engine_and_keeps_its_forms(path, caplog):
    tuning = tvm_trt.tune(path, tuned := path.with_name("tuned.so"))
    # Copies from the host leave the halves nothing to overlap.
    halves = ["batch_in_halves"] * (Library(path).bundle.manifest.public().device != "cpu")
    assert list(tuning.trials) == [*halves, "for_this_gpu", "align_columns"]
    assert all(
        " ms" in outcome or "no gain lasted" in outcome for outcome in tuning.trials.values()
    )
    (engine,) = Library(tuned).engines
    assert (engine.record.gpu, engine.record.tensorrt) == (tuning.gpu, api.VERSION)
    is_on = not tuning.trials["align_columns"].startswith("turned off")
    assert ("align_columns" in engine.record.forms) == is_on and not Library(path).engines
    caplog.set_level("INFO", "tvm_trt")
    result = tvm_trt.load(tuned, allow_build=False).run({"x0": X})["output0"]
    assert_close(result, X @ VOCABULARY, TOLERANCE["float16"])
    assert not builds_in(caplog)
    tvm_trt.build_engines(tuned)
    assert Library(tuned).engines[0].record.forms == engine.record.forms


@pytest.mark.gpu
def test_the_command_says_what_it_had_no_time_for(path, capsys):
    assert main(["tune", str(path), "--seconds", "0.001"]) == 0
    assert "align_columns: not tried" in capsys.readouterr().out
