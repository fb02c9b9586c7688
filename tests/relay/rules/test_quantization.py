import numpy as np
from tvm.relay import qnn

from tests.support.cases import Case, over
from tests.support.data import random
from tests.support.pointwise import HALVES
from tests.support.relay import check, const

DATA = random(2, 3, 4) * 9


def round_trip(name, data, scale, zero, dtype="int8"):
    def build(x):
        operands = const(scale, "float32"), const(zero, "int32"), 1 if np.ndim(scale) else -1
        quantized = qnn.op.quantize(x, *operands, dtype)
        return [quantized, qnn.op.dequantize(quantized, *operands)]

    return Case(name, build, [data])


CASES = [
    round_trip("per_tensor", DATA, 0.1, 0),
    round_trip("per_channel", DATA, [0.1, 0.02, 0.7], [0, 0, 0]),
    round_trip("ties", HALVES / 4, 0.25, 0),
    round_trip("scalar", random(), 0.01, 0),
    round_trip("zero_points", DATA, [0.1, 0.02, 0.7], [3, -7, 0]),
    round_trip("uint8_ties", HALVES / 4, 0.25, 127, "uint8"),
    round_trip("int32", DATA, 2.0**-12, 5, "int32"),
]


@over(CASES)
def test_quantization(case, executor):
    check(case, executor)
