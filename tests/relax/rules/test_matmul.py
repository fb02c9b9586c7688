import numpy as np
import tvm
from tvm.relax import op

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.einsums import einsum_cases
from tests.support.relax import check, const

nn = op.nn
HEADS = [random(2, 3, 2, 8), random(2, 5, 2, 8), random(2, 5, 2, 4)]


def without_zero_point(x):
    return op.subtract(op.astype(x, "int32"), const(3, "int32"))


def attentions(q, k, v):
    return [
        nn.attention(q, k, v),
        nn.attention(q, k, v, scale=tvm.ir.prim.FloatImm("float32", 0.2), causal_mask="TopLeft"),
        nn.attention(q, k, v, causal_mask="BottomRight"),
    ]


def windowed_and_grouped(q, k, v):
    k, v = (np.repeat(each, 2, axis=2) for each in (k, v))
    scores = np.einsum("bqhd,bkhd->bhqk", q, k) / 8**0.5
    weights = np.triu(np.tril(np.exp(scores), 2), 1)
    return np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), v)


CASES = [
    Case(
        "ranks",
        lambda x, y, v: [
            op.matmul(x, y),
            op.matmul(x, const(random(4, 2))),
            op.matmul(x, v),
            op.matmul(v, y),
            op.matmul(v, v),
            op.outer(v, const(random(3))),
        ],
        [random(2, 1, 3, 4), random(5, 4, 2), random(4)],
    ),
    Case(
        "dynamic",
        op.matmul,
        [
            Dynamic(("b", "n", "k"), random(2, 3, 4), random(1, 5, 2)),
            Dynamic(("k", 3), random(4, 3), random(2, 3)),
        ],
    ),
    Case(
        "half",
        lambda x: [op.matmul(x, x), op.matmul(x, x, out_dtype="float32")],
        [random(4, 4, dtype="float16")],
    ),
    Case("nothing_to_sum", op.matmul, [random(2, 0), random(0, 3)]),
    Case(
        "large_integers",
        lambda x: op.matmul(x, x),
        [random(3, 3, dtype="int64", low=-(10**8), high=10**8)],
    ),
    Case(
        "sums_of_bytes_beyond_float32",
        lambda x, y: [
            op.matmul(x, y, out_dtype="int32"),
            op.matmul(without_zero_point(x), without_zero_point(y)),
        ],
        [random(*shape, dtype="uint8", low=200, high=256) for shape in [(2, 600), (600, 3)]],
    ),
    Case(
        "dynamic_integers",
        lambda x: op.matmul(x, x),
        [Dynamic(("n", "n"), random(3, 3, dtype="int32"))],
        stays={"matmul": "no exact matmul"},
    ),
    *einsum_cases(op.einsum),
    Case("attention", attentions, HEADS),
    Case(
        "attention_dynamic",
        attentions,
        [
            Dynamic(("b", "q", 2, 8), HEADS[0], random(1, 4, 2, 8)),
            Dynamic(("b", "k", 2, 8), HEADS[1], random(1, 2, 2, 8)),
            Dynamic(("b", "k", 2, 4), HEADS[2], random(1, 2, 2, 4)),
        ],
    ),
    Case("attention_bias", nn.attention, [*HEADS, random(2, 1, 3, 5)]),
    Case(
        "attention_window",
        lambda *operands: nn.attention(
            *operands, causal_mask="BottomRight", window_size=tvm.ir.prim.IntImm("int32", 2)
        ),
        [random(2, 3, 4, 8), *HEADS[1:]],
        expected=windowed_and_grouped,
    ),
]


@over(CASES)
def test_matmul(case, executor):
    check(case, executor)
