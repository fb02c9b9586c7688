"""The codegen takes any function that is marked for it, whoever made it."""

import numpy as np
import pytest

import tvm_trt
from tests.support import byoc, ir
from tests.support.byoc import IMAGE
from tests.support.cases import Dynamic
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.machine import target_for
from tvm_trt_runtime.format.library import Library


@pytest.fixture
def check(executor, monkeypatch):
    monkeypatch.setenv("TVM_TRT_EXECUTOR", executor)

    def compare(mod, expected, x=IMAGE):
        for actual, wanted in zip(byoc.run(mod, x), expected, strict=True):
            assert_close(actual, wanted, TOLERANCE[executor])

    return compare


def by_stock_passes(mod):
    return ir.stock_passes(mod, tvm_trt.pattern_table())


PARTITIONERS = pytest.mark.parametrize(
    "partition", [tvm_trt.partition_for_tensorrt, by_stock_passes]
)


@pytest.mark.parametrize("value", [0.0, -1.0])
def test_stock_passes_make_one_partition(value, check):
    mod = byoc.padded_convolution(value)
    partitioned = by_stock_passes(mod)
    assert len(byoc.partitions(partitioned)) == 1 and not ir.ops_outside(partitioned)
    check(partitioned, ir.plain_tvm(mod)(IMAGE))


def test_stock_passes_take_a_dynamic_batch(check):
    weight, x = random(4, 3), random(5, 4)
    mod = byoc.module(lambda x: ir.op.tanh(ir.matmul(x, ir.const(weight))), Dynamic(("n", 4), x))
    check(by_stock_passes(mod), [np.tanh(x @ weight)], x)


def test_a_function_annotated_by_hand(check):
    mod = byoc.annotate_by_hand(lambda x: [ir.op.exp(x), x, ir.const(IMAGE + 1)], IMAGE)
    check(mod, [np.exp(IMAGE), IMAGE, IMAGE + 1])


def test_the_pass_keeps_a_function_annotated_by_hand(check):
    check(tvm_trt.partition_for_tensorrt(byoc.annotate_by_hand(ir.op.exp, IMAGE)), [np.exp(IMAGE)])


def test_an_op_that_cannot_be_converted_fails_the_build():
    with pytest.raises(Exception, match=r"by_hand cannot run on TensorRT: (astype|cast) .*float64"):
        byoc.run(byoc.annotate_by_hand(ir.root_in_tvm, IMAGE), IMAGE)


@PARTITIONERS
@pytest.mark.parametrize("other_is_first", [True, False])
def test_another_back_end_shares_the_module(partition, other_is_first, check):
    mod = byoc.module(lambda x: ir.op.exp(ir.op.negative(ir.op.tanh(x))), IMAGE)
    table = [each for each in tvm_trt.pattern_table() if "negative" not in byoc.name_of(each)]
    if other_is_first:
        mod = partition(byoc.offload_negation(mod))
    elif partition is tvm_trt.partition_for_tensorrt:
        mod = byoc.offload_negation(partition(mod, patterns=table))
    else:
        # Relay's annotation of the op would take what the table leaves.
        mod = ir.stock_passes(mod, [*table, ("other.negative", byoc.op_pattern("negative"))])
        mod = byoc.offload_negation(mod)
    assert (len(byoc.partitions(mod)), len(byoc.partitions(mod, "other"))) == (2, 1)
    check(mod, [np.exp(1 - np.tanh(IMAGE))])


def test_stock_passes_offload_what_the_pass_has_left(check):
    mod = byoc.padded_convolution()
    options = tvm_trt.Options(keep_in_tvm=["op:nn.relu"])
    partitioned = by_stock_passes(tvm_trt.partition_for_tensorrt(mod, options=options))
    assert len(byoc.partitions(partitioned)) == 3 and not ir.ops_outside(partitioned)
    check(partitioned, ir.plain_tvm(mod)(IMAGE))


def test_no_partition_needs_another(check):
    def build(x):
        early = ir.named(ir.op.tanh(x))
        return [early, ir.op.exp(ir.root_in_tvm(early))]

    mod = byoc.with_first_result_alone(tvm_trt.partition_for_tensorrt(byoc.module(build, IMAGE)))
    assert len(byoc.partitions(mod)) == 1
    check(mod, [np.tanh(IMAGE)])


def test_a_changed_body_is_what_runs(check):
    mod = tvm_trt.partition_for_tensorrt(byoc.module(lambda x: ir.op.exp(ir.op.abs(x)), IMAGE))
    check(byoc.with_op_replaced(mod, "exp", "tanh"), [np.tanh(np.abs(IMAGE))])


def test_a_changed_body_cannot_lose_an_option():
    mod = byoc.module(lambda x, w: ir.op.exp(ir.matmul(x, w)), random(2, 4), random(4, 4))
    options = tvm_trt.Options(strip_weights=True)
    mod = tvm_trt.partition_for_tensorrt(mod, {"x1": random(4, 4)}, options=options)
    with pytest.raises(Exception, match="strip_weights cannot be applied"):
        byoc.run(byoc.with_op_replaced(mod, "exp", "tanh"), random(2, 4))


@PARTITIONERS
def test_a_weight_of_two_partitions_is_stored_once(partition, tmp_path):
    mod = partition(ir.module(ir.two_engines(width=512)))
    ir.export_with_stock_calls(mod, tmp_path / "model.so", "reference")
    assert len(byoc.partitions(mod)) == 2
    assert 1 < (tmp_path / "model.so").stat().st_size / (512 * 512 * 4) < 1.2


def test_a_library_of_stock_passes_takes_engines_and_says_how_to_run_it(tmp_path):
    path = tmp_path / "model.so"
    ir.export_with_stock_calls(by_stock_passes(byoc.padded_convolution()), path, "reference")
    tvm_trt.build_engines(path)
    with Library(path) as library:
        assert len(library.engines) == 1
    with pytest.raises(tvm_trt.TvmTrtError, match="Run it with TVM's calls"):
        tvm_trt.load(path, "reference")


def test_compile_takes_a_module_that_stock_passes_have_partitioned(executor, tmp_path):
    case = ir.two_engines()
    ((x,),) = case.feeds()
    tvm_trt.compile(by_stock_passes(ir.module(case)), None, target_for(executor)).export(
        tmp_path / "model.so"
    )
    (actual,) = tvm_trt.load(tmp_path / "model.so", executor).run({"x0": x}).values()
    assert_close(actual, case.expected(x), TOLERANCE[executor])
