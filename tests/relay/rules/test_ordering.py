import numpy as np
from tvm import relay
from tvm.relay.op.dyn import _make

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.reductions import BLOCK, TIED, swept
from tests.support.relay import check, const

SORTED = np.sort(TIED[:, :11])


def dynamic_topk(data, k):
    return _make.topk(data, k, -1, "indices", False, "int32")


def searches(sequence, values):
    return [
        relay.searchsorted(sequence, values),
        relay.searchsorted(sequence, values, True, "int64"),
    ]


CASES = [
    Case("topk", lambda x: relay.topk(x, 14), [TIED]),
    Case("topk_smallest", lambda x: relay.topk(x, 2, 0, is_ascend=True, dtype="int64"), [TIED]),
    swept(relay, "topk_of_all", "topk", BLOCK, {"k": 0, "ret_type": "values"}),
    Case("topk_dynamic", lambda x: relay.topk(x, 3), [Dynamic(("n", 40), TIED, TIED[:1])]),
    Case("constant_k", lambda x: dynamic_topk(x, const([3], "int32")), [TIED]),
    Case(
        "run_time_k",
        dynamic_topk,
        [TIED, np.array([3], "int32")],
        stays={"dyn.topk": "k is known only at run time"},
    ),
    swept(relay, "sort", "sort argsort", TIED, {}, {"axis": 0, "is_ascend": False}),
    swept(relay, "sort_too_long", "sort", random(3841), {}, stays={"sort": "at most 3840"}),
    Case("searchsorted", searches, [SORTED[0], TIED - 1]),
    Case("searchsorted_rows", searches, [SORTED, TIED[:, 20:] + 1]),
]


@over(CASES)
def test_ordering(case, executor):
    check(case, executor)
