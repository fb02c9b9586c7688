"""Pointwise functions of two tensors of one dtype, under the names that both front ends use."""

import math
from collections.abc import Callable

from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.ir.dtypes import FLOATS

from ..builder import GraphBuilder
from ..rules import Call
from ..tables import shared_rule
from ..values import Value
from . import bits, division

BinaryFunction = Callable[[GraphBuilder, Value, Value], Value]

# An integer other than -1, 0 and 1 overflows before its exponent needs more bits.
_EXPONENT_BITS = 6


def _layer(kind: p.BinaryKind) -> BinaryFunction:
    return lambda graph, left, right: graph.binary(kind, left, right)


def _logical(kind: p.BinaryKind) -> BinaryFunction:
    return lambda graph, *operands: graph.binary(kind, *(graph.cast(x, "bool") for x in operands))


def not_equal(graph: GraphBuilder, left: Value, right: Value) -> Value:
    return graph.unary("not", graph.binary("equal", left, right))


def less_equal(graph: GraphBuilder, left: Value, right: Value) -> Value:
    if left.dtype not in FLOATS:
        return graph.unary("not", graph.binary("greater", left, right))
    # "Not greater" would hold for NaN.
    return graph.binary("or", graph.binary("less", left, right), graph.binary("equal", left, right))


def power(graph: GraphBuilder, base: Value, exponent: Value) -> Value:
    if base.dtype in FLOATS:
        return graph.binary("pow", base, exponent)
    return _integer_power(graph, base, exponent)


def _integer_power(graph: GraphBuilder, base: Value, exponent: Value) -> Value:
    """By squaring, as TensorRT does not promise an exact power of integers.

    A negative exponent gives the truncated quotient, and overflow is not defined.
    """
    dtype = base.dtype
    base, exponent = bits.widen(graph, base), bits.widen(graph, exponent)
    count = _EXPONENT_BITS
    if exponent.weight and exponent.weight.data.min(initial=0) == 0:
        count = min(count, int(exponent.weight.data.max(initial=1)).bit_length())
    result, square, rest = graph.constant(1, base.dtype), base, exponent
    for _ in range(count):
        is_odd = division.floor_mod(graph, rest, 2)
        result = graph.binary("mul", result, graph.select(is_odd, square, 1))
        square, rest = graph.binary("mul", square, square), graph.binary("floor_div", rest, 2)
    if count == _EXPONENT_BITS:
        # Bits are left over for huge and for negative exponents, which only 1 and -1 survive.
        is_unit = graph.binary("equal", graph.unary("abs", base), 1)
        result = graph.select(rest, graph.select(is_unit, result, 0), result)
    return graph.cast(result, dtype)


def atan2(graph: GraphBuilder, rise: Value, run: Value) -> Value:
    y, x = graph.cast(rise, "float32"), graph.cast(run, "float32")
    height, width = graph.unary("abs", y), graph.unary("abs", x)
    # Two zeros have slope 0, and two infinities slope 1.
    diagonal = graph.cast(graph.binary("greater", height, 0), "float32")
    is_diagonal = graph.binary("equal", height, width)
    slope = graph.select(is_diagonal, diagonal, graph.binary("div", height, width))
    angle = graph.unary("atan", slope)
    angle = graph.select(_has_sign_bit(graph, x), graph.binary("sub", math.pi, angle), angle)
    angle = graph.select(_has_sign_bit(graph, y), graph.unary("neg", angle), angle)
    return graph.cast(angle, rise.dtype)


def _has_sign_bit(graph: GraphBuilder, data: Value) -> Value:
    """The reciprocal tells -0.0 from 0.0."""
    return graph.binary("less", graph.binary("add", data, graph.unary("recip", data)), 0)


def log_add_exp(graph: GraphBuilder, left: Value, right: Value) -> Value:
    """In the form that does not overflow. Equal infinities have no difference to take."""
    gap = graph.unary("neg", graph.unary("abs", graph.binary("sub", left, right)))
    gap = graph.select(graph.binary("equal", left, right), 0, gap)
    excess = graph.activation(gap, "softplus", 1, 1)
    return graph.binary("add", graph.binary("max", left, right), excess)


@shared_rule("where")
def where(graph: GraphBuilder, call: Call) -> Value:
    return graph.select(call.tensor(0), call.tensor(1), call.tensor(2))


BINARY: dict[str, BinaryFunction] = {
    "add": _layer("add"),
    "subtract": _layer("sub"),
    "multiply": _layer("mul"),
    "divide": _layer("div"),
    "floor_divide": _layer("floor_div"),
    "floor_mod": division.floor_mod,
    "mod": division.remainder,
    "power": power,
    "maximum": _layer("max"),
    "minimum": _layer("min"),
    "equal": _layer("equal"),
    "not_equal": not_equal,
    "less": _layer("less"),
    "less_equal": less_equal,
    "greater": _layer("greater"),
    "greater_equal": lambda graph, left, right: less_equal(graph, right, left),
    "logical_and": _logical("and"),
    "logical_or": _logical("or"),
    "logical_xor": _logical("xor"),
    "bitwise_and": bits.bitwise_and,
    "bitwise_or": bits.bitwise_or,
    "bitwise_xor": bits.bitwise_xor,
    "left_shift": bits.left_shift,
    "right_shift": bits.right_shift,
}
