"""Inputs, weights and outputs that share a name. Both front ends."""

import numpy as np
import onnx
import pytest
import tvm

import tvm_trt
from tests.support import ir
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.ir import op
from tests.support.machine import FRONTEND, LLVM, target_for
from tvm_trt_runtime.errors import InputError, ModelError

A, B, C = random(2, 3), random(3, seed=1), random(2, 1, seed=2)
EXPECTED = np.sqrt(np.abs(A - B)) * C


def module(*names):
    def build(a, b, c):
        return op.multiply(ir.root_in_tvm(op.subtract(a, b)), c)

    shapes = A.shape, B.shape, C.shape
    if FRONTEND == "relay":
        params = [tvm.relay.var(name, shape=shapes[at]) for at, name in enumerate(names)]
        return tvm.IRModule.from_expr(tvm.relay.Function(params, build(*params)))
    kinds = [tvm.relax.TensorType(list(shape), "float32") for shape in shapes]
    params, builder = list(map(tvm.relax.Var, names, kinds)), tvm.relax.BlockBuilder()
    with builder.function("main", params):
        builder.emit_func_output(build(*params))
    return builder.get()


def loaded(mod, folder, executor):
    tvm_trt.compile(mod, target=target_for(executor)).export(folder / "model.so")
    return tvm_trt.load(folder / "model.so", executor)


@pytest.mark.parametrize(
    ("names", "distinct"),
    [(["x", "x", "x"], ["x", "x_1", "x_2"]), (["x", "x", "x_1"], ["x", "x_2", "x_1"])],
)
def test_each_input_gets_a_name_of_its_own(names, distinct, executor, tmp_path, caplog):
    model = loaded(module(*names), tmp_path, executor)
    assert [spec.name for spec in model.inputs] == distinct
    assert repr(distinct[1]) in caplog.text
    result = model.run(dict(zip(distinct, (A, B, C), strict=True)))["output0"]
    assert_close(result, EXPECTED, TOLERANCE[executor])
    with pytest.raises(InputError, match=f"{distinct[1]!r} is missing"):
        model.run({"x": A})


def test_the_inputs_of_a_partitioned_module_keep_their_order(tmp_path):
    mod = tvm_trt.partition_for_tensorrt(module("x", "x", "w"), {"w": C})
    ir.export_with_stock_calls(mod, tmp_path / "model.so", "reference")
    result = tvm_trt.load(tmp_path / "model.so", "reference").run({"x": A, "x_1": B})["output0"]
    assert_close(result, EXPECTED, 1e-5)


def test_a_weight_that_fits_several_parameters_is_refused():
    with pytest.raises(ModelError, match="params has 'w', and main has several parameters"):
        tvm_trt.partition_for_tensorrt(module("x", "w", "w"), {"w": C})


def test_verify_feeds_each_input_of_the_original():
    assert tvm_trt.verify(module("x", "x", "x"), executor="reference", target=LLVM).passed


def test_an_output_that_is_listed_twice_is_verified():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
    net (float[2] x) => (float[2] y, float[2] y, float[2] z) { y = Neg(x) z = Exp(x) }""")
    result = tvm_trt.verify(model, executor="reference", target=LLVM)
    assert result.passed and list(result.errors) == ["y", "z"]
