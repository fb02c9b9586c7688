from types import SimpleNamespace

import pytest

from tvm_trt_runtime.execution.samples import seeded_sample
from tvm_trt_runtime.format.bundle import TensorSpec
from tvm_trt_runtime.ir import Bounds

SIZES = {
    "past": 6,
    "unbounded": 4,
    "14*unbounded": 56,
    "past + x[0]": 10,
    "2*h": 10,
    "(2*h) // 2 * 3 - 1": 14,
    # These only look like formulas.
    "batch-size": 4,
    "the length": 4,
    "past // 0": 4,
    "9999999999*past": 4,
}


@pytest.mark.parametrize("label", SIZES)
def test_a_size_that_is_named_by_a_formula_follows_it(label):
    bounds = {"past": Bounds(0, 6, 9), "2*h": Bounds(2, 10, 20)}
    manifest = SimpleNamespace(inputs=[TensorSpec("x", "float32", (label, 2))], bounds=bounds)
    assert seeded_sample(manifest)["x"].shape == (SIZES[label], 2)
