import numpy as np
from tvm.ir import prim
from tvm.relax import op

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.relax import check, const

ON, OFF = prim.FloatImm("float32", 2.5), prim.FloatImm("float32", -1)
GRID = Dynamic(("n", "m"), random(4, 6), random(1, 3), random(7, 2))


def fills(x, value):
    shape = x.ty.shape
    return [
        op.full(shape, value),
        op.full(shape, const(2.5, "float32"), "int64"),
        op.full_like(x, const(-1e30, "float32")),
        op.zeros(shape, "bool"),
        op.ones(shape, "float16"),
        op.zeros_like(x),
        op.ones_like(x, "int32"),
    ]


def masks(x):
    rows, columns = x.ty.shape
    return [
        op.tril(x),
        op.triu(x, 1),
        op.tril(op.expand_dims(x, 0), -2),
        op.triu(x, columns - rows),
        op.eye(rows, columns, 1),
        op.eye_like(x, -1),
    ]


def ranges(x):
    return [
        op.add(x, op.arange(0.5, 2, 0.25)),
        op.arange(-3, 9, 4, "int32"),
        op.arange(3, 4000, 3, "int64"),
        op.arange(0, 5, 1, "float16"),
        op.hamming_window(6, True, 0.54, 0.46, "float32"),
        op.hamming_window(5, False, 0.5, 0.5, "float32"),
    ]


def numpy_ranges(x):
    counted = [np.arange(-3, 9, 4, "int32"), np.arange(3, 4000, 3), np.arange(0, 5, 1, "float16")]
    windows = [np.hamming(7)[:6].astype("float32"), np.hanning(5).astype("float32")]
    return [x + np.arange(0.5, 2, 0.25, "float32"), *counted, *windows]


def from_sizes(x):
    rows, columns = x.ty.shape
    return [
        op.arange(0, rows, 1, "int64"),
        op.arange(columns, columns + rows, 2, "float32"),
        op.arange(1, rows, columns, "int32"),
        op.shape_to_tensor(op.shape_of(x)),
        op.size(x),
    ]


def numpy_from_sizes(x):
    rows, columns = x.shape
    steps = [np.arange(columns, columns + rows, 2, "float32"), np.arange(1, rows, columns, "int32")]
    return [np.arange(rows), *steps, np.array(x.shape), np.array(x.size)]


CASES = [
    Case("fills", fills, [random(2, 3), random()]),
    Case("dynamic_fills", fills, [GRID, random()]),
    Case("masks", masks, [random(3, 5)]),
    Case("dynamic_masks", masks, [GRID]),
    Case("ranges", ranges, [random(6)], expected=numpy_ranges),
    Case("from_sizes", from_sizes, [GRID], expected=numpy_from_sizes),
    Case(
        "one_hot",
        lambda x: [op.one_hot(x, ON, OFF, 4), op.one_hot(x, 1, 0, 3, axis=1)],
        [random(2, 5, dtype="int32", low=-1, high=5)],
    ),
    Case(
        "fractional_step_to_a_dynamic_bound",
        lambda x: op.arange(0, x.ty.shape[0], 0.5, "float32"),
        [GRID],
        stays={"arange": "fractional"},
    ),
    Case(
        "negative_step",
        lambda x: op.arange(x.ty.shape[0], -1, -1, "int64"),
        [GRID],
        stays={"arange": "negative step"},
    ),
]


@over(CASES)
def test_creation(case, executor):
    check(case, executor)
