import numpy as np
from tvm import relay

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.relay import check, const

CUBE = random(3, 4, 5)
ANYWHERE = random(3, 2, dtype="int32")
INSIDE = random(3, 4, 2, dtype="int64", low=0, high=3)


def takes(x, picks):
    return [
        relay.take(x, picks, 1),
        relay.take(x, picks, -1, mode="wrap"),
        relay.take(x, picks),
        relay.take(x, picks, 2, batch_dims=1),
        relay.take(x, picks, 1, batch_dims=1),
        relay.take(x, const(2), 0, mode="fast"),
    ]


def gathers(x, picks, lengths):
    coordinates = relay.transpose(picks, [2, 0, 1])
    return [
        relay.gather(x, -1, picks),
        relay.gather_nd(x, coordinates),
        relay.gather_nd(x, coordinates, batch_dims=1),
        relay.adv_index([x, picks, const([3, 0])]),
        relay.reverse_sequence(x, lengths, 2, 0),
        relay.sliding_window(x, 1, [2, 3], [2, 1]),
        relay.unravel_index(lengths, const([2, 3, 2], "int32")),
    ]


def scatters(x, picks, updates, order):
    places = const([[0, 2, 0], [1, 3, 1]])
    rows = relay.take(x, const(0), 1)
    return [
        relay.scatter_elements(x, picks, updates, 2, "add"),
        relay.scatter_nd(x, places, rows, "add"),
        relay.scatter_nd(x, relay.expand_dims(order, 0), x),
        relay.invert_permutation(order),
    ]


def sparse(places, values):
    fill = const(-1.5, "float32")
    return [
        relay.sparse_to_dense(places, [3, 4], values, fill),
        relay.sparse_to_dense(places, relay.abs(const([2, 5])), values, fill),
        relay.sparse_to_dense(const([4, 0, 2, 1], "int32"), [6], values, fill),
    ]


def diagonals(x, one, band):
    return [
        relay.matrix_set_diag(x, one, 1),
        relay.matrix_set_diag(x, band, (-1, 2), "RIGHT_LEFT"),
        relay.matrix_set_diag(x, band, (-1, 2), "LEFT_RIGHT"),
    ]


CASES = [
    Case("takes", takes, [CUBE, ANYWHERE]),
    Case(
        "dynamic_takes",
        lambda x, picks: [relay.take(x, picks, 0, mode=mode) for mode in ("clip", "wrap", "fast")],
        [Dynamic(("n", 2), random(10, 2), random(12, 2)), ANYWHERE],
        expected=lambda x, picks: [x.take(picks, 0, mode=m) for m in ("clip", "wrap", "raise")],
    ),
    Case("gathers", gathers, [CUBE, INSIDE, np.array([3, 0, 9], "int32")]),
    Case("scatters", scatters, [CUBE, INSIDE, random(3, 4, 2), np.array([2, 0, 1], "int32")]),
    Case("sparse", sparse, [np.array([[0, 1], [2, 3], [1, 4], [-1, 0]], "int32"), random(4)]),
    Case("diagonals", diagonals, [CUBE, random(3, 4), random(3, 4, 4)]),
]


@over(CASES)
def test_indexing(case, executor):
    check(case, executor)
