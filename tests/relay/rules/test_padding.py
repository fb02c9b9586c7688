import numpy as np
from tvm import relay
from tvm.relay import nn

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.relay import check, const

IMAGE = random(2, 3, 4, 5)
SPATIAL = [(0, 0), (0, 0), (1, 2), (3, 0)]
EVERY_AXIS = [(1, 0), (2, 1), (0, 3), (1, 1)]
CROPPING = [(0, 0), (-1, 0), (2, -1), (-2, -1)]
MATRIX = [(1, 1), (0, 2)]
GRID = Dynamic(("n", "m"), random(2, 3), random(5, 4))


def padded(name, data, widths, *values, mode="constant", **details):
    """One output for each pad value."""
    return Case(name, lambda x: [nn.pad(x, widths, v, mode) for v in values], [data], **details)


def to_a_multiple_of_four(x):
    missing = relay.floor_mod(relay.negative(relay.shape_of(x, "int64")), const(4))
    return nn.pad(x, relay.stack([relay.zeros_like(missing), missing], 1), 1.5)


CASES = [
    Case("default_value", lambda x: nn.pad(x, SPATIAL), [IMAGE]),
    padded("constants", IMAGE, SPATIAL, 0.0, -1.0, 2.5, -1e30, -np.inf),
    padded(
        "constants_of_other_dtypes",
        IMAGE,
        SPATIAL,
        *(const(3, dtype) for dtype in ("int32", "int64", "uint8", "float16", "bool")),
    ),
    padded(
        "constants_of_dtypes_that_tensorrt_lacks",
        IMAGE,
        SPATIAL,
        const(-0.1, "float64"),
        const(-7, "int16"),
    ),
    padded("computed_constant", IMAGE, SPATIAL, relay.negative(const(2.0, "float32"))),
    padded("constant_of_one_element", IMAGE, SPATIAL, const([[4.0]], "float32")),
    padded(
        "non_scalar_constant",
        IMAGE,
        SPATIAL,
        const([4.0, 5.0], "float32"),
        stays={"nn.pad": "pad value is not a scalar"},
    ),
    Case(
        "run_time_value",
        lambda x, same, other: [nn.pad(x, SPATIAL, v) for v in (same, other, relay.max(x))],
        [IMAGE, random(), np.array(-6, "int32")],
    ),
    Case(
        "non_scalar_run_time_value",
        lambda x, value: nn.pad(x, SPATIAL, value),
        [IMAGE, random(3)],
        stays={"nn.pad": "pad value is not a scalar"},
    ),
    padded("every_axis", IMAGE, EVERY_AXIS, 2.5),
    padded("five_dimensions", random(1, 2, 3, 4, 5), [(0, 1), *EVERY_AXIS], 0, 7.0),
    padded("integers", random(3, 4, dtype="int64"), MATRIX, -3.7, const(2**40 + 1, "int64")),
    padded("bytes", random(3, 4, dtype="int8"), MATRIX, -128),
    padded("half", random(3, 4, dtype="float16"), MATRIX, 0.5),
    padded(
        "half_overflows",
        random(3, 4, dtype="float16"),
        MATRIX,
        -1e30,
        expected=lambda x: np.pad(x, MATRIX, constant_values=-np.inf),
    ),
    padded("empty", random(0, 4), MATRIX, 2.0, expected=lambda x: np.full((2, 6), 2, "float32")),
    padded("negative", IMAGE, CROPPING, 4.0),
    Case(
        "reflect_and_edge",
        lambda x: [
            nn.pad(x, widths, pad_mode=mode)
            for mode in ("reflect", "edge")
            for widths in (EVERY_AXIS, CROPPING)
        ],
        [IMAGE],
    ),
    Case(
        "dynamic",
        lambda x: [nn.pad(x, [(1, 0), (-1, 2)], 3.0), nn.pad(x, MATRIX, pad_mode="reflect")],
        [GRID],
        expected=lambda x: [
            np.pad(x[:, 1:], [(1, 0), (0, 2)], constant_values=3),
            np.pad(x, MATRIX, "reflect"),
        ],
    ),
    padded("computed_amounts", IMAGE, relay.abs(const(SPATIAL)), -2.0),
    Case("amounts_from_sizes", to_a_multiple_of_four, [GRID]),
    Case(
        "run_time_amounts",
        lambda x, widths: nn.pad(x, widths, 1.0),
        [IMAGE, np.array(SPATIAL)],
        stays={"dyn.nn.pad": "known only at run time"},
    ),
    Case(
        "mirror",
        lambda x: [nn.mirror_pad(x, EVERY_AXIS, mode) for mode in ("SYMMETRIC", "REFLECT")],
        [IMAGE],
    ),
    Case("dilate", lambda x: nn.dilate(x, (1, 2, 1, 3), -1.5), [IMAGE]),
]


@over(CASES)
def test_padding(case, executor):
    check(case, executor)
