import numpy as np
from tvm.relax import op

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.reductions import BLOCK, cumulative_cases, reduction_cases, swept
from tests.support.relax import check

FLAGS = np.array([[0, 0, 0], [0, 1, 0], [1, 1, 1]], bool)
TARGETS = np.array([[0, 2, 1, 2], [1, 1, 0, 2]], "int64")


def losses(*operands, **attrs):
    return [op.nn.nll_loss(*operands, reduction=kind, **attrs) for kind in ("none", "sum", "mean")]


CASES = [
    *reduction_cases(op),
    *cumulative_cases(op),
    Case("no_axes", lambda x: [op.sum(op.exp(x), []), op.mean(op.exp(x), [])], [BLOCK]),
    Case("scalar", lambda x: [op.max(op.exp(x)), op.variance(x)], [random()]),
    swept(
        op,
        "booleans",
        "max min prod",
        FLAGS,
        {"axis": 1},
        expected=lambda x: [x.any(1), x.all(1), x.all(1)],
    ),
    swept(op, "sum_of_booleans", "sum", FLAGS, {"axis": 1}),
    swept(
        op,
        "variance_of_large_halves",
        "variance",
        np.array([300] + [0] * 9, "float16"),
        {},
        expected=lambda x: x.var(dtype="float32").astype("float16"),
    ),
    Case(
        "collapse",
        lambda x, y: [op.collapse_sum_like(x, y), op.collapse_sum_to(x, (1, 3, 4))],
        [BLOCK, random(3, 1)],
    ),
    Case(
        "collapse_dynamic",
        lambda x: op.collapse_sum_to(x, (x.ty.shape.values[0], 1)),
        [Dynamic(("n", "m"), random(2, 3), random(4, 5))],
    ),
    Case("cross_entropy", op.nn.cross_entropy_with_logits, [random(3, 4), random(3, 4, seed=1)]),
    Case("cross_entropy_vector", op.nn.cross_entropy_with_logits, [random(4), random(4, seed=1)]),
    Case("nll_loss", losses, [BLOCK, TARGETS]),
    Case(
        "nll_loss_weighted",
        lambda *operands: losses(*operands, ignore_index=1),
        [BLOCK, TARGETS, random(3, low=1, high=2)],
    ),
    Case("nll_loss_vector", losses, [random(3), np.array(2, "int64")]),
    Case(
        "nll_loss_ignores_out_of_range",
        op.nn.nll_loss,
        [random(2, 3), np.array([-100, 2], "int64")],
        expected=lambda x, _: -x[1, 2],
    ),
]


@over(CASES)
def test_reductions(case, executor):
    check(case, executor)
