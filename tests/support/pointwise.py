"""The pointwise cases of both front ends, which give these ops the same names.

`op` is the front end's module of ops, `const` makes a constant, and `cast` converts a dtype.
"""

import numpy as np

from tests.support.cases import Case, Dynamic
from tests.support.data import random

SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -2.5], "float32")
HALVES = np.array([-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 2.7, -3.2], "float32")
INTEGERS = ("int8", "uint8", "int32", "int64")

_ANY_FLOAT = "abs negative exp erf sigmoid tanh sin cos sinh cosh atan asinh ceil floor trunc sign"
_COMPARISONS = "equal not_equal less less_equal greater greater_equal"
_ARITHMETIC = "add subtract multiply maximum minimum"


def each(op, name, functions, *inputs, **details):
    """A case that gives the same inputs to several ops."""
    chosen = [getattr(op, function) for function in functions.split()]
    return Case(name, lambda *xs: [function(*xs) for function in chosen], list(inputs), **details)


def whole_range(dtype, *shape, seed=0):
    """Integers from all over the type's range, its ends included."""
    limits = np.iinfo(dtype)
    values = random(*shape, dtype=dtype, low=limits.min, high=limits.max, seed=seed)
    values.flat[[seed, -1 - seed]] = limits.min, limits.max
    return values


def unary_cases(op):
    tests = "isnan isinf isfinite"
    return [
        each(op, "unary", _ANY_FLOAT, random(3, 4)),
        each(op, "unary_scalar", "exp tanh sign trunc", random()),
        each(op, "unary_empty", "exp tanh sign trunc", random(0, 3)),
        each(op, "unary_half", "abs exp sigmoid tanh floor round", random(3, 4, dtype="float16")),
        each(op, "above_one", "log sqrt rsqrt acosh", random(3, 4, low=1.1, high=9)),
        each(op, "below_one", "asin acos atanh tan", random(3, 4, low=-0.9, high=0.9)),
        each(op, "halves", "round trunc ceil floor", HALVES),
        each(op, "large_whole_floats", "round trunc", np.array([2**23 + 1, -3e9], "float32")),
        each(op, "special_values", f"{tests} sign", SPECIAL),
        each(op, "not", "logical_not bitwise_not", random(3, 4, dtype="bool")),
        *(
            each(op, f"unary_{t}", "abs negative sign bitwise_not", whole_range(t, 9)[1:])
            for t in ("int8", "int32", "int64")
        ),
        each(op, "unary_uint8", "bitwise_not", whole_range("uint8", 9)),
    ]


def binary_cases(op, const):
    floats = f"{_ARITHMETIC} divide floor_divide floor_mod {_COMPARISONS}"
    ordered = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
    flags = random(3, 1, dtype="bool"), random(4, dtype="bool", seed=2)
    wide = np.array([1, 5.5, -7.25, 1e7, 3e30, -1e-20, 0, np.inf, np.nan], "float32")[:, None]
    steps = np.array([0.1, -0.3, 2.75, 1e-9, 7e25, 0, np.inf], "float32")
    return [
        each(op, "binary", floats, random(2, 1, 4), random(3, 1)),
        each(op, "binary_scalars", "add divide less", random(), random(seed=1)),
        each(op, "binary_empty", "add less_equal", random(0, 1), random(3)),
        each(
            op, "binary_half", "add divide less", *(random(n, 3, dtype="float16") for n in (1, 2))
        ),
        each(
            op,
            "binary_dynamic",
            "multiply greater_equal",
            Dynamic(("n", 1), random(2, 1), random(5, 1)),
            Dynamic(("m",), random(3), random(1)),
        ),
        each(
            op,
            "exact_multiples",
            "floor_divide floor_mod mod",
            np.arange(-21, 22, dtype="float32")[:, None],
            np.array([3, -7], "float32"),
        ),
        each(
            op,
            "comparisons_with_nan",
            _COMPARISONS,
            SPECIAL[:, None],
            SPECIAL,
            expected=lambda a, b: [getattr(np, name)(a, b) for name in ordered],
        ),
        # Dividing by the divisor makes small remainders count as much as large ones.
        Case("float_remainder", lambda a, b: op.divide(op.mod(a, b), b), [wide, steps]),
        each(op, "remainder_half", "mod", *(random(n, 5, dtype="float16") for n in (1, 3))),
        each(op, "power", "power", random(3, 4, low=0.1, high=3), random(4)),
        Case(
            "power_of_negatives",
            lambda x: [op.power(x, const(k, "float32")) for k in (2, 3, -1, 0)],
            [random(3, 4)],
        ),
        each(op, "logic", "logical_and logical_or logical_xor", *flags),
        each(op, "bits_of_bool", "bitwise_and bitwise_or bitwise_xor", *flags),
        each(
            op,
            "order_of_bool",
            "maximum minimum multiply less equal not_equal",
            *flags,
            expected=lambda a, b: [a | b, a & b, a & b, a < b, a == b, a != b],
        ),
        each(op, "float64", "add", *[random(2, dtype="float64")] * 2, stays={"add": "no float64"}),
    ]


