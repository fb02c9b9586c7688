import numpy as np
from tvm.relax import op

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.relax import check

IMAGE = random(2, 3, 4, 5)
SPATIAL = [0, 0, 0, 0, 1, 2, 3, 0]


def padded(name, data, widths, mode="constant", value=0.0, **details):
    return Case(name, lambda x: op.nn.pad(x, widths, mode, value), [data], **details)


CASES = [
    padded("zero", IMAGE, SPATIAL),
    padded("non_zero", IMAGE, SPATIAL, value=-1.0),
    padded("huge", IMAGE, SPATIAL, value=-1e30),
    padded("minus_infinity", IMAGE, SPATIAL, value=-np.inf),
    padded("every_axis", IMAGE, [1, 0, 2, 1, 0, 3, 1, 1], value=2.5),
    padded("five_dimensions", random(1, 2, 3, 4, 5), [0, 1, 1, 0, 2, 2, 0, 0, 1, 3], value=7.0),
    padded("integers", random(3, 4, dtype="int64"), [1, 1, 0, 2], value=-3.0),
    padded("half", random(3, 4, dtype="float16"), [1, 1, 0, 2], value=0.5),
    padded("negative", IMAGE, [0, 0, -1, 0, 2, -1, -2, -1], value=4.0),
    padded("reflect", IMAGE, SPATIAL, "reflect"),
    padded("edge", IMAGE, [1, 0, 0, 2, 1, 2, 7, 0], "replicate"),
    padded("wrap", IMAGE, SPATIAL, "circular"),
    padded("dynamic", Dynamic(("n", "m"), random(2, 3), random(5, 1)), [1, 0, -1, 2], value=3.0),
    padded(
        "dynamic_reflect", Dynamic(("n", "m"), random(2, 3), random(5, 4)), [1, 0, 1, 2], "reflect"
    ),
    padded("float64", random(3, dtype="float64"), [1, 1], stays={"nn.pad": "no float64"}),
]


@over(CASES)
def test_padding(case, executor):
    check(case, executor)
