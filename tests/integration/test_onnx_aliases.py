"""Weights that an ONNX file ties through Identity nodes, with either TVM's importer."""

import pytest
from safetensors.numpy import save_file

import tvm_trt
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.machine import target_for
from tests.support.onnx import Case, build
from tvm_trt_runtime.errors import InputError

BODY = """second = Identity(w4x4) third = Identity(second)
    a = MatMul(x, w4x4) b = MatMul(a, second) y = MatMul(b, third)"""


def test_every_name_sets_the_initializer(executor, tmp_path):
    source, x = build(Case("m", "float[2,4] x", BODY, 13)), random(2, 4)
    tvm_trt.compile(source, target=target_for(executor)).export(tmp_path / "model.so")
    model = tvm_trt.load(tmp_path / "model.so", executor, refittable=True)
    for name in ("w4x4", "second", "third"):
        new = random(4, 4, seed=name)
        save_file({name: new}, tmp_path / "new.safetensors")
        model.refit(tmp_path / "new.safetensors")
        assert_close(model.run({"x": x})["y"], x @ new @ new @ new, TOLERANCE[executor])
    with pytest.raises(InputError, match="'w4x4' and 'third' are one tied weight"):
        model.refit({"w4x4": new, "third": -new})
