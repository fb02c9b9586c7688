"""The reduction cases of both front ends. `op` is the front end's module of ops."""

import numpy as np

from tests.support.cases import Case, Dynamic
from tests.support.data import random
from tests.support.pointwise import whole_range

BLOCK = random(2, 3, 4)
# Few distinct values, so that every row has ties.
TIED = random(3, 40, dtype="int32", low=0, high=4).astype("float32")
ROWS = Dynamic(("n", "m"), TIED[:2, :7].copy(), TIED)


def swept(op, name, functions, data, *variants, **details):
    """A case that calls each of several ops with each set of keyword arguments."""

    def build(x):
        return [getattr(op, f)(x, **variant) for f in functions.split() for variant in variants]

    return Case(name, build, [data], **details)


def reduction_cases(op):
    plain = "sum prod max min"
    every = f"{plain} mean variance std"
    first, last = {"axis": 0}, {"axis": -1, "keepdims": True}
    large = random(3, 4, dtype="int64", low=2**59, high=2**60)
    largest = np.finfo("float32").max
    return [
        swept(op, "floats", every, BLOCK, {}, last, {"axis": [2, 0]}),
        swept(op, "half", "sum max mean variance", random(4, 9, dtype="float16"), last),
        swept(op, "dynamic", every, Dynamic(("n", "m"), random(2, 3), random(5, 1)), last),
        swept(op, "int64_is_exact", "sum max min", large, first, last),
        swept(op, "int64_halves", "max min", whole_range("int64", 5, 37) >> 30, first, last),
        swept(op, "int64_product", "prod", np.full((2, 3), 2**20 + 1, "int64"), last),
        swept(op, "int8_wraps", plain, whole_range("int8", 3, 3), last),
        swept(op, "uint8_wraps", plain, whole_range("uint8", 3, 3), first),
        swept(
            op,
            "integer_mean",
            "mean",
            random(4, 3, dtype="int32"),
            first,
            expected=lambda x: x.mean(0).astype("int32"),
        ),
        swept(
            op,
            "empty_axis",
            plain,
            random(0, 3),
            first,
            expected=lambda _: [np.full(3, x, "float32") for x in (0, 1, -largest, largest)],
        ),
        swept(
            op,
            "empty_mean",
            "mean",
            random(0, 3),
            first,
            expected=lambda _: np.full(3, np.nan, "float32"),
        ),
        swept(op, "empty_result", "sum max", random(0, 3), last),
        swept(
            op,
            "empty_at_run_time",
            "sum prod",
            Dynamic(("n", 4), BLOCK[0], random(0, 4)),
            first,
            # TVM leaves the result unwritten.
            expected=lambda x: [x.sum(0), x.prod(0)],
        ),
        swept(op, "arg_ties", "argmax argmin", TIED, {}, first, last),
        swept(op, "arg_dynamic", "argmax argmin", ROWS, last),
        swept(op, "arg_vector", "argmax argmin", whole_range("int64", 9), first),
        swept(op, "arg_uint8", "argmax argmin", TIED.astype("uint8"), last),
        swept(op, "arg_infinite", "argmin", np.full((2, 3), -np.inf, "float32"), last),
    ]


def cumulative_cases(op):
    both, shifted = "cumsum cumprod", {"axis": -1, "exclusive": True}
    # The cumprod of TVM 0.19 refuses its own default.
    flat = {"exclusive": False}
    down, across = flat | {"axis": 0}, flat | {"axis": 1}
    rows = Dynamic(("n", 5), random(2, 5), random(4, 5))
    return [
        swept(op, "running", both, random(2, 3, 5), flat, across, shifted),
        swept(op, "running_int64", "cumsum", whole_range("int64", 2, 5) // 8, shifted),
        swept(op, "running_int8", both, whole_range("int8", 2, 5), across),
        swept(op, "running_count", "cumsum", random(9, dtype="bool"), {"dtype": "int32"}),
        swept(
            op,
            "running_dynamic",
            "cumsum",
            rows,
            {},
            {"axis": 0},
            expected=lambda x: [x.cumsum(), x.cumsum(0)],
        ),
        swept(op, "product_of_rows", "cumprod", rows, shifted),
        swept(op, "product_dynamic", "cumprod", rows, down, stays={"cumprod": "run time"}),
    ]
