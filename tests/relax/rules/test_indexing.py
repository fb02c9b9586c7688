import numpy as np
from tvm.relax import op

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.relax import check, const

CUBE = random(3, 4, 5)
ROWS = Dynamic(("n", 6), random(4, 6), random(9, 6))
REDUCTIONS = ("add", "mul", "min", "max")


def indices(*shape, high, low=0, dtype="int64"):
    return random(*shape, dtype=dtype, low=low, high=high)


def takes(x, anywhere, inside):
    return [
        *(op.take(x, anywhere, 1, mode) for mode in ("clip", "wrap", "nan")),
        *(op.take(x, const([-7, 1, 9]), -1, mode) for mode in ("clip", "wrap")),
        op.take(x, inside, 0),
        op.take(x, const(2), 1),
        op.take(x, 1, 0),
    ]


def from_the_end(x, picks):
    return [
        op.take(x, picks, 0),
        op.take(x, const([-1, 0]), 0),
        op.take(x, const(-2), 1),
        op.gather_elements(x, picks, 0),
        op.gather_nd(x, picks),
        op.index_tensor(x, [picks]),
        op.index_tensor(x, [picks, const([-1, 2])]),
    ]


def numpy_from_the_end(x, picks):
    elements = np.take_along_axis(x[:, :2], picks, 0)
    return [
        x[picks],
        x[[-1, 0]],
        x[:, -2],
        elements,
        x[tuple(picks.T)],
        x[picks],
        x[picks, [-1, 2]],
    ]


def gathers(x, picks, lengths):
    return [
        op.gather_elements(x, picks, -1),
        op.gather_elements(x, op.tile(picks, [1, 2, 1]), 1),
        op.gather_nd(x, picks),
        op.gather_nd(x, picks, batch_dims=1),
        op.reverse_sequence(x, lengths, 1, 0),
        op.reverse_sequence(x, lengths, -1, 0),
    ]


def overwrites(x, order, rows):
    places = const([[0, 1], [2, 3], [1, 1]])
    return [
        op.scatter_elements(x, order, op.flip(x, 0), -1),
        op.scatter_nd(x, places, rows),
        op.scatter_nd(x, places, rows, "add"),
        op.index_put(x, (const([[0], [2], [1]]), const([-1]), const(np.arange(5))), rows),
    ]


def reductions(x, picks, updates, places, rows):
    return [
        *(op.scatter_elements(x, picks, updates, 1, kind) for kind in REDUCTIONS),
        *(op.scatter_nd(x, places, rows, kind) for kind in REDUCTIONS),
    ]


def accumulated(x, picks, values):
    x = x.copy()
    np.add.at(x, (picks, 2), values)
    return x


CASES = [
    Case("takes", takes, [CUBE, indices(2, 3, low=-9, high=9), indices(2, high=3, dtype="int32")]),
    Case(
        "negative_indices_count_from_the_end",
        from_the_end,
        [ROWS, indices(3, 2, low=-4, high=4)],
        expected=numpy_from_the_end,
    ),
    Case(
        "dynamic_takes",
        lambda x, picks: [op.take(x, picks, 0, mode) for mode in ("clip", "wrap")],
        [ROWS, Dynamic(("k",), indices(5, low=-12, high=12), indices(0, high=1))],
    ),
    Case("gathers", gathers, [CUBE, indices(3, 4, 2, high=3), np.array([3, 0, 9], "int32")]),
    Case("overwrites", overwrites, [CUBE, np.argsort(CUBE) - 5, random(3, 5)]),
    Case(
        "reductions_with_repeats",
        reductions,
        [CUBE, indices(3, 6, 5, high=4), random(3, 6, 5), indices(7, 2, high=2), random(7, 5)],
    ),
    Case(
        "accumulate",
        lambda x, picks, values: op.index_put(x, (picks, const([2])), values, accumulate=True),
        [ROWS, indices(9, low=-4, high=4), random(9)],
        expected=accumulated,
    ),
    Case(
        "refusals",
        lambda x, picks, values: [
            op.scatter_elements(x, picks, values, 0, "mean"),
            op.scatter_nd(x, op.expand_dims(picks, 1), values, "add"),
            op.index_put(x, (const([1, 1]),), const([2.0, 2.0], "float32")),
        ],
        [random(4), Dynamic(("k",), indices(6, high=4)), Dynamic(("k",), random(6))],
        stays={
            "scatter_elements": "'mean'",
            "scatter_nd": "too many indices",
            "expand_dims": "only reshapes",
            "index_put": "indices repeat",
        },
    ),
]


@over(CASES)
def test_indexing(case, executor):
    check(case, executor)
