import numpy as np
import pytest
from tvm.relax import op

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.relax import check, const

CUBE = random(3, 4, 5)
ROWS = Dynamic(("n", 6), random(4, 6), random(1, 6), random(7, 6))
GRID = Dynamic(("n", "m"), random(4, 6), random(1, 3), random(7, 2))
END = 2**63 - 1


def size(x, axis):
    return x.ty.shape[axis]


def fields(call, count):
    return [call[index] for index in range(count)]


def reshapes(x):
    x = op.add(x, x)
    wide = op.expand_dims(x, [0, -1, 2])
    return [
        op.reshape(x, [10, 2, 3]),
        op.flatten(x),
        op.nn.batch_flatten(x),
        wide,
        op.squeeze(wide),
        op.squeeze(wide, [-1, 0]),
        op.permute_dims(x),
        op.permute_dims(x, [1, -1, 0]),
        op.broadcast_to(op.expand_dims(x, 1), [2, 3, 2, 4, 5]),
    ]


def dynamic_reshapes(x):
    rows, columns = size(x, 0), size(x, 1)
    return [
        op.reshape(op.permute_dims(x), [1, rows * columns]),
        op.broadcast_to(op.expand_dims(x, 1), [rows, rows, columns]),
        op.concat([x, x], 1),
        op.stack([x, x], -1),
        op.tile(x, [2, 1, 3]),
        op.repeat(x, 2, 0),
        op.flip(x, 1),
    ]


def joins(x, y, empty):
    return [
        op.concat([x, empty, y], -2),
        op.concat([empty, empty], 1),
        op.stack([x, x, x], 1),
        op.tile(x, [2, 3]),
        op.repeat(x, 3, -2),
        op.repeat(y, 2),
        *fields(op.split(x, 3, -1), 3),
        *fields(op.split(x, [1, 3], 1), 2),
    ]


