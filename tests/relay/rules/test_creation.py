import numpy as np
from tvm import relay

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.relay import check, const

GRID = Dynamic(("n", "m"), random(4, 6), random(1, 3))
CLASSES = random(2, 5, dtype="int32", low=-1, high=5)
ON, OFF = const(2.5, "float32"), const(-1, "float32")


def fills(x, value):
    return [
        relay.full(value, (2, 3), "float32"),
        relay.full(ON, (2,), "int64"),
        relay.zeros((2, 1), "bool"),
        relay.ones((), "float16"),
        relay.full_like(x, value),
        relay.zeros_like(x),
        relay.ones_like(x),
        relay.arange(*(const(bound, "float32") for bound in (0.5, 2.1, 0.3))),
        relay.arange(*(const(bound, "int32") for bound in (9, -3, -4)), dtype="int32"),
    ]


def from_sizes(x, classes):
    shape = relay.shape_of(x)
    rows = relay.take(shape, const(0))
    return [
        shape,
        relay.zeros_like(x),
        relay.ndarray_size(x, "int64"),
        relay.full(ON, shape, "float32"),
        relay.zeros(shape, "int32"),
        relay.ones(shape, "float32"),
        relay.arange(rows, dtype="int32"),
        relay.arange(relay.cast(rows, "float32")),
        relay.one_hot(classes, ON, OFF, rows, -1, "float32"),
    ]


def masks(x, classes, lengths, diagonal):
    return [
        relay.trilu(x, -1, upper=False),
        relay.trilu(x, diagonal),
        relay.one_hot(classes, ON, OFF, 4, 1, "float32"),
        relay.sequence_mask(x, lengths, -2.0, axis=1),
        relay.sequence_mask(x, relay.cast(lengths, "float32"), axis=0),
    ]


CASES = [
    Case("fills", fills, [random(2, 3), random()]),
    Case("from_sizes", from_sizes, [GRID, CLASSES]),
    Case("masks", masks, [random(3, 3, 4), CLASSES, np.array([2, 0, 5]), np.array(1, "int32")]),
    Case(
        "sizes_from_data",
        lambda stop, shape: [relay.arange(stop), relay.ones(shape, "float32")],
        [np.array(4, "float32"), np.array([2, 3])],
        stays={"arange": "only at run time", "dyn.ones": "only at run time"},
    ),
]


@over(CASES)
def test_creation(case, executor):
    check(case, executor)
