"""A constant that a fused layer has taken in cannot be refitted, even where it is stored too."""

import numpy as np
import pytest

import tvm_trt
from tests.support.data import random
from tests.support.precision import Net, compile_and_load


def gelu(net):
    inner = net.Div("shared", "x", np.full(1, 2**0.5, "float32"))
    gate = net.Add("one", net.Erf("erf", inner), 1.0)
    return inner, net.Mul("half", net.Mul("gated", "x", gate), 0.5)


def layer_norm(net):
    centred = net.Sub("centred", "x", net.ReduceMean("mean", "x", axes=[-1]))
    variance = net.ReduceMean("variance", net.Mul("square", centred, centred), axes=[-1])
    deviation = net.Sqrt("root", net.Add("shared", variance, np.full(1, 1e-3, "float32")))
    normal = net.Div("normal", centred, deviation)
    return deviation, net.Mul("scaled", normal, random(8))


@pytest.mark.parametrize(("form", "refittable"), [(gelu, []), (layer_norm, ["scaled.w1"])])
def test_a_constant_of_an_inner_result_that_is_an_output_too(form, refittable):
    net = Net(x=random(4, 8))
    model, _ = compile_and_load(net.model(*form(net)), tvm_trt.Options(), "reference", build=False)
    assert [weight.name for weight in model.weights] == refittable
