"""Whatever the graph and whichever ops stay in TVM, the partitioned module gives TVM's result."""

import numpy as np
import pytest

import tvm_trt
from tests.support import ir
from tests.support.cases import Case, Dynamic
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.ir import const, op
from tests.support.machine import target_for
from tvm_trt.lowering import Unsupported
from tvm_trt.lowering.rules import Rule

WIDTH = 4


def halves(rng, x, y):
    parts = op.split(ir.concat([x, y], 1), 2, axis=1)
    return parts[int(rng.integers(2))]


# Each gives a (rows, WIDTH) tensor of moderate values.
OPERATIONS = [
    lambda rng, x, y: op.tanh(x),
    lambda rng, x, y: op.negative(x),
    lambda rng, x, y: op.add(x, y),
    lambda rng, x, y: op.maximum(x, y),
    lambda rng, x, y: op.multiply(op.sigmoid(x), y),
    lambda rng, x, y: op.subtract(x, op.sum(op.tanh(y), axis=1, keepdims=True)),
    lambda rng, x, y: op.add(x, op.tanh(const(rng.standard_normal(WIDTH), "float32"))),
    lambda rng, x, y: op.add(x, op.zeros_like(y)),
    lambda rng, x, y: ir.transpose(ir.transpose(x)),
    lambda rng, x, y: op.squeeze(op.expand_dims(x, 1), [1]),
    lambda rng, x, y: ir.cast(x, "float32"),
    halves,
]


def random_case(seed):
    def build(*inputs):
        rng, values = np.random.default_rng(seed), list(inputs)

        def pick():
            return values[-min(int(rng.geometric(0.35)), len(values))]

        for _ in range(rng.integers(5, 25)):
            values.append(ir.named(OPERATIONS[rng.integers(len(OPERATIONS))](rng, pick(), pick())))
        return [values[-1], pick(), pick()]

    rows = (3,) if seed % 2 else (3, 1, 6)
    inputs = [
        Dynamic((3 if seed % 2 else "n", WIDTH), *(random(n, WIDTH, seed=i) for n in rows))
        for i in range(2)
    ]
    return Case(f"seed{seed}", build, inputs)


@pytest.mark.parametrize("seed", range(24))
def test_a_random_graph_with_random_fallbacks(seed, executor, monkeypatch, tmp_path):
    rng, refused = np.random.default_rng(seed), []
    share = rng.choice([0.1, 0.25, 0.5])

    def sometimes(lower):
        def lower_or_refuse(graph, call):
            if rng.random() < share:
                refused.append(call)
                raise Unsupported("marked by the test")
            return lower(graph, call)

        return lower_or_refuse

    for name, rule in ir.RULES.rules.items():
        monkeypatch.setitem(ir.RULES.rules, name, Rule(sometimes(rule.lower), rule.limits))
    case = random_case(seed)
    mod = ir.module(case)
    options = tvm_trt.Options(min_partition_ops=(1, 1, 4)[seed % 3])
    compiled = tvm_trt.compile(mod, options, target_for(executor))
    for partition in compiled.report.partitions:
        assert sum(partition.ops.values()) >= options.min_partition_ops
    marked = [each for each in compiled.report.fallbacks if each.reason == "marked by the test"]
    assert sum(each.count for each in marked) == len(refused)
    compiled.export(tmp_path / "model.so")
    model, oracle = tvm_trt.load(tmp_path / "model.so", executor), ir.plain_tvm(mod)
    for x, y in case.feeds():
        for actual, expected in zip(
            model.run({"x0": x, "x1": y}).values(), oracle(x, y), strict=True
        ):
            assert_close(actual, expected, TOLERANCE[executor])
