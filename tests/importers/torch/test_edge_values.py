"""The converters against eager PyTorch, element by element, on edge values and drawn arguments.

To search more widely, set SEEDS_PER_FAMILY to the number of seeds.
"""

import math
import os

import pytest
import torch

import tvm_trt
from tests.support import torch_draws as draws
from tests.support.torch_cases import tensor
from tests.support.torch_draws import Draw, Trial
from tests.support.torch_trials import differences, is_defined

FAMILIES = [
    *((name, "float32") for name in ("unary", "binary", "division", "reductions")),
    *((name, "float32") for name in ("movement", "resizing", "windows")),
    *(("division", "float16"), ("mixed", "float16"), ("integers", "int64")),
]


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS_PER_FAMILY", "1"))))
@pytest.mark.parametrize(("family", "dtype"), FAMILIES)
def test_drawn_expressions(family, dtype, seed, executor):
    assert_agrees(getattr(draws, family)(Draw(seed), getattr(torch, dtype)), executor)


def assert_agrees(trial, executor, options=None):
    found = differences(trial, executor, options)
    assert not found, "\n".join(found)


def check(trial, executor, options=None):
    """Unlike a draw, these may hold no expression that PyTorch refuses."""
    assert all(is_defined(each, [trial.inputs]) for each in trial.kinds())
    assert_agrees(trial, executor, options)


def ramp(*shape):
    return torch.arange(math.prod(shape), dtype=torch.float32).reshape(1, 1, *shape)


@pytest.mark.parametrize("keep_in_tvm", [[], ["*"]], ids=["offloaded", "in_tvm"])
def test_values_that_the_plain_formulas_miss(keep_in_tvm, executor):
    inputs = {
        "a": torch.tensor([1, 1e8, 5, -5, 3e20, math.nan]),
        "b": torch.tensor([0.1, 3, math.inf, math.inf, 4e20, math.nan]),
        "x": torch.tensor([4.0, 9, -4]),
        "n": torch.tensor([64, -1, 3]),
    }
    exact = ["a // b", "a % b", "a // 0.1", "a % 3", "a.fmod(2)", "a != b", "n << n", "-n >> n"]
    exact += ["torch.bucketize(a, x[:2])", "a.norm(0)"]
    trial = Trial(inputs, exact, ["x.erfc().log()", "a.hypot(b)"])
    check(trial, executor, tvm_trt.Options(keep_in_tvm=keep_in_tvm))


def test_pixels_at_ties_and_scales_that_keep_the_size(executor):
    inputs = {"line": ramp(26), "image": ramp(26, 26), "small": ramp(5, 5), "tall": ramp(130, 5)}
    exact = ["F.interpolate(line, 22)", "F.interpolate(image, 22)", "F.interpolate(small, 205)"]
    exact += draws.each("F.interpolate({}, scale_factor=1.1)", "small tall small[0] small[None]")
    exact += ["F.interpolate(small, scale_factor=2.1)"]
    exact += ["F.interpolate((small * 10).byte(), 10, mode='bilinear')"]
    exact += draws.each("F.pad(small, {}, 'circular')", "(-1,2,0,0) (2,-1,-2,1)")
    absolute = ["F.interpolate(small, scale_factor=1.1, mode='bilinear')"]
    absolute += ["F.interpolate(small[0], scale_factor=1.1, mode='linear')"]
    check(Trial(inputs, exact, absolute=absolute), executor)


def test_resizing_dynamic_sizes(executor):
    def feed(size, length):
        return {"x": ramp(size, 5), "like": torch.zeros(length)}

    exact = ["F.interpolate(x, (like.shape[0], 7))", "F.interpolate(x, scale_factor=1.125)"]
    exact += ["F.interpolate(x, (like.shape[0], 7), mode='nearest-exact')"]
    absolute = ["F.interpolate(x, scale_factor=1.125, mode='bilinear')"]
    absolute += ["F.interpolate(x[..., 0], like.shape[0], mode='linear', align_corners=True)"]
    others = [feed(7, 14), feed(14, 46), feed(130, 110)]
    axes = {"x": [2], "like": [0]}
    check(Trial(feed(26, 22), exact, absolute=absolute, axes=axes, others=others), executor)


def test_the_reference_executor_keeps_a_small_sigmoid():
    trial = Trial({"x": torch.tensor([-200.0, -50, -20, -9, 200])}, relative=["x.sigmoid()"])
    check(trial, "reference")


def test_group_norm_in_bfloat16(executor):
    check(Trial({"x": tensor(2, 4, 3).bfloat16()}, absolute=["F.group_norm(x, 2)"]), executor)
