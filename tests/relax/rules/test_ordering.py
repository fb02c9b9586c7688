import numpy as np
from tvm.relax import op

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.pointwise import whole_range
from tests.support.reductions import BLOCK, ROWS, TIED, swept
from tests.support.relax import check

BOUNDARIES = np.array([-1, 0, 1, 1, 2.5], "float32")
SOUGHT = np.array([[-3, -1, 0.5, 1], [2, 2.5, 7, np.nan]], "float32")


def buckets(values, boundaries):
    return [op.bucketize(values, boundaries), op.bucketize(values, boundaries, True, True)]


CASES = [
    swept(op, "topk_ties", "topk", TIED, {"k": 14}, {"k": 17, "largest": False}, {"k": 1}),
    swept(op, "topk_first_axis", "topk", BLOCK.T.copy(), {"k": 2, "axis": 0, "dtype": "int64"}),
    swept(
        op, "topk_parts", "topk", BLOCK, *({"k": 2, "ret_type": t} for t in ("values", "indices"))
    ),
    swept(op, "topk_vector", "topk", whole_range("int64", 9), {"k": 3}),
    swept(op, "topk_uint8", "topk", TIED.astype("uint8"), {"k": 3}),
    swept(op, "topk_dynamic", "topk", ROWS, {"k": 5}),
    swept(op, "topk_at_the_limit", "topk", random(4000, dtype="int32"), {"k": 3840}),
    swept(op, "topk_too_many", "topk", random(4000), {"k": 3841}, stays={"topk": "at most 3840"}),
    swept(op, "sort", "sort argsort", TIED, {}, {"axis": 0, "descending": True}),
    swept(op, "sort_dynamic", "sort", ROWS, {}, stays={"sort": "run time"}),
    swept(op, "median", "median", TIED, {}, {"axis": [1]}, {"axis": [0], "keepdims": True}),
    Case("bucketize", buckets, [SOUGHT, BOUNDARIES]),
    Case("bucketize_dynamic", buckets, [SOUGHT, Dynamic(("n",), BOUNDARIES, BOUNDARIES[:2])]),
]


@over(CASES)
def test_ordering(case, executor):
    check(case, executor)
