import numpy as np
from tvm import relay

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.reductions import BLOCK, TIED, cumulative_cases, reduction_cases, swept
from tests.support.relay import check

OTHERS = {"axis": 1, "exclude": True}
LAST = {"select_last_index": True}

CASES = [
    *reduction_cases(relay),
    *cumulative_cases(relay),
    swept(relay, "exclude", "sum mean max variance", BLOCK, OTHERS),
    swept(
        relay,
        "no_axes_are_all",
        "sum max",
        BLOCK,
        {"axis": []},
        expected=lambda x: [x.sum(), x.max()],
    ),
    swept(relay, "unbiased", "variance std", BLOCK, {"axis": 1, "unbiased": True}),
    swept(relay, "booleans", "all any", random(9, 2, dtype="bool"), {}, {"axis": 1}),
    swept(relay, "arg_last", "argmax argmin", TIED, LAST, {"axis": 1, **LAST}),
    swept(relay, "arg_of_two_axes", "argmax argmin", TIED.reshape(3, 8, 5), OTHERS),
    Case(
        "variance_about_a_given_mean",
        lambda x, mean: relay.variance(x, axis=1, with_mean=mean),
        [BLOCK, random(2, 1, 4)],
    ),
    Case(
        "collapse",
        lambda x, y: [relay.collapse_sum_like(x, y), relay.collapse_sum_to(x, (1, 3, 4))],
        [BLOCK, random(3, 1)],
    ),
    Case(
        "collapse_dynamic",
        relay.collapse_sum_like,
        [Dynamic(("n", 4), *BLOCK), Dynamic(("m", 4), random(1, 4), random(3, 4))],
        expected=lambda x, like: x if len(like) > 1 else x.sum(0, keepdims=True),
    ),
    Case(
        "cross_entropy",
        lambda x, y: [relay.nn.cross_entropy(x, y), relay.nn.cross_entropy_with_logits(x, y)],
        [random(3, 4, low=0.1, high=1), random(3, 4)],
    ),
    Case(
        "nll_loss",
        lambda *xs: [relay.nn.nll_loss(*xs, kind, 1) for kind in ("none", "sum", "mean")],
        [random(4, 3), np.array([0, 2, 1, 2], "int32"), random(3, low=1, high=2)],
    ),
]


@over(CASES)
def test_reductions(case, executor):
    check(case, executor)
