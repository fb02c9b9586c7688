from tvm.relax import op

from tests.support.cases import Case, over
from tests.support.data import random
from tests.support.pools import pool_cases
from tests.support.relax import check

nn = op.nn

CASES = [
    *pool_cases(nn),
    Case(
        "average_of_bytes",
        lambda x: nn.avg_pool2d(x, 2),
        [random(1, 1, 3, 3, dtype="uint8")],
        stays={"nn.avg_pool2d": "wraps around"},
    ),
]


@over(CASES)
def test_pooling(case, executor):
    check(case, executor)
