"""Replayed calls give what plain ones give, in both front ends."""

import dataclasses
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tvm_trt
from tests.support import ir
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.machine import FRONTEND, TVM_HAS_CUDA
from tests.support.weighted import (
    X,
    builds_in,
    export_layers,
    layers_expected,
    layers_weights,
    result_of,
)
from tvm_trt_runtime import bridge
from tvm_trt_runtime.cuda.graphs.graph_cache import CALLS_TO_SETTLE, CAPACITY
from tvm_trt_runtime.execution.results import _result_class

TVM = bridge.connect()
# Sums of this length round differently in different kernels.
WIDE = 512
BOUNDED = tvm_trt.Options(shapes={"x0": ((1, WIDE), (8, WIDE), (64, WIDE))})


def graphs_of(model):
    return model._runner.graphs.count() if model._runner.graphs else 0


def placed(array, on_gpu):
    return TVM.from_numpy(array, 0) if on_gpu and TVM_HAS_CUDA else array


def as_array(result):
    return result if isinstance(result, np.ndarray) else result.numpy()


def test_a_view_counts_as_a_reference_for_as_long_as_any_view_of_it_lives():
    owner = TVM.view(TVM.empty((4, 2), "float32", None), (4, 2))
    count = TVM.reference_count(owner)
    assert count.value == 1
    lent = TVM.view(owner, (3, 2))
    shared = np.from_dlpack(TVM.view(lent, (2, 2)))
    del lent
    assert count.value > 1
    del shared
    assert count.value == 1


def test_a_result_is_a_tensor_of_tvms_that_counts_as_a_view():
    owner = TVM.view(TVM.from_numpy(X, None), X.shape)
    (result,) = TVM.as_subclass([TVM.view(owner, X.shape)], _result_class(TVM.tensor_class()))
    result.completion = None
    assert isinstance(result, TVM.tensor_class()) and type(TVM.view(result, (1,))) is type(owner)
    for array in (result.numpy(), np.from_dlpack(result), TVM.copy_to(result, None).numpy()):
        np.testing.assert_array_equal(array, X)
    assert TVM.reference_count(owner).value > 1
    del result
    assert TVM.reference_count(owner).value == 1


def test_a_model_says_why_it_has_no_graph(tmp_path, executor, monkeypatch):
    path = ir.exported(ir.two_engines(), tmp_path, executor)
    reason = tvm_trt.load(path, executor).why_no_cuda_graph()
    if executor == "reference":
        assert "runs on the CPU" in reason
        return
    assert reason == (None if TVM_HAS_CUDA else "TVM's part runs on the CPU")
    assert "turned off" in tvm_trt.load(path, cuda_graphs=False).why_no_cuda_graph()
    monkeypatch.setenv("TVM_TRT_CUDA_GRAPHS", "0")
    assert "turned off" in tvm_trt.load(path).why_no_cuda_graph()


def test_after_warmup_nothing_is_left_to_build(tmp_path, executor, caplog):
    weights = layers_weights(seed=41)
    bounds = {"x0": ((1, 8), (3, 8), (4, 8))}
    model = tvm_trt.load(
        export_layers(tmp_path / "m.so", weights, executor, shapes=bounds), executor
    )
    caplog.set_level("INFO", "tvm_trt")
    model.warmup()
    assert builds_in(caplog) == (2 if executor == "tensorrt" else 0)
    caplog.clear()
    assert_close(result_of(model), layers_expected(X, weights), TOLERANCE[executor])
    assert not builds_in(caplog)
    with pytest.raises(tvm_trt.TvmTrtError, match="'x0' is missing"):
        model.warmup({})


def assert_graphs_change_nothing(case, batches, place, folder, options=None, warm=()):
    """Returns the number of graphs. `place` gives the input of a call from its array."""
    path = ir.exported(case, folder, "tensorrt", options=options)
    graphed, plain = tvm_trt.load(path), tvm_trt.load(path, cuda_graphs=False)
    arrays = [np.abs(random(batch, WIDE, seed=seed)) for seed, batch in enumerate(batches)]
    for model, sample in itertools.product((graphed, plain), warm):
        model.warmup({"x0": place(np.abs(random(sample, WIDE)))})
    # All stay alive, so each must be left alone.
    results = [(result_of(graphed, x), result_of(plain, x)) for x in map(place, arrays)]
    for call, (replayed, direct) in enumerate(results):
        assert_close(as_array(direct), case.expected(arrays[call]), TOLERANCE["tensorrt"])
        np.testing.assert_array_equal(as_array(replayed), as_array(direct), f"call {call}")
    return graphs_of(graphed)


