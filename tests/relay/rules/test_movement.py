import numpy as np
from tvm import relay
from tvm.relay import nn

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.relay import check, const

CUBE = random(2, 4, 6)
GRID = Dynamic(("n", "m", 6), random(2, 4, 6), random(3, 1, 6))
CODES = [(6, 0, 2), (-1, 0), (2, -2), (-3, 6), (0, -4, -1, 2, -2), (-4, 1, -1, -3)]
END = 2**31 - 1
SLICES = [(1, 3, 1), (-3, END, 1), (0, -1, 2), (END, -END, -1), (-2, 0, -2), (3, -99, -3)]


def computed(values, dtype="int64"):
    """A constant that Relay does not see as one, so that it makes the `dyn` form of an op."""
    return relay.negative(const(np.negative(values), dtype))


def size(x, axis):
    return relay.take(relay.shape_of(x, "int64"), const([axis]))


def reshapes(x, like):
    x = x + x
    wide = relay.expand_dims(x, -2, 2)
    return [
        *(relay.reshape(x, codes) for codes in CODES),
        relay.reverse_reshape(x, (-1, 0)),
        relay.reshape_like(x, like, lhs_begin=1, rhs_end=-1),
        nn.batch_flatten(x),
        relay.squeeze(wide),
        relay.squeeze(wide, [-2]),
        relay.transpose(x),
        relay.transpose(wide, [1, -1, 0, 2, 3]),
        relay.annotation.stop_fusion(relay.annotation.checkpoint(x)),
    ]


def hinted(x):
    hint = relay.op.get("annotation.cast_hint")
    return relay.Call(hint, [x + x])


def shapes_from_sizes(x):
    rows, columns = size(x, 0), size(x, 1)
    flat = relay.reshape(x, relay.concatenate([rows * columns, const([-1])], 0))
    heads = relay.reshape(flat, relay.concatenate([rows, const([-1, 2, 3])], 0))
    corner = relay.strided_slice(x, [0, 0], [1, 1], axes=[0, 1], strides=[1, 1])
    return [
        relay.transpose(heads, [0, 2, 1, 3]),
        relay.reshape(x, (0, -1, 3)),
        relay.broadcast_to(corner, relay.shape_of(x)),
        relay.broadcast_to_like(corner, x),
        relay.tile(x, relay.concatenate([rows, const([2])], 0)),
        relay.squeeze(relay.expand_dims(x, computed(1), 2), computed([2])),
    ]


def numpy_shapes_from_sizes(x):
    corner = np.broadcast_to(x[:1, :1], x.shape)
    heads = x.reshape(len(x), -1, 2, 3).transpose(0, 2, 1, 3)
    return [heads, x.reshape(len(x), -1, 3), corner, corner, np.tile(x, (len(x), 2)), x[:, None]]


def joins(x, empty, row):
    return [
        relay.concatenate([x, empty, x], -2),
        relay.reshape(empty, (0, 7), allowzero=True),
        relay.stack([x, x], -1),
        relay.tile(x, (2, 3)),
        relay.repeat(x, 3, 1),
        relay.broadcast_to(row, (2, 1, 6)),
        *relay.meshgrid([row, const([1.0, 2.0], "float32")], "xy"),
        *relay.split(x, 2, -1),
        *relay.split(x, [1, 3], 1),
        relay.reverse(x, -1),
        nn.fifo_buffer(relay.strided_slice(x, [0, 0], [2, 1]), x, 1),
    ]


def layouts(x):
    blocked = relay.layout_transform(x, "NCHW", "NCHW4c")
    return [
        relay.layout_transform(x, "NCHW", "NHWC"),
        blocked,
        relay.layout_transform(blocked, "NCHW4c", "NHWC2c"),
        nn.depth_to_space(x, 2),
        nn.depth_to_space(x, 2, mode="CRD"),
        nn.depth_to_space(x, 2, "NHWC"),
        nn.space_to_depth(x, 2),
        nn.space_to_depth(x, 2, "NHWC"),
        nn.space_to_batch_nd(x, [3, 2], [[1, 0], [0, 2]], 1.5),
        nn.batch_to_space_nd(relay.reshape(x, (12, 2, 2, 4)), [2, 3], [[1, 0], [0, 2]]),
        relay.vision.yolo_reorg(x, 2),
    ]


def slices(x):
    return [relay.strided_slice(x, [a], [b], [step], axes=[1]) for a, b, step in SLICES]


def short_and_sized_slices(x, like):
    return [
        relay.strided_slice(x, [1], [2, -1], [1, 1, -2]),
        relay.strided_slice(x, [0, 1, 2], [1, -1, 3], slice_mode="size"),
        relay.slice_like(x, like),
        relay.slice_like(x, like, [1]),
        relay.strided_set(
            x, relay.strided_slice(x, [0, 0, 0], [2, 2, 3]), [0, 1], [2, 3], [1, 1, 2]
        ),
        relay.strided_set(x, relay.strided_slice(x, [0], [1]), [1], [0], [-1]),
    ]


def slices_from_sizes(x, table):
    ends = relay.concatenate([size(x, 0), size(x, 1)], 0)
    return [
        relay.strided_slice(table, const([0, 0]), ends, const([1, 2])),
        relay.strided_slice(table, relay.negative(ends), const([END, END]), const([1, 1])),
        relay.strided_slice(table, computed([1, 2]), ends, const([1, 1]), slice_mode="size"),
        # The form that Relay's importer gives to ONNX's Slice.
        relay.strided_slice(
            table,
            const([0, 0]),
            relay.scatter_elements(relay.shape_of(table, "int64"), const([1]), size(x, 0)),
            const([1, 1]),
        ),
    ]


def numpy_slices_from_sizes(x, table):
    n, m, _ = x.shape
    return [table[:n, :m:2], table[-n:, -m:], table[1 : 1 + n, 2 : 2 + m], table[:, :n]]


CASES = [
    Case("reshapes", reshapes, [CUBE, random(3, 8, 5)]),
    Case("cast_hint", hinted, [CUBE], expected=lambda x: x + x),
    Case("shapes_from_sizes", shapes_from_sizes, [GRID], expected=numpy_shapes_from_sizes),
    Case("joins", joins, [CUBE, random(2, 0, 6), random(6)]),
    Case("layouts", layouts, [random(1, 8, 6, 4)]),
    Case("slices", slices, [CUBE]),
    Case(
        "slices_of_dynamic_sizes",
        slices,
        [GRID],
        expected=lambda x: [x[:, slice(*bounds)] for bounds in SLICES],
    ),
    Case("short_and_sized_slices", short_and_sized_slices, [CUBE, random(1, 3)]),
    Case(
        "slices_from_sizes",
        slices_from_sizes,
        [GRID, random(8, 8)],
        expected=numpy_slices_from_sizes,
    ),
    Case(
        "sizes_from_data",
        lambda x, sizes: [relay.reshape(x, sizes), relay.tile(x, sizes), relay.argwhere(x)],
        [random(3, 2), np.array([2, 3])],
        stays={
            "dyn.reshape": "only at run time",
            "dyn.tile": "only at run time",
            "argwhere": "depends on the data",
        },
    ),
]


@over(CASES)
def test_movement(case, executor):
    check(case, executor)
