import dataclasses

import numpy as np
import pytest

from tvm_trt import Options
from tvm_trt.options import input_bounds
from tvm_trt_runtime.errors import OptionsError
from tvm_trt_runtime.format.bundle import TensorSpec
from tvm_trt_runtime.ir import Bounds

INPUTS = [TensorSpec("ids", "int64", ("batch", "length")), TensorSpec("x", "bool", ("batch", 3))]


def test_options_are_frozen_copies():
    dims = {"batch": [1, np.int64(2), 4]}
    options = Options(dims=dims)
    dims["batch"].clear()
    assert options.to_dict()["dims"] == {"batch": [1, 2, 4]}
    with pytest.raises(dataclasses.FrozenInstanceError):
        options.precision = "fp16"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"dims": {"batch": (1, 2, 4), "length": 7}}, {"batch": (1, 2, 4), "length": (7, 7, 7)}),
        ({"shapes": {"x": (2, 3)}}, {"batch": (2, 2, 2)}),
        ({"shapes": {"x": ((1, 3), (2, 3), (4, 3))}}, {"batch": (1, 2, 4)}),
    ],
)
def test_bounds_by_label(options, expected):
    bounds = input_bounds(Options(**options), INPUTS)
    assert bounds == {label: Bounds(*sizes) for label, sizes in expected.items()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "fp8"}, "precision is 'fp8', expected one of"),
        ({"keep_in_tvm": "op:add"}, "keep_in_tvm must be a list of names"),
        ({"keep_in_tvm": ["a"], "require_full_offload": True}, "contradicts"),
        ({"min_partition_ops": 0}, "an integer of at least 1, not 0"),
        ({"min_partition_ops": None}, "an integer of at least 1, not None"),
        ({"require_products": 1}, "must be True or False"),
        ({"workspace_bytes": "1G"}, "an integer of at least 0, not '1G'"),
        ({"dims": [("batch", 2)]}, "must be a dict"),
        ({"dims": {"batch": (1, 2)}}, r"must be a size or \(min, opt, max\)"),
        ({"dims": {"batch": -1}}, "must be a size"),
        ({"dims": {"batch": 2.5}}, "must be a size"),
        ({"dims": {"batch": (4, 2, 8)}}, "min <= opt <= max"),
        ({"dims": {"rows": 2}}, "the dynamic ones are: batch, length"),
        ({"shapes": {"x": "2x3x4"}}, "must be a shape"),
        ({"shapes": {"x": ((1, 3), (2,), (4, 3))}}, "must be a shape"),
        ({"shapes": {"y": (2, 3)}}, "the inputs are: ids, x"),
        ({"shapes": {"x": (2,)}}, "has 2 dimensions, not 1"),
        ({"shapes": {"x": (2, 4)}}, "the model fixes it at 3"),
        ({"shapes": {"x": (2, 3), "ids": (4, 8)}}, "'batch' is also 2"),
    ],
)
def test_a_wrong_option_is_explained(options, message):
    with pytest.raises(OptionsError, match=message):
        input_bounds(Options(**options), INPUTS)
