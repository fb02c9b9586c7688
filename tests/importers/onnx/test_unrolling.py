"""All loops of a model share one budget."""

import numpy as np
import pytest

from tests.support.onnx import Case, build, check
from tvm_trt.compiler import import_and_partition
from tvm_trt.importers import onnx_unrolling
from tvm_trt_runtime.errors import ModelError

YES = {"go": np.array(True)}


def loop(depth, count, body, test="Identity(c{depth})"):
    """A loop from v{depth} to o{depth}, whose body goes from v{depth + 1} to o{depth + 1}."""
    inner = depth + 1
    return f"""o{depth} = Loop<body = b (int64 i{depth}, bool c{depth}, float[2,1,2] v{inner})
        => (bool k{depth}, float[2,1,2] o{inner}) {{ k{depth} = {test.format(depth=depth)} {body} }}
        >(#{count}, go, v{depth})"""


def model_of(body):
    return Case("m", "float[2,1,2] v0", body, 17, outputs=["o0"], constants=YES)


def test_nested_loops_within_the_budget_are_unrolled(executor):
    inner = loop(1, 2**63 - 1, "o2 = Tanh(v2)", test="Less(i{depth}, #2)")
    check(model_of(loop(0, 2, inner)), executor)


@pytest.mark.parametrize(
    ("body", "what"),
    [
        (loop(0, 1000, loop(1, 1000, loop(2, 100, "o3 = Tanh(v3)"))), "steps"),
        (
            loop(0, 1000, loop(1, 10, "a, o = RNN(v2, w1x2x2, w1x2x2) o2 = Add(v2, o)")),
            "steps",
        ),
        (loop(0, 1000, "a = Neg(v1) " * 300 + "o1 = Tanh(a)"), "nodes"),
    ],
    ids=["loops", "recurrent", "long_body"],
)
def test_loops_are_refused_once_their_first_steps_show_the_total(body, what):
    with pytest.raises(ModelError, match=f"together they have more {what} than the limit"):
        import_and_partition(build(model_of(body)), None)


def test_loops_that_a_condition_ends_count_as_they_go(monkeypatch):
    monkeypatch.setattr(onnx_unrolling, "MOST_STEPS", 50)
    inner = loop(1, 2**63 - 1, "o2 = Tanh(v2)", test="Less(i{depth}, #9)")
    model = build(model_of(loop(0, 2**63 - 1, inner, test="Less(i{depth}, #9)")))
    with pytest.raises(ModelError, match="more steps than the limit of 50"):
        import_and_partition(model, None)
