import numpy as np
from tvm import relax
from tvm.relax import op

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.pointwise import SPECIAL, each, shared_cases, whole_range
from tests.support.relax import check, const

BFLOAT = random(3, 4, dtype="bfloat16")
FLAGS = np.array([False, True])


def moved(x):
    turned = op.permute_dims(op.nn.pad(x + x, [1, 0, 0, 0], pad_value=7.0))
    return [turned, op.take(op.concat([turned, turned]), const([5, 0], "int32"), axis=0)]


def across_partitions(x):
    square = x * x
    return square + op.astype(op.astype(square, "int16"), "uint8")


CASES = [
    *shared_cases(op, const, op.astype),
    each(op, "square", "square", random(3, 4)),
    each(op, "log_add_exp", "log_add_exp atan2", random(3, 1), random(4)),
    each(op, "atan2_special", "atan2", SPECIAL[:, None], SPECIAL),
    each(
        op,
        "log_add_exp_does_not_overflow",
        "log_add_exp",
        np.array([200, -200, -np.inf, np.inf, 1], "float32"),
        np.array([199, -200, -np.inf, np.inf, -np.inf], "float32"),
        expected=np.logaddexp,
    ),
    each(
        op,
        "integers_are_round_and_finite",
        "ceil floor round trunc isnan isinf isfinite",
        random(5, dtype="int32"),
        expected=lambda x: [x, x, x, x, np.isnan(x), np.isinf(x), np.isfinite(x)],
    ),
    each(
        op,
        "ewise_fma",
        "ewise_fma",
        *(random(3, 4, seed=seed) for seed in range(3)),
        expected=lambda a, b, c: a * b + c,
    ),
    each(
        op,
        "bfloat16",
        "add multiply less",
        BFLOAT,
        BFLOAT[0],
        expected=lambda a, b: [a + b, a * b, a < b],
    ),
    each(op, "sum_of_bool", "add", FLAGS[:, None], FLAGS, expected=np.add),
    *(Case(f"moving_{t}", moved, [whole_range(t, 3, 4)]) for t in ("int8", "uint8")),
    Case(
        "uint8_across_partitions",
        across_partitions,
        [whole_range("uint8", 9)],
        {"astype": "int16"},
        2,
    ),
    each(op, "bool_is_promoted", "multiply add less", random(3, 4), random(4, dtype="bool")),
    Case(
        "size_as_operand",
        lambda x: op.multiply(x, relax.prim_value(x.ty.shape.values[0])),
        [Dynamic(("n",), random(3, dtype="int64"), random(5, dtype="int64"))],
        expected=lambda x: x * len(x),
    ),
    Case(
        "wrap_param",
        lambda x: op.add(x, op.wrap_param(const([1, 2, 3], "float16"), "float32")),
        [random(3)],
        expected=lambda x: x + np.array([1, 2, 3], "float32"),
    ),
]


@over(CASES)
def test_elementwise(case, executor):
    check(case, executor)
