import math

import pytest

from tests.support.data import random
from tests.support.precision import Net, check_low, partitioned, reasons


def by_erf(net, x, divisor=2**0.5):
    gate = net.Add("one", net.Erf("erf", net.Div("inner", x, divisor)), 1.0)
    return net.Mul("half", net.Mul("gated", x, gate), 0.5)


def by_tanh(net, x, cubic=0.044715):
    inner = net.Add("sum", x, net.Mul("cubic", net.Pow("cube", x, 3.0), cubic))
    gate = net.Tanh("tanh", net.Mul("inner", inner, math.sqrt(2 / math.pi)))
    return net.Mul("gated", net.Mul("half", x, 0.5), net.Add("one", gate, 1.0))


def activations(model):
    (subgraph,), _ = partitioned(model)
    return {getattr(node.op, "kind", ""): node for node in subgraph.nodes}


@pytest.mark.parametrize(("form", "kind"), [(by_erf, "gelu_erf"), (by_tanh, "gelu_tanh")])
def test_a_written_out_gelu_becomes_one_node(form, kind, executor):
    net = Net(x=random(4, 8) * 2)
    model = net.model(form(net, net.dense("fc", "x", 8, 8)))
    assert ("gated" in reasons(check_low(model, net.inputs, executor))) == (form is by_erf)
    assert {"inner", "gated", "half"} <= set(activations(model)[kind].sources)


@pytest.mark.parametrize(("form", "constant"), [(by_erf, 1.414), (by_tanh, 0.0447)])
def test_other_constants_are_left_as_they_are(form, constant):
    net = Net(x=random(4, 8))
    assert not {"gelu_erf", "gelu_tanh"} & set(activations(net.model(form(net, "x", constant))))
