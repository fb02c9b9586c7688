"""The op cases of both front ends."""

from collections import Counter
from dataclasses import dataclass, field

import pytest

import tvm_trt
from tests.support.checks import check_model
from tvm_trt.frontends import frontend
from tvm_trt.partitioning.worth import NO_ARITHMETIC


@dataclass
class Dynamic:
    """An input with named sizes, and the arrays to run it with, one for each run."""

    shape: tuple
    arrays: list

    def __init__(self, shape, *arrays):
        self.shape, self.arrays = shape, list(arrays)


@dataclass
class Case:
    """`build` takes a variable for each input, and returns an expression or a list of them.

    The oracle is plain TVM, unless `expected` gives a NumPy function of the inputs.
    """

    name: str
    build: object
    inputs: list
    stays: dict = field(default_factory=dict)
    partitions: int | None = None
    expected: object = None
    options: tvm_trt.Options | None = None

    def signature(self):
        """The shape and dtype of each input."""
        return [
            (each.shape, (each.arrays[0] if isinstance(each, Dynamic) else each).dtype.name)
            for each in self.inputs
        ]

    def feeds(self):
        count = max((len(x.arrays) for x in self.inputs if isinstance(x, Dynamic)), default=1)
        return [
            [each.arrays[run] if isinstance(each, Dynamic) else each for each in self.inputs]
            for run in range(count)
        ]


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def assert_table_agrees(mod, unmatched):
    """The ops that no pattern's check takes are those that the pass's rules refuse."""
    fallbacks = tvm_trt.partition_report(tvm_trt.partition_for_tensorrt(mod)).fallbacks
    refused = Counter(f.op for f in fallbacks if f.reason != NO_ARITHMETIC for _ in range(f.count))
    assert Counter(op for op in unmatched if op in frontend().ops_for_rules()) == refused


def check_case(case, mod, plain_tvm, executor):
    oracle = case.expected or plain_tvm(mod)
    runs = []
    for feed in case.feeds():
        expected = oracle(*feed)
        runs.append((feed, expected if isinstance(expected, list | tuple) else [expected]))
    placement = {"stays": case.stays, "partitions": case.partitions}
    return check_model(mod, runs, executor, options=case.options, **placement)
