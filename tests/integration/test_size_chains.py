"""Layers that compute their sizes from those of the layer before cost the same at any depth."""

from dataclasses import replace

import pytest

import tvm_trt
from tests.support.checks import TOLERANCE, assert_close
from tests.support.machine import FRONTEND, target_for
from tests.support.onnx import Case, build, check, feed, oracle
from tests.support.size_chains import LAYERS, RUNS, chain, repeated
from tvm_trt_runtime.format.library import Library

BOUNDS = tvm_trt.Options(dims={"h": (16, 32, 64), "w": (16, 32, 64)})
# Enough for sizes that take minutes as trees.
DEPTH = 6 if FRONTEND == "relax" else 3


@pytest.mark.parametrize("name", LAYERS)
def test_a_chain_is_one_engine(name, executor):
    # Through 18 convolutions, TF32 would be as far off as a wrong pixel.
    options = replace(BOUNDS, tf32=name != "skip_connection")
    check(chain(LAYERS[name], DEPTH), executor, options)


@pytest.mark.parametrize(("depth", "is_padded"), [(3, True), (4, False)])
def test_many_resizes_in_a_row_are_not_padded(depth, is_padded):
    report = tvm_trt.compile(
        build(chain(LAYERS["resize"], depth)), BOUNDS, target_for("reference")
    ).report
    assert ("follows other resizes" not in str(report)) == is_padded


def test_sizes_follow_from_sizes_alone(executor):
    step = """half@ = Div(IN, {2}) rest@ = Mod(IN, {7}) less@ = Sub(rest@, {9})
        sum@ = Sub(half@, less@) OUT = Min(sum@, {30})"""
    body = f"""old = Shape<start=2>(x) {repeated(step, 40, "old", "new")}
        sizes = Concat<axis=0>({{1, 2}}, new) y = Resize<mode="linear">(x, , , sizes)"""
    check(Case("sizes", "float[1,2,h,w] x", body, 17, runs=RUNS), executor, BOUNDS)


def test_a_resize_to_a_size_with_a_remainder(executor):
    body = f"""{repeated(LAYERS["growing_pad"], 1, last="padded")}
        large = Resize<mode="linear">(padded, , {{1.0, 1.0, 2.0, 2.0}}) y = Tanh(large)"""
    check(Case("remainder", "float[1,2,h,w] x", body, 17, runs=RUNS), executor, BOUNDS)


def test_each_layer_adds_as_many_nodes(tmp_path):
    counts = []
    for depth in (8, 16):
        model = build(chain(LAYERS["resize"], depth))
        tvm_trt.compile(model, target=target_for("reference")).export(tmp_path / f"{depth}.so")
        with Library(tmp_path / f"{depth}.so") as library:
            counts.append(len(library.bundle.subgraphs[0].nodes))
    assert counts[1] <= 2.2 * counts[0]


@pytest.mark.parametrize(("name", "op"), [("same_pools", "Tanh"), ("clamped_slice", "Slice")])
def test_a_chain_with_ops_of_tvm(name, op, executor, tmp_path):
    case = chain(LAYERS[name], DEPTH - 1)
    model, options = build(case), tvm_trt.Options(keep_in_tvm=[f"op:{op}"])
    tvm_trt.compile(model, options, target_for(executor)).export(tmp_path / "model.so")
    loaded = tvm_trt.load(tmp_path / "model.so", executor)
    for arrays in (feed(model, run) for run in case.runs):
        (expected,) = oracle(model).run(None, arrays)
        assert_close(loaded.run(arrays)["y"], expected, TOLERANCE[executor])


@pytest.mark.parametrize("sizes", ["h,w", "11,11"])
def test_ceil_mode_drops_a_window_beyond_the_data(sizes, executor):
    window = "ceil_mode=1, strides=[3,3], kernel_shape=[3,2], pads=[1,1,1,1]"
    body = f"""y = MaxPool<{window}>(x) y2 = AveragePool<{window}>(x)
        y3 = AveragePool<{window}, count_include_pad=1>(x)"""
    runs = [{"h": size, "w": size + 1} for size in (9, 10, 11)]
    check(Case("pools", f"float[1,2,{sizes}] x", body, 19, runs=runs), executor)


def test_uneven_padding_of_a_line(executor):
    window = "strides=[2], kernel_shape=[4], pads=[0,2]"
    body = f"""most = MaxPool<{window}>(x) y = AveragePool<{window}, count_include_pad=1>(most)
        shape = Shape<start=2>(y) y2 = Slice(x, {{0}}, shape, {{2}})"""
    check(Case("line", "float[1,2,w] x", body, runs=RUNS), executor)


def test_a_size_that_is_doubled_and_halved_again_is_no_cycle_for_tvms_passes(executor):
    body = """large = Resize<mode="cubic">(x, , {1.0, 1.0, 2.0, 2.0})
        small = Conv<auto_pad="SAME_LOWER", strides=[2,1]>(large, w2x2x1x1)
        normal = BatchNormalization(small, w2, w2b, w2c, {1.0, 2.0}) y = Relu(normal)"""
    check(Case("cycle", "float[1,2,h,w] x", body, 17, runs=RUNS), executor, BOUNDS)
