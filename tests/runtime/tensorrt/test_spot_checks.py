import numpy as np
import pytest

import tvm_trt
from tests.support import ir
from tests.support import onnx as models
from tests.support.data import random
from tvm_trt_runtime.buffers import relative_error
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.tensorrt import spot_checks
from tvm_trt_runtime.tensorrt.spot_checks import _FAULT


def test_rounding_passes_and_one_unwritten_row_does_not():
    expected = random(64, 64)
    assert relative_error(expected.astype("float16").astype("float32"), expected) < _FAULT / 10
    for garbage in (0, np.nan, np.inf):
        actual = expected.copy()
        actual[-1] = garbage
        assert relative_error(actual, expected) > _FAULT


def test_fill_values_neither_hide_a_fault_nor_make_one():
    expected = np.float32([1, 2, -1e30, np.nan, -np.inf])
    assert relative_error(np.float32([1, 2, -np.inf, 0, -65504]), expected) == 0
    assert relative_error(np.float32([1, 0, -1e30, np.nan, -np.inf]), expected) > _FAULT


def test_what_a_rounding_decides_is_not_compared(tmp_path):
    body = """y = Tanh(x) at = ArgMax <axis=1> (y) y1 = GatherElements <axis=1> (y, at)
        steps = Floor(y) y2 = Add(steps, x) y3 = Neg(y)"""
    model = models.build(models.Case("steps", "float[4,8] x", body))
    tvm_trt.compile(model, target="llvm").export(tmp_path / "model.so")
    (subgraph,) = Library(tmp_path / "model.so").bundle.subgraphs
    compared = [subgraph.outputs[n].name for n in spot_checks._continuous_outputs(subgraph)]
    assert sorted(compared) == ["y", "y3"]


def test_a_scatter_at_made_up_indices_is_not_compared(tmp_path):
    body = """y = ScatterElements <axis=1> (x, at, x) y2 = GatherElements <axis=1> (x, at)
        y3 = ScatterND(x, rows, first)"""
    constants = {"rows": np.int64([[1]])}
    inputs = "float[4,8] x, int64[4,8] at, float[1,8] first"
    model = models.build(models.Case("scatter", inputs, body, constants=constants))
    tvm_trt.compile(model, target="llvm").export(tmp_path / "model.so")
    (subgraph,) = Library(tmp_path / "model.so").bundle.subgraphs
    compared = [subgraph.outputs[n].name for n in spot_checks._continuous_outputs(subgraph)]
    assert sorted(compared) == ["y2", "y3"]


@pytest.mark.gpu
def test_a_later_start_checks_nothing_again(monkeypatch, tmp_path):
    checked, expected = [], spot_checks._expected
    monkeypatch.setattr(spot_checks, "_expected", lambda *a: checked.append(a) or expected(*a))
    monkeypatch.setenv("TVM_TRT_CACHE_DIR", str(tmp_path / "cache"))
    path = ir.exported(ir.two_engines(), tmp_path, "tensorrt")
    for _ in range(2):
        tvm_trt.load(path).warmup()
        assert len(checked) == 2
