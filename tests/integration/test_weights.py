"""Weights that are replaced in a loaded model, or left out of its library."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save_file

import tvm_trt
from tests.support import ir
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.machine import FRONTEND
from tests.support.weighted import (
    X,
    builds_in,
    export,
    export_layers,
    layers_expected,
    layers_weights,
    result_of,
)
from tvm_trt_runtime.errors import InputError, OptionsError

OLD, NEW = layers_weights(0), layers_weights(1)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return export_layers(tmp_path_factory.mktemp("weights") / "model.so", OLD)


def check(model, weights, executor="reference", x=X):
    assert_close(result_of(model, x), layers_expected(x, weights), TOLERANCE[executor])


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_refitted_and_stripped_models_match_a_fresh_compile(precision, executor, tmp_path, caplog):
    def exported(name, weights, **options):
        return export_layers(tmp_path / name, weights, executor, precision=precision, **options)

    fresh = result_of(tvm_trt.load(exported("fresh.so", NEW), executor))
    tolerance = TOLERANCE["float16" if precision == "fp16" else executor]
    assert_close(fresh, layers_expected(X, NEW), tolerance)
    # Two engines need not pick the same kernels.
    tolerance *= executor == "tensorrt"
    save_file(NEW, tmp_path / "new.safetensors")
    stripped = exported("stripped.so", OLD, strip_weights=True)
    model = tvm_trt.load(stripped, executor, weights=tmp_path / "new.safetensors")
    assert_close(result_of(model), fresh, tolerance)
    model = tvm_trt.load(exported("old.so", OLD), executor, refittable=True)
    assert not np.allclose(result_of(model), fresh, atol=0.02)
    caplog.set_level(logging.INFO, "tvm_trt")
    caplog.clear()
    model.refit(NEW)
    assert_close(result_of(model), fresh, tolerance)
    assert not builds_in(caplog)


def test_refits_add_up_and_reach_engines_that_come_later(library, executor):
    model = tvm_trt.load(library, executor, refittable=True)
    assert {(w.name, w.dtype, w.shape) for w in model.weights} == {
        (name, "float32", array.shape) for name, array in OLD.items()
    }
    given = NEW["x1"].copy()
    model.refit({"x1": given})
    given[...] = 0
    check(model, {**OLD, "x1": NEW["x1"]}, executor)
    model.refit({"x3": NEW["x3"]})
    check(model, {**NEW, "x2": OLD["x2"]}, executor, np.abs(random(100, 8)))
    check(tvm_trt.load(library, executor), OLD, executor)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"x9": random(8)}, "no weight 'x9'"),
        ({"x2": random(8, 9)}, r"'x2' is float32\[8, 9\], expected float32\[8, 8\]"),
        ({"x2": random(8, 8, dtype="float64")}, "'x2' is float64"),
        ({"x2": [[1], [2, 3]]}, "'x2' cannot be read"),
    ],
)
def test_one_wrong_weight_changes_nothing(library, wrong, message):
    model = tvm_trt.load(library, "reference", refittable=True)
    with pytest.raises(InputError, match=message):
        model.refit({"x1": NEW["x1"], **wrong})
    check(model, OLD)


def test_refitting_is_asked_for_at_loading(library):
    with pytest.raises(OptionsError, match="refittable=True"):
        tvm_trt.load(library, "reference").refit(NEW)


def test_values_that_low_precision_cannot_hold_change_nothing(tmp_path):
    path = export_layers(tmp_path / "model.so", OLD, precision="fp16")
    model = tvm_trt.load(path, "reference", refittable=True)
    before = result_of(model)
    with pytest.raises(InputError, match="'x2' is stored in float16"):
        model.refit({"x1": NEW["x1"], "x2": NEW["x2"] * 1e8})
    np.testing.assert_array_equal(result_of(model), before)


def test_equal_weights_with_two_names_are_refitted_apart(executor, tmp_path):
    twins = {**OLD, "x2": OLD["x1"].copy()}
    model = tvm_trt.load(export_layers(tmp_path / "model.so", twins), executor, refittable=True)
    check(model, twins, executor)
    model.refit({"x2": NEW["x2"]})
    check(model, {**twins, "x2": NEW["x2"]}, executor)


def test_a_call_never_sees_half_a_refit(library, executor):
    model = tvm_trt.load(library, executor, refittable=True)
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(result_of, model) for _ in range(150)]
        for index in range(0, 150, 10):
            calls[index].result()
            model.refit(NEW if index % 20 else OLD)
    wanted = [layers_expected(X, weights) for weights in (OLD, NEW)]
    for call in calls:
        nearest = min(wanted, key=lambda each: np.abs(each - call.result()).max())
        assert_close(call.result(), nearest, TOLERANCE[executor])


def test_a_kernel_that_was_transposed_is_refitted(executor, tmp_path):
    def pointwise(x, kernel):
        return ir.op.nn.conv2d(x, kernel, data_layout="NHWC", kernel_layout="HWIO")

    x, old, new = random(1, 4, 4, 3), random(1, 1, 3, 5), random(1, 1, 3, 5, seed=1)
    path = export(tmp_path / "model.so", pointwise, x, {"x1": old})
    model = tvm_trt.load(path, executor, refittable=True)
    assert_close(result_of(model, x), x @ old[0, 0], TOLERANCE[executor])
    model.refit({"x1": new})
    assert_close(result_of(model, x), x @ new[0, 0], TOLERANCE[executor])


def _normalized(x, kernel, *statistics):
    mode = {"axis": 1, "training": False} if FRONTEND == "relax" else {}
    return ir.op.nn.batch_norm(ir.op.nn.conv2d(x, kernel), *statistics, **mode)[0]


def _quantized(x, scale):
    scaled, zero = ir.op.multiply(x, scale), ir.const(0, "int8" if FRONTEND == "relax" else "int32")
    if FRONTEND == "relax":
        return ir.op.quantize(scaled, scale, zero, axis=1)
    from tvm.relay import qnn

    return qnn.op.quantize(scaled, scale, zero, axis=1)


# In each, x1 is the weight that must be refused. Most also use it in a way that could be refitted.
FIXED = {
    "tvm": (lambda x, w: ir.op.add(ir.op.add(x, w), ir.root_in_tvm(ir.cast(w, "float64"))), "TVM"),
    "result": (lambda x, w: [ir.op.add(x, w), w], "TVM"),
    "read": (_quantized, "read at compile time"),
    "merged": (_normalized, "merged"),
    "index": (lambda x, i: ir.op.take(ir.op.exp(x), i, axis=1), "indices"),
    "scalar": (ir.op.multiply, "scalar"),
    "number": (lambda x, w: ir.op.add(ir.op.multiply(x, w), w), "one number"),
    "quantized": (ir.matmul, "quantized"),
}


@pytest.mark.parametrize("name", FIXED)
def test_a_weight_that_cannot_be_replaced_everywhere_is_refused_and_kept(name, tmp_path):
    function, reason = FIXED[name]
    x, arrays, options = X, [OLD["x3"]], {}
    if name == "merged":
        x, arrays = random(1, 2, 3, 3), [random(8, 2, 1, 1), *[OLD["x3"]] * 4]
    elif name == "quantized":
        arrays, options = [OLD["x1"]], {"quantize": "int8", "samples": {"x0": X}}
    elif name == "index":
        arrays = [np.array([1, 2])]
    elif name in ("scalar", "number"):
        arrays = [np.full(() if name == "scalar" else (1,), 2, "float32")]
    weights = {f"x{index + 1}": array for index, array in enumerate(arrays)}
    path = export(tmp_path / "model.so", function, x, weights, strip_weights=True, **options)
    model = tvm_trt.load(path, "reference", refittable=True)
    before = result_of(model, x)
    assert model.weights == () and before.any()
    with pytest.raises(InputError, match=f"'x1' cannot be changed: .*{reason}"):
        model.refit({"x1": np.add(arrays[0], arrays[0])})
    model.refit(weights)
    np.testing.assert_array_equal(result_of(model, x), before)


def test_a_library_is_as_large_as_its_weights_and_small_without(tmp_path):
    weights = layers_weights(width=1536)
    size = sum(array.nbytes for array in weights.values())
    assert size < export_layers(tmp_path / "whole.so", weights).stat().st_size < 1.1 * size
    path = export_layers(tmp_path / "model.so", weights, strip_weights=True)
    assert path.stat().st_size < 2**20
    check(tvm_trt.load(path, "reference", weights=weights), weights, x=np.abs(random(2, 1536)))


def test_a_stripped_library_needs_all_its_weights(tmp_path, caplog):
    path, file = export_layers(tmp_path / "model.so", OLD, strip_weights=True), tmp_path / "w"

    def refused(message, **arguments):
        with pytest.raises(InputError, match=message):
            tvm_trt.load(path, "reference", **arguments)

    refused("compiled without its weights")
    refused("'x2' and 1 more are not given", weights={"x1": OLD["x1"]})
    refused("cannot read .* as a safetensors file", weights=file)
    save_file({"other": X}, file)
    refused("has no weight of this model", weights=file)
    save_file({**NEW, "steps": X}, file)
    check(tvm_trt.load(path, "reference", weights=file), NEW)
    assert "'steps' is no weight of the compiled model" in caplog.text
    file.write_bytes(file.read_bytes()[:-9])
    refused("cannot read .* as a safetensors file", weights=file)
