"""The pattern table is TVM's to find, and decides what the pass offloads."""

import pytest
import tvm

import tvm_trt
from tests.support import byoc, ir
from tests.support.checks import assert_close, assert_placement
from tests.support.data import random
from tests.support.processes import run_python
from tvm_trt.frontends import frontend

LEFT_OUT = "left out of the pattern table"


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("TVM_TRT_EXECUTOR", "reference")


def assert_partitions(mod, patterns, stays, count):
    partitioned = tvm_trt.partition_for_tensorrt(mod, patterns=patterns)
    assert_placement(tvm_trt.partition_report(partitioned), stays, count)
    (actual,), (expected,) = byoc.run(partitioned, byoc.IMAGE), ir.plain_tvm(mod)(byoc.IMAGE)
    assert_close(actual, expected, 1e-4)
    return partitioned


def without(op):
    return [entry for entry in tvm_trt.pattern_table() if op not in byoc.name_of(entry)]


def test_it_has_every_op_and_the_composites():
    names = {byoc.name_of(entry) for entry in tvm_trt.pattern_table()}
    assert {f"tvm_trt.{op}" for op in ir.RULES.rules.keys() & frontend().ops_for_rules()} < names
    dense = "matmul+add" if byoc.IS_RELAX else "nn.dense+nn.bias_add"
    assert {"tvm_trt.nn.pad", "tvm_trt.nn.conv2d+add+nn.relu", f"tvm_trt.{dense}"} < names


@pytest.mark.parametrize("imports", ["tvm_trt, {}", "{}, tvm_trt"])
def test_tvm_finds_it_whichever_is_imported_first(imports):
    if byoc.IS_RELAX:
        package, found = "tvm.relax.backend", "get_patterns_with_prefix('tvm_trt')"
    else:
        package, found = "tvm.relay.op.contrib", "get_pattern_table('tvm_trt')"
    done = run_python("-c", f"import {imports.format(package)}; print(len({package}.{found}))")
    assert (done.returncode, done.stdout) == (0, f"{len(tvm_trt.pattern_table())}\n"), done.stderr


def test_a_partition_prints_its_ops_in_composites():
    partitioned = assert_partitions(byoc.padded_convolution(), tvm_trt.pattern_table(), {}, 1)
    (text,) = map(str, byoc.partitions(partitioned).values())
    for part in ("nn.pad(", "nn.conv2d(", '"tvm_trt.nn.pad"', '"tvm_trt.nn.conv2d+add+nn.relu"'):
        assert part in text


def test_what_is_left_out_stays_in_tvm():
    stays = {"nn.relu": LEFT_OUT}
    assert_partitions(byoc.padded_convolution(), without("nn.relu"), stays, 2)


def test_an_empty_table_offloads_nothing():
    ops = ["nn.pad", "nn.conv2d", "add", "nn.relu", "negative", "exp"]
    assert_partitions(byoc.padded_convolution(), [], dict.fromkeys(ops, LEFT_OUT), 0)


def test_a_composite_alone_takes_only_its_own_calls():
    table = [e for e in tvm_trt.pattern_table() if byoc.name_of(e).endswith("conv2d+add+nn.relu")]
    stays = dict.fromkeys(["nn.pad", "negative", "exp"], LEFT_OUT)
    assert_partitions(byoc.padded_convolution(), table, stays, 1)


@pytest.mark.parametrize("takes", [True, False])
def test_a_check_of_the_user_decides(takes):
    entry = "tvm_trt.exp", byoc.op_pattern("exp"), *[{}] * byoc.IS_RELAX, lambda _: takes
    stays = {} if takes else {"exp": LEFT_OUT}
    assert_partitions(byoc.padded_convolution(), [*without("tvm_trt.exp"), entry], stays, 1)


def test_a_pattern_cannot_force_what_a_rule_refuses():
    mod = byoc.module(ir.root_in_tvm, byoc.IMAGE)
    table = [*tvm_trt.pattern_table(), ("tvm_trt.sqrt", byoc.op_pattern("sqrt"))]
    assert_partitions(mod, table, ir.IN_FLOAT64, 1)


@pytest.mark.parametrize("patterns", ["nn.pad", ["nn.pad"], [("tvm_trt.nn.pad", None)], 3])
def test_what_is_no_table_is_refused(patterns):
    with pytest.raises(tvm_trt.TvmTrtError, match="patterns"):
        tvm_trt.partition_for_tensorrt(byoc.padded_convolution(), patterns=patterns)


def test_a_rule_of_the_user_appears_in_it(private_rules):
    def names():
        return [byoc.name_of(entry) for entry in tvm_trt.pattern_table()]

    del ir.RULES.rules["exp"]
    assert "tvm_trt.exp" not in names()
    tvm_trt.rule("exp")(lambda graph, call: graph.binary("add", call.args[0], call.args[0]))
    assert "tvm_trt.exp" in names()
    x = random(4)
    mod = ir.stock_passes(byoc.module(ir.op.exp, x), tvm_trt.pattern_table())
    assert_close(byoc.run(mod, x)[0], x + x, 0)
    assert byoc.IS_RELAX or tvm.ir.Op.get("exp").get_attr("target.tvm_trt")
