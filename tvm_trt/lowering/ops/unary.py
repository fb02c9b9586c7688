"""Pointwise functions of one tensor, under the names that both front ends give them."""

import math
from collections.abc import Callable
from typing import get_args

from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.ir.dtypes import FLOATS

from ..builder import GraphBuilder
from ..rules import Call
from ..tables import shared_rule
from ..values import Value

UnaryFunction = Callable[[GraphBuilder, Value], Value]


def _layer(kind: p.UnaryKind) -> UnaryFunction:
    return lambda graph, data: graph.unary(kind, data)


def _rounding(function: UnaryFunction) -> UnaryFunction:
    """Integers are round already."""
    return lambda graph, data: function(graph, data) if data.dtype in FLOATS else data


def _float_test(kind: p.UnaryKind) -> UnaryFunction:
    def test(graph: GraphBuilder, data: Value) -> Value:
        if data.dtype in FLOATS:
            return graph.unary(kind, data)
        return graph.broadcast_to(graph.constant(False, "bool"), data.shape)

    return test


def logarithm(base: float) -> UnaryFunction:
    return lambda graph, data: graph.binary("div", graph.unary("log", data), math.log(base))


def log2(graph: GraphBuilder, data: Value) -> Value:
    """Exact at powers of two, as models take its floor or ceiling."""
    wide = graph.cast(data, "float32")
    rough = logarithm(2)(graph, wide)
    whole = graph.unary("round", rough)
    # A float32 next to a power of two has a logarithm that is within rounding of a whole number.
    error = graph.unary("abs", graph.binary("sub", rough, whole))
    slack = graph.binary("mul", graph.unary("abs", whole), 2.0**-22)
    return graph.cast(graph.select(graph.binary("less", error, slack), whole, rough), data.dtype)


@_rounding
def trunc(graph: GraphBuilder, data: Value) -> Value:
    is_negative = graph.binary("less", data, 0)
    return graph.select(is_negative, graph.unary("ceil", data), graph.unary("floor", data))


@_rounding
def round_half_away(graph: GraphBuilder, data: Value) -> Value:
    """Adding 0.5 would round wrongly just below a half, and for large odd numbers."""
    whole = trunc(graph, data)
    is_tie = graph.binary("equal", graph.unary("abs", graph.binary("sub", data, whole)), 0.5)
    away = graph.binary("add", whole, graph.unary("sign", data))
    return graph.select(is_tie, away, graph.unary("round", data))


def sign(graph: GraphBuilder, data: Value) -> Value:
    """TVM's sign of NaN is 0, which TensorRT's layer does not promise."""
    if data.dtype not in FLOATS:
        return graph.unary("sign", data)
    positive = graph.cast(graph.binary("greater", data, 0), data.dtype)
    return graph.select(graph.binary("less", data, 0), -1, positive)


def isfinite(graph: GraphBuilder, data: Value) -> Value:
    is_special = graph.binary("or", *(UNARY[test](graph, data) for test in ("isinf", "isnan")))
    return graph.unary("not", is_special)


def bitwise_not(graph: GraphBuilder, data: Value) -> Value:
    return graph.unary("not", data) if data.dtype == "bool" else graph.binary("sub", -1, data)


@shared_rule(relax=["astype", "wrap_param"], relay=["cast", "cast_like"])
def cast(graph: GraphBuilder, call: Call) -> Value:
    return graph.cast(call.tensor(0), call.dtype)


# The functions that TensorRT has under TVM's name, and takes as they are.
_PLAIN = set(get_args(p.UnaryKind)) - {"neg", "recip", "not"}

UNARY: dict[str, UnaryFunction] = {
    **{kind: _layer(kind) for kind in sorted(_PLAIN)},
    "negative": _layer("neg"),
    "rsqrt": lambda graph, data: graph.unary("recip", graph.unary("sqrt", data)),
    "sigmoid": lambda graph, data: graph.activation(data, "sigmoid"),
    "tanh": lambda graph, data: graph.activation(data, "tanh"),
    "ceil": _rounding(_layer("ceil")),
    "floor": _rounding(_layer("floor")),
    "round": _rounding(_layer("round")),
    "trunc": trunc,
    "sign": sign,
    "isnan": _float_test("isnan"),
    "isinf": _float_test("isinf"),
    "isfinite": isfinite,
    "logical_not": lambda graph, data: graph.unary("not", graph.cast(data, "bool")),
    "bitwise_not": bitwise_not,
}
