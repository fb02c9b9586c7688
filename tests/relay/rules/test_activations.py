import numpy as np
from tvm import relay

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.pointwise import each, whole_range
from tests.support.reductions import swept
from tests.support.relay import check

DATA = random(2, 3, 3) * 3
SOFT = "softmax fast_softmax log_softmax"
LIMITS = [
    {"a_min": low, "a_max": high} for low, high in [(0, 6), (-3e38, 0.5), (2, 1), (0, np.inf)]
]

CASES = [
    each(relay.nn, "plain", "relu leaky_relu", DATA),
    each(relay.nn, "half", "relu leaky_relu softmax", random(3, 4, dtype="float16")),
    each(relay.nn, "integer_relu", "relu", whole_range("int64", 9)),
    Case("prelu", lambda x, s: [relay.nn.prelu(x, s, axis) for axis in (1, 2)], [DATA, random(3)]),
    swept(relay.nn, "softmax", SOFT, DATA, {"axis": 0}, {"axis": -1}),
    each(relay.nn, "softmax_vector", SOFT, random(5)),
    each(relay.nn, "softmax_dynamic", "softmax", Dynamic(("n", 3), random(2, 3), random(1, 3))),
    swept(relay, "clip", "clip", DATA, *LIMITS),
    swept(relay, "clip_int8", "clip", whole_range("int8", 9), {"a_min": -100, "a_max": 50}),
    Case("dropout", lambda x: relay.nn.dropout(relay.exp(x)), [DATA]),
]


@over(CASES)
def test_activations(case, executor):
    check(case, executor)