def integer_cases(op, const, dtype):
    left, right = whole_range(dtype, 7, 1), whole_range(dtype, 6, seed=1)
    divisors = np.array([1, 2, 7, -3, 100, np.iinfo(dtype).max]).astype(dtype)
    amounts = np.array([0, 1, 5, np.iinfo(dtype).bits - 2, np.iinfo(dtype).bits - 1], dtype)
    # Overflow is defined for the narrow types alone.
    shrink = 1 if "8" in dtype else 2 ** (np.iinfo(dtype).bits // 2)
    return [
        each(op, f"arithmetic_{dtype}", _ARITHMETIC, left // shrink, right // shrink),
        each(op, f"order_{dtype}", f"{_COMPARISONS} maximum minimum", left, left[:, 0] ^ 1),
        each(op, f"division_{dtype}", "divide floor_divide mod floor_mod", left, divisors),
        each(op, f"bits_{dtype}", "bitwise_and bitwise_or bitwise_xor", left, right),
        each(op, f"shifts_{dtype}", "left_shift right_shift", left, amounts),
        Case(
            f"constant_bits_{dtype}",
            lambda x: [
                f(x, const(k, dtype)) for f in (op.bitwise_and, op.right_shift) for k in (3, 6)
            ],
            [left],
        ),
    ]


def cast_cases(op, const, cast):
    def converted(name, data, *dtypes):
        # The maximum keeps every value, and makes the region worth an engine.
        return Case(name, lambda x: [cast(op.maximum(x, x), t) for t in dtypes], [data])

    table = whole_range("int8", 40, 40)
    return [
        converted("cast_float", random(9, low=-99, high=99), "int8", "int32", "int64", "float16"),
        converted("cast_to_bool", SPECIAL[1:], "bool"),
        converted("cast_wraps", whole_range("int64", 9), "int8", "uint8", "int32", "bool"),
        converted("cast_int8", whole_range("int8", 9), "uint8", "int64", "float32", "bool"),
        converted("cast_uint8", whole_range("uint8", 9), "int8", "int64", "float16"),
        Case(
            "cast_there_and_back",
            lambda x: [cast(cast(op.abs(x), t), "int64") for t in ("int8", "uint8", "int32")],
            [whole_range("int64", 9)[1:]],
        ),
        Case(
            "large_8_bit_weights",
            lambda a, b: [op.add(a, const(table)), op.add(b, const(table.view("uint8")))],
            [whole_range("int8", 40), whole_range("uint8", 40)],
        ),
        Case(
            "cast_to_int16",
            lambda x: cast(x, "int16"),
            [random(3)],
            stays={cast.__name__: "cannot cast to int16"},
        ),
    ]


def where_cases(op, const):
    def filled(name, mask, data):
        return Case(name, lambda m, x: op.where(m, x, const(-1e30, "float32")), [mask, data])

    mask = random(3, 1, dtype="bool", seed=1)
    return [
        filled("mask_of_higher_rank", random(1, 1, 1, 1488, dtype="bool"), random(1, 256, 1488)),
        filled("mask_of_lower_rank", random(5, dtype="bool"), random(2, 3, 5)),
        filled("scalar_mask", np.array(True), random(2, 3)),
        filled("dynamic_mask", mask, Dynamic((3, "n"), random(3, 2), random(3, 7))),
        *(
            each(op, f"where_{t}", "where", mask, whole_range(t, 4), whole_range(t, 3, 4))
            for t in ("uint8", "int64")
        ),
        each(op, "where_bool", "where", mask, random(4, dtype="bool"), random(3, 4, dtype="bool")),
    ]


def shared_cases(op, const, cast):
    return [
        *unary_cases(op),
        *binary_cases(op, const),
        *(case for dtype in INTEGERS for case in integer_cases(op, const, dtype)),
        *cast_cases(op, const, cast),
        *where_cases(op, const),
        # TVM itself compiles no power of integers.
        each(
            op,
            "integer_power",
            "power",
            np.array([[-3], [0], [1], [2]], "int64"),
            np.array([0, 1, 2, 7, 39], "int64"),
            expected=np.power,
        ),
        each(
            op,
            "integer_power_extremes",
            "power",
            np.array([1, -1, -1, -1, 0, 5], "int32"),
            np.array([-4, -3, 1000, 1001, 64, -2], "int32"),
            expected=lambda *_: np.array([1, -1, 1, -1, 0, 0], "int32"),
        ),
        Case(
            "integer_power_constant",
            lambda x: op.power(x, const(5, "int8")),
            [random(9, dtype="int8")],
            expected=lambda x: x**5,
        ),
    ]
