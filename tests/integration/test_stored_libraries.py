"""Whole libraries of each released format, with their seals and engines, still open and run.

Each was compiled for llvm from abs(-relu(x @ WEIGHT)), with the negation kept in TVM and a batch
of 1 to 8. Commit 683d03d made those of version 1.
"""

import lzma
from pathlib import Path

import numpy as np
import pytest

import tvm_trt
from tests.support.checks import assert_close
from tests.support.data import random
from tests.support.machine import FRONTEND
from tvm_trt_runtime.format.container import FORMAT_VERSION
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.tensorrt.plan_source import PlanSource

WEIGHT = np.arange(-6, 6, dtype=np.float32).reshape(4, 3)


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def path(request, tmp_path):
    stored = Path(__file__).with_name("stored") / f"version{request.param}-{FRONTEND}.so.xz"
    (tmp_path / "model.so").write_bytes(lzma.decompress(stored.read_bytes()))
    return tmp_path / "model.so"


def assert_runs(path, executor, **options):
    with tvm_trt.load(path, executor, **options) as model:
        for batch in (5, 1, 8):
            x = random(batch, 4)
            assert_close(model.run({"x": x})["y"], np.maximum(x @ WEIGHT, 0), 1e-3)


def test_every_section_is_read_and_the_engines_fit(path):
    with Library(path) as library:
        bundle = library.bundle
        assert tvm_trt.Report.from_dict(bundle.manifest.report).fallbacks[0].nodes == ("neg",)
        assert bundle.graph and list(bundle.manifest.weights) == ["w"]
        assert len(library.engines) == len(bundle.subgraphs) == 2
        for engine, subgraph in zip(library.engines, bundle.subgraphs, strict=True):
            assert PlanSource(engine, allow_build=False).checked(subgraph).embedded is engine


def test_it_runs_on_its_own_engines(path, executor):
    assert_runs(path, executor, allow_build=False)


def test_it_runs_without_its_engines_and_takes_new_ones(path, executor):
    with Library(path) as library:
        path.with_name("bare.so").write_bytes(library.without_engines)
    assert_runs(path.with_name("bare.so"), executor)
    tvm_trt.build_engines(path)
    assert_runs(path, executor, allow_build=False)


def test_its_seal_still_notices_damage(path):
    content = bytearray(path.read_bytes())
    content[1000] ^= 1
    path.write_bytes(content)
    with pytest.raises(tvm_trt.TvmTrtError, match="native code is damaged"):
        tvm_trt.load(path, "reference")
