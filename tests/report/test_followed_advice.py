"""On seeded graphs with obstacles of several kinds, all advice is followed and checked."""

import ast
import dataclasses
import re
import shlex

import numpy as np
import pytest

import tvm_trt
from tests.support import ir
from tests.support.cases import Case, Dynamic
from tests.support.data import random
from tests.support.ir import const, op
from tvm_trt.lowering.rules import Rule
from tvm_trt_runtime.errors import OptionsError

WIDTH = 4
SQUARE = random(WIDTH, WIDTH)


def through(dtype, x, inner):
    return ir.cast(inner(ir.cast(x, dtype)), "float32")


# Each gives a (rows, WIDTH) tensor. `wide` is a dtype, and `cos` has no rule.
OPERATIONS = [
    lambda x, y, wide: op.tanh(x),
    lambda x, y, wide: op.add(x, y),
    lambda x, y, wide: op.cos(x),
    lambda x, y, wide: op.sort(x, axis=0),
    lambda x, y, wide: op.sort(x, axis=1),
    lambda x, y, wide: ir.matmul(x, const(SQUARE)),
    lambda x, y, wide: op.add(x, op.negative(op.tanh(const(SQUARE[0])))),
    lambda x, y, wide: op.add(x, op.zeros_like(y)),
    lambda x, y, wide: op.squeeze(op.expand_dims(x, 1), [1]),
    lambda x, y, wide: through(wide, x, lambda z: z),
    lambda x, y, wide: through(wide, x, op.tanh),
    lambda x, y, wide: through(wide, x, lambda z: op.sort(z, axis=0)),
    lambda x, y, wide: through(wide, x, lambda z: op.add(z, const(SQUARE[1], wide))),
]


def report_of(seed, options, wide="float64"):
    def build(x, z):
        rng, values = np.random.default_rng(seed), [x if seed % 5 else ir.cast(z, "float32")]

        def pick():
            return values[-min(int(rng.geometric(0.6)), len(values))]

        for _ in range(rng.integers(1, 10)):
            operation = OPERATIONS[rng.integers(len(OPERATIONS))]
            values.append(ir.named(operation(pick(), pick(), wide)))
        return [values[-1], pick()]

    shape = "rows" if seed % 3 else 5, WIDTH
    inputs = [Dynamic(shape, random(5, WIDTH, dtype=dtype)) for dtype in ("float32", wide)]
    mod = ir.module(Case("", build, inputs))
    return tvm_trt.partition_report(tvm_trt.partition_for_tensorrt(mod, options=options))


def options_for(seed):
    rng = np.random.default_rng([seed, 1])
    patterns = ["op:tanh", "op:t*", "op:sort", "op:squeeze", "op:add", "op:cos"]
    options = tvm_trt.Options(
        min_partition_ops=int(rng.choice([1, 1, 3])), require_products=bool(rng.random() < 0.2)
    )
    for pattern in (each for each in patterns if rng.random() < 0.2):
        wider = dataclasses.replace(options, keep_in_tvm=[*options.keep_in_tvm, pattern])
        try:
            report_of(seed, wider)
        except OptionsError:
            continue
        options = wider
    return options


def followed(advice, seed, options, rule):
    """The report after doing what `advice` says."""
    if match := re.match(r"Drop (\S+) from keep_in_tvm", advice):
        left = [each for each in options.keep_in_tvm if each != ast.literal_eval(match[1])]
        return report_of(seed, dataclasses.replace(options, keep_in_tvm=left))
    if match := re.match(r"Drop (\w+) ", advice):
        default = {match[1]: getattr(tvm_trt.Options(), match[1])}
        return report_of(seed, dataclasses.replace(options, **default))
    if match := re.match(r"Fix its dynamic size: --dim (\S+)\.", advice):
        label = shlex.split(match[1])[0].removesuffix("=SIZE")
        return report_of(seed, dataclasses.replace(options, dims={label: 5}))
    if advice.startswith("Use float32 in the place of float64"):
        return report_of(seed, options, "float32")
    assert "@tvm_trt.rule('cos')" in advice, advice
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ir.RULES.rules, "cos", rule)
        return report_of(seed, options)


def check_advice(seed, rule: Rule):
    """Gives how many counts were compared."""
    options = options_for(seed)
    report, compared = report_of(seed, options), 0
    for remedy in (each for each in report.remedies if not each.advice.startswith("Nothing")):
        then = followed(remedy.advice, seed, options, rule)
        context = f"seed {seed}: {remedy}\n{report}\n{then}"
        assert remedy.partitions in (None, len(then.partitions)), context
        compared += remedy.partitions is not None
        if "would still run" not in remedy.advice:
            # Unless it says so, all that is left of an obstacle is a region not worth an engine.
            before = {(f.op, f.reason) for f in map(report.fallbacks.__getitem__, remedy.fallbacks)}
            assert before.isdisjoint((f.op, f.reason) for f in then.fallbacks), context
    return compared


@pytest.mark.parametrize("first", range(0, 90, 30))
def test_advice_gives_what_it_promises(first, private_rules):
    rule = ir.RULES.rules.pop("cos")
    assert sum(check_advice(seed, rule) for seed in range(first, first + 30)) > 40
