import numpy as np
from tvm import relay
from tvm.relay.op import _make

from tests.support.cases import Case, over
from tests.support.data import random
from tests.support.pointwise import each, shared_cases
from tests.support.relay import check, const

POWERS_OF_TWO = 2.0 ** np.arange(-40, 41, dtype="float32")

CASES = [
    *shared_cases(relay, const, relay.cast),
    each(relay, "logarithms", "log2 log10 copy", random(3, 4, low=0.1, high=99)),
    Case(
        "log2_is_exact",
        lambda x: [relay.floor(relay.log2(x)), relay.ceil(relay.log2(x))],
        [POWERS_OF_TWO],
    ),
    each(_make, "fast", "fast_exp fast_erf fast_tanh", random(3, 4)),
    each(relay, "truncating", "trunc_divide trunc_mod", random(3, 1) * 9, random(4)),
    each(
        relay,
        "truncating_integers",
        "trunc_divide trunc_mod",
        random(5, 1, dtype="int32"),
        np.array([2, -3], "int32"),
    ),
    Case(
        "bias_add",
        lambda x, b: [relay.nn.bias_add(x, b, axis) for axis in (0, 1, -1)],
        [random(3, 3, 3), random(3)],
    ),
    Case(
        "cast_like",
        lambda x, y: relay.cast_like(x, y) * y,
        [random(4) * 9, random(4, dtype="int32")],
    ),
    # TVM's own targets disagree on the sum of two trues, so the oracle holds only for the others.
    each(relay, "sum_of_bool", "add", *np.eye(3, dtype=bool)[:2], stays={"add": "disagree"}),
    each(relay, "numbers_as_mask", "where", np.array([0, -2, 3], "int32"), random(3), random(2, 3)),
]


@over(CASES)
def test_elementwise(case, executor):
    check(case, executor)
