import numpy as np
import pytest
from tvm.relax import op

import tvm_trt
from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.pointwise import HALVES, whole_range
from tests.support.relax import check, const, module
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.ir.dtypes import to_numpy

DATA = random(2, 3, 4) * 9
SCALES = [0.1, 0.02, 0.7]
FLOAT8 = "float8_e4m3fn"


def round_trip(name, data, scale, zero, dtype="int8", **details):
    def build(x):
        operands = const(scale, data_type), const(zero, "int32"), 1 if np.ndim(scale) else -1
        quantized = op.quantize(x, *operands, dtype)
        restored = op.dequantize(quantized, *operands, data_type)
        return restored if dtype == FLOAT8 else [quantized, restored]

    data_type = "float32" if isinstance(data, Dynamic) else data.dtype.name
    return Case(name, build, [data], **details)


def through_float8(scale, zero):
    def convert(x):
        stored = np.clip(x / np.float32(scale) + zero, -448, 448).astype(to_numpy(FLOAT8))
        return (stored.astype("float32") - zero) * np.float32(scale)

    return convert


def transposed_weight(x):
    weight = op.permute_dims(const(whole_range("int8", 400, 3)))
    return x + op.dequantize(weight, const(SCALES, "float32"), const([0] * 3, "int8"), 0)


SYMMETRIC = [
    round_trip("per_tensor", DATA, 0.1, 0),
    round_trip("per_channel", DATA, SCALES, [0, 0, 0]),
    round_trip("ties", HALVES / 4, 0.25, 0),
    round_trip("dynamic", Dynamic(("n", 3), random(2, 3), random(5, 3)), SCALES, [0, 0, 0]),
    round_trip("float8", DATA, 0.03, 0, FLOAT8, expected=through_float8(0.03, 0)),
]
CASES = [
    *SYMMETRIC,
    round_trip("zero_point", DATA, SCALES, [3, -7, 0]),
    round_trip("uint8", DATA, 0.1, 128, "uint8"),
    round_trip("negative_scale", DATA, -0.1, 0),
    round_trip("half", DATA.astype("float16"), 0.125, 0),
    round_trip("float8_zero_point", DATA, 0.03, 2, FLOAT8, expected=through_float8(0.03, 2)),
    round_trip(
        "int16", DATA, 0.1, 0, "int16", stays={"quantize": "to int16", "dequantize": "no int16"}
    ),
    Case(
        "run_time_scale",
        lambda x, scale, zero: op.quantize(x, scale, zero, 1),
        [DATA, np.array(SCALES, "float32"), np.array([1, 0, -4], "int8")],
    ),
    Case(
        "int32_bias",
        lambda x: op.dequantize(x, const(1e-3, "float32"), const(0, "int32")),
        [whole_range("int32", 9)],
    ),
    Case("transposed_weight", transposed_weight, [random(400)]),
]


@over(CASES)
def test_quantization(case, executor):
    check(case, executor)


@pytest.mark.parametrize("case", SYMMETRIC, ids=lambda case: case.name)
def test_symmetric_pairs_are_tensorrts_own_layers(case, tmp_path):
    tvm_trt.compile(module(case), target="llvm").export(tmp_path / "model.so")
    with Library(tmp_path / "model.so") as library:
        (subgraph,) = library.bundle.subgraphs
        assert [node.op.name for node in subgraph.nodes] == ["quantize", "dequantize"]