def layouts(x):
    return [
        op.layout_transform(x, lambda n, c, h, w: (n, h, w, c)),
        op.layout_transform(x, lambda n, c, h, w: (n, c // 4, h, w, c % 4)),
        op.layout_transform(x, lambda n, c, h, w: (w % 2, n, c, h, w // 2), pad_value=2.5),
    ]


SLICES = [
    (1, 3, 1),
    (-3, END, 1),
    (0, -1, 2),
    (-99, 99, 3),
    (END, -END, -1),
    (-2, 0, -2),
    (3, -99, -3),
    (0, 0, 1),
    (2, 99, 50),
]


def slices(x):
    """Each is flattened, so that TensorRT meets the size that TVM declares for it."""
    return [op.flatten(op.strided_slice(x, [-2], [a], [b], [step])) for a, b, step in SLICES]


def numpy_slices(x):
    return [x[..., slice(*bounds), :].ravel() for bounds in SLICES]


def symbolic_slices(x, table):
    rows = size(x, 0)
    return [
        op.strided_slice(table, [0], [0], [rows]),
        op.strided_slice(table, [1, 0], [1, rows], [4, 2 * rows], assume_inbound=True),
        op.strided_slice(table, [0], [-rows], [END]),
        op.strided_slice(x, [0], [rows - 1], [rows]),
        *fields(op.split(x, 2, 0), 2),
    ]


def numpy_symbolic_slices(x, table):
    n = len(x)
    half = (n + 1) // 2
    return [table[:n], table[n : 2 * n, 1:4], table[-n:], x[-1:], x[:half], x[half:]]


def slice_by_tensors(x, table):
    ends = op.subtract(op.shape_to_tensor(op.shape_of(x)), const([0, 1]))
    return op.dynamic_strided_slice(table, const([0, -5]), ends, const([1, 2]))


def assigned(x, where, updates):
    x = x.copy()
    x[where] = updates
    return x


def any_dtype(x):
    return [
        op.permute_dims(x),
        op.flip(x, 0),
        op.concat([x, x]),
        op.tile(x, [2, 1]),
        op.take(x, const([2, 0]), 1),
        op.triu(x),
        op.ones_like(x),
        op.scatter_nd(x, const([[1]]), op.strided_slice(x, [0], [0], [1])),
        op.nn.pad(x, [1, 0, 0, 2], pad_value=1.0),
    ]


def numpy_any_dtype(x):
    moved = [x.T, x[::-1], np.concatenate([x, x]), np.tile(x, [2, 1]), x[:, [2, 0]], np.triu(x)]
    return [
        *moved,
        np.ones_like(x),
        assigned(x, 1, x[0]),
        np.pad(x, [(1, 0), (0, 2)], constant_values=1),
    ]


CASES = [
    Case("reshapes", reshapes, [CUBE]),
    Case("dynamic_reshapes", dynamic_reshapes, [GRID]),
    Case("joins", joins, [CUBE, random(3, 2, 5), random(3, 0, 5)]),
    Case(
        "cache_that_starts_empty",
        lambda past, new: op.concat([past, new]),
        [Dynamic(("n", 6), random(0, 6), random(3, 6)), random(1, 6)],
    ),
    Case(
        "empty_at_run_time",
        lambda x: [op.flip(x, 0), op.tile(x, [2, 2]), op.take(x, const([1, -1]), 1)],
        [Dynamic(("n", 4), random(0, 4), random(3, 4))],
        expected=lambda x: [x[::-1], np.tile(x, [2, 2]), x[:, [1, -1]]],
    ),
    Case(
        "scalars",
        lambda x: [op.stack([x, x]), op.broadcast_to(x, [2, 3]), op.flatten(x), op.tile(x, [2])],
        [random()],
        expected=lambda x: [np.full(shape, x) for shape in (2, (2, 3), 1, 2)],
    ),
    Case(
        "meshgrid",
        lambda a, b, c: [*fields(op.meshgrid([a, b]), 2), *fields(op.meshgrid([a, b, c], "xy"), 3)],
        [random(3), random(3, seed=1), random(4)],
        expected=lambda a, b, c: [*np.meshgrid(a, b, indexing="ij"), *np.meshgrid(a, b, c)],
    ),
    Case("layouts", layouts, [random(2, 8, 2, 3)]),
    Case(
        "pixel_shuffle",
        lambda x: op.nn.pixel_shuffle(x, 2),
        [random(8, 2, 3)],
        expected=lambda x: x.reshape(2, 2, 2, 2, 3).transpose(0, 3, 1, 4, 2).reshape(2, 4, 6),
    ),
    Case("slices", slices, [CUBE], expected=numpy_slices),
    Case("slices_of_dynamic_sizes", slices, [ROWS], expected=numpy_slices),
    Case("symbolic_slices", symbolic_slices, [ROWS, random(16, 6)], expected=numpy_symbolic_slices),
    Case(
        "slice_by_tensors",
        slice_by_tensors,
        [ROWS, random(16, 6)],
        expected=lambda x, table: table[: len(x), -5:5:2],
    ),
    Case(
        "slice_scatter",
        lambda x, y: [op.slice_scatter(x, y, 1, 3, 1, 1), op.slice_scatter(x, y, 1, 4, 2, 1)],
        [CUBE, random(3, 2, 5)],
        expected=lambda x, y: [assigned(x, np.s_[:, 1:3], y), assigned(x, np.s_[:, 1::2], y)],
    ),
    *(
        Case(dtype, any_dtype, [random(2, 3, dtype=dtype)], expected=numpy_any_dtype)
        for dtype in ("bool", "uint8", "int64", "float16")
    ),
    Case(
        "refusals",
        lambda x, bounds: [
            op.dynamic_strided_slice(x, const([0, 0, 0]), bounds, const([1, 1, 1])),
            op.layout_transform(x, lambda a, b, c: (a * 4 + b, c)),
            op.meshgrid([bounds, const([1, 2])], "xy")[0],
        ],
        [CUBE, np.array([2, 3, 4])],
        expected=lambda x, bounds: [x[:2, :3, :4], x.reshape(12, 5), np.tile(bounds, (2, 1))],
        stays={
            "dynamic_strided_slice": "only at run time",
            "layout_transform": "does more",
            "meshgrid": "TVM declares",
        },
    ),
]


@over(CASES)
def test_movement(case, executor):
    check(case, executor)


@pytest.mark.parametrize("rows", [6, "n"])
def test_a_slice_that_ends_before_it_begins_is_empty(rows, executor):
    spans = [(4, 2, 1), (2, 4, -1), (4, -3, 2)]

    def build(x):
        parts = [op.strided_slice(x, [0], [a], [b], [step]) for a, b, step in spans]
        return op.exp(op.concat([*parts, x]))

    def expected(x):
        return np.exp(np.concatenate([*(x[slice(*each)] for each in spans), x]))

    arrays = [random(count, 3) for count in ([6] if rows == 6 else [6, 12, 1])]
    check(Case("empty", build, [Dynamic((rows, 3), *arrays)], expected=expected), executor)
