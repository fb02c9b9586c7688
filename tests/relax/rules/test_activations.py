import numpy as np
from tvm.relax import op

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.pointwise import each, whole_range
from tests.support.reductions import swept
from tests.support.relax import check, const

DATA = random(2, 3, 4) * 3
PLAIN = "relu gelu gelu_tanh selu silu softplus leakyrelu"
SOFT = "softmax log_softmax"


def clipped(name, data, *limits, **details):
    return Case(name, lambda x: [op.clip(x, *pair) for pair in limits], [data], **details)


CASES = [
    each(op.nn, "plain", PLAIN, DATA),
    each(op.nn, "half", PLAIN, random(3, 4, dtype="float16")),
    each(op.nn, "scalar", "relu gelu silu", random()),
    each(op.nn, "integer_relu", "relu", whole_range("int8", 9)),
    swept(op.nn, "leaky", "leakyrelu", DATA, {"alpha": 1.5}, {"alpha": -0.2}),
    swept(op.nn, "softplus", "softplus", DATA, {"beta": 2.0, "threshold": 1.0}, {"beta": -0.5}),
    each(op.nn, "softplus_of_large", "softplus", np.array([-200, 0, 200], "float32")),
    Case(
        "prelu",
        lambda x, s: [op.nn.prelu(x, s), op.nn.prelu(x, const([0.3], "float32"), 2)],
        [DATA, random(3)],
    ),
    swept(op.nn, "softmax", SOFT, DATA, {"axis": 0}, {"axis": 1}, {"axis": -1}),
    each(op.nn, "softmax_vector", SOFT, np.array([-300, 0, 1, -np.inf], "float32")),
    each(op.nn, "softmax_dynamic", SOFT, Dynamic(("n", "m"), random(2, 3), random(1, 9))),
    clipped("clip", DATA, (0, 6), (-np.inf, 0.5), (-1.0, np.inf), (2.0, 1.0)),
    clipped("clip_keeps_infinity", np.array([-np.inf, 1, np.inf], "float32"), (0.0, np.inf)),
    clipped("clip_half", random(9, dtype="float16"), (-6e4, 0.5), (-0.1, 0.1)),
    clipped("clip_int64", whole_range("int64", 9), (-(2**60) - 1, 2**60 + 1), (-2.5, 3.5)),
    clipped(
        "clip_beyond_the_type",
        whole_range("uint8", 9),
        (-5, 100),
        (7.0, np.inf),
        expected=lambda x: [np.minimum(x, 100), np.maximum(x, 7)],
    ),
    Case(
        "clip_to_a_size",
        lambda x: op.clip(x, 0, x.ty.shape.values[0] - 1),
        [Dynamic(("n",), random(4, dtype="int64"), random(7, dtype="int64"))],
        expected=lambda x: np.clip(x, 0, len(x) - 1),
    ),
    # For values above the lower limit, TVM's own CPU and GPU kernels disagree.
    clipped("clip_to_nan", -np.abs(DATA), (0.0, np.nan), stays={"clip": "NaN"}),
    Case("dropout", lambda x: op.nn.dropout(op.exp(x)), [DATA]),
]


@over(CASES)
def test_activations(case, executor):
    check(case, executor)
