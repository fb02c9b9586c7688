import itertools

import numpy as np
from tvm import relay
from tvm.relay import nn

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.einsums import einsum_cases
from tests.support.relay import check, const

FLAGS = [
    {"transpose_a": left, "transpose_b": right}
    for left, right in itertools.product((False, True), repeat=2)
]
WEIGHT = random(5, 4)

CASES = [
    Case(
        "dense",
        lambda x: nn.dense(x, const(WEIGHT)),
        [Dynamic(("n", 4), random(2, 4), random(3, 4))],
    ),
    Case(
        "dense_of_other_ranks",
        lambda *operands: [nn.dense(x, const(WEIGHT)) for x in operands],
        [random(2, 3, 4), random(4)],
        expected=lambda *operands: [np.matmul(x, WEIGHT.T) for x in operands],
    ),
    Case(
        "matmul",
        lambda x, y: [nn.matmul(x, y, **flags) for flags in FLAGS],
        [random(3, 3), random(3, 3, seed=1)],
    ),
    Case(
        "batch_matmul",
        lambda x, y: [nn.batch_matmul(x, y, **flags) for flags in FLAGS],
        [random(2, 3, 3), random(1, 3, 3)],
    ),
    Case(
        "batch_matmul_dynamic",
        lambda x: nn.batch_matmul(x, x),
        [Dynamic(("b", "n", 4), random(2, 3, 4), random(1, 5, 4))],
        expected=lambda x: x @ x.transpose(0, 2, 1),
    ),
    Case(
        "out_dtype",
        lambda half, byte: [
            nn.dense(half, half, out_dtype="float32"),
            nn.dense(byte, const(random(3, 4, dtype="int8")), out_dtype="int32"),
        ],
        [random(2, 4, dtype="float16"), random(2, 4, dtype="int8", low=-128, high=128)],
    ),
    *einsum_cases(relay.einsum),
]


@over(CASES)
def test_matmul(case, executor):
    check(case, executor)