def at_new_addresses():
    alive = []
    return lambda array: alive.append(placed(array, on_gpu=True)) or alive[-1]


def at_one_address_for_each_shape():
    tensors = {}

    def place(array):
        x = tensors.setdefault(array.shape, placed(array, on_gpu=True))
        x.copyfrom(array) if TVM_HAS_CUDA else np.copyto(x, array)
        return x

    return place


def on_the_host():
    return lambda array: array


@pytest.mark.gpu
@pytest.mark.parametrize("placing", [on_the_host, at_new_addresses, at_one_address_for_each_shape])
@pytest.mark.parametrize("sizes", ["fixed", "bounded", "unbounded"])
def test_graphs_change_no_result_across_shapes_and_addresses(sizes, placing, tmp_path):
    is_fixed = sizes == "fixed"
    case = ir.two_engines(2 if is_fixed else "n", WIDE)
    # Without bounds, the last of these needs a new engine, when the others have their graphs.
    batches = [2] * 30 if is_fixed else [1, 2, 3] * 15 + [1, 2, 3, 40] * 15
    options = BOUNDED if sizes == "bounded" else None
    warm = () if is_fixed else (1, 2, 3)
    count = assert_graphs_change_nothing(case, batches, placing(), tmp_path, options, warm)
    can_capture = TVM_HAS_CUDA and (FRONTEND == "relax" or is_fixed)
    assert count >= (len(warm) or 1) if can_capture else count == 0


@pytest.mark.gpu
def test_no_request_but_the_first_waits_for_a_graph_of_its_exact_sizes(tmp_path):
    case, batches = ir.two_engines("n", WIDE), [1, 2, 40] * 15
    options = dataclasses.replace(BOUNDED, buckets={})
    count = assert_graphs_change_nothing(case, batches, on_the_host(), tmp_path, options)
    assert count == (TVM_HAS_CUDA and FRONTEND == "relax")


@pytest.mark.gpu
@pytest.mark.parametrize("held", [0, 1, 5])
def test_one_input_that_changes_in_place_leaves_held_outputs_alone(held, tmp_path):
    case = ir.two_engines()
    model, x = (
        tvm_trt.load(ir.exported(case, tmp_path, "tensorrt")),
        placed(random(2, 8), on_gpu=True),
    )
    kept = []
    for seed in range(30):
        array = np.abs(random(2, 8, seed=seed))
        x.copyfrom(array) if TVM_HAS_CUDA else np.copyto(x, array)
        kept.append((array, result_of(model, x)))
        for given, result in kept:
            assert_close(as_array(result), case.expected(given), TOLERANCE["tensorrt"])
        kept, result = kept[len(kept) - held :] if len(kept) > held else kept, None
    assert (graphs_of(model) > 0) == TVM_HAS_CUDA
    model.close()
    for given, result in kept:
        assert_close(as_array(result), case.expected(given), TOLERANCE["tensorrt"])


@pytest.mark.gpu
def test_threads_share_a_bounded_set_of_graphs(tmp_path):
    case = ir.two_engines()
    model = tvm_trt.load(ir.exported(case, tmp_path, "tensorrt"))

    def serve(thread):
        arrays = [np.abs(random(2, 8, seed=10 * thread + i)) for i in range(8)]
        pairs = [(placed(x, on_gpu=thread), case.expected(x)) for x in arrays]
        for x, expected in pairs * 20:
            assert_close(as_array(result_of(model, x)), expected, TOLERANCE["tensorrt"])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(serve, range(6)))
    assert graphs_of(model) <= CAPACITY
    assert (model.why_no_cuda_graph() is None) == TVM_HAS_CUDA


@pytest.mark.gpu
def test_a_refit_reaches_the_graphs(tmp_path):
    path = export_layers(tmp_path / "model.so", layers_weights(), "tensorrt")
    model, x = tvm_trt.load(path, refittable=True), placed(X, on_gpu=True)
    for seed in range(2):
        model.refit(weights := layers_weights(seed))
        for _ in range(CALLS_TO_SETTLE):
            result = as_array(result_of(model, x))
            assert_close(result, layers_expected(X, weights), TOLERANCE["tensorrt"])


@pytest.mark.gpu
def test_a_wrong_input_is_still_refused_once_graphs_are_recorded(tmp_path):
    model, x = (
        tvm_trt.load(ir.exported(ir.two_engines(), tmp_path, "tensorrt")),
        placed(X[:2], on_gpu=True),
    )
    model.warmup({"x0": x})
    for inputs in ({"x0": x, "extra": x}, {"x1": x}, {"x0": placed(X, on_gpu=True)}, [x]):
        with pytest.raises(tvm_trt.TvmTrtError, match="input"):
            model.run(inputs)
