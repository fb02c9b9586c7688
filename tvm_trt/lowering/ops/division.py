"""Rounded quotients and their remainders."""

import math

import numpy as np

from tvm_trt_runtime.ir.dtypes import FLOATS

from ..builder import GraphBuilder, Operand
from ..values import Value
from .unary import trunc

# The exponents of float32, whose mantissa has 24 bits. Two more bits allow for a rough logarithm.
_LOWEST_EXPONENT, _HIGHEST_EXPONENT, _MANTISSA_BITS = -149, 127, 25
# How far a mantissa can be shifted within int64.
_SHIFT = 35


def floor_mod(graph: GraphBuilder, left: Value, right: Operand) -> Value:
    quotient = graph.binary("floor_div", left, right)
    return graph.binary("sub", left, graph.binary("mul", quotient, right))


def trunc_divide(graph: GraphBuilder, left: Value, right: Value) -> Value:
    return trunc(graph, graph.binary("div", left, right))


def trunc_mod(graph: GraphBuilder, left: Value, right: Value) -> Value:
    return graph.binary("sub", left, graph.binary("mul", trunc_divide(graph, left, right), right))


def remainder(graph: GraphBuilder, left: Value, right: Value) -> Value:
    """C's % and fmod.

    For floats, `trunc_mod` is off by a whole divisor where the quotient rounds up, as in 1 % 0.1.
    So this divides the mantissas as integers, which is exact.
    """
    if left.dtype not in FLOATS:
        return trunc_mod(graph, left, right)
    signed = graph.cast(left, "float32")
    if (step := _power_of_two(right)) is not None:
        return graph.cast(_remainder_by_power_of_two(graph, signed, step), left.dtype)
    dividend, divisor = graph.unary("abs", signed), graph.unary("abs", graph.cast(right, "float32"))
    modulus, low, factors = _split(graph, divisor, 0)
    rest, high, _ = _split(graph, dividend, low)
    modulus = graph.binary("max", modulus, 1)
    pending = graph.binary("sub", high, low)
    powers = graph.constant(2 ** np.arange(_SHIFT + 1), "int64")
    for _round in range(math.ceil((_HIGHEST_EXPONENT - _LOWEST_EXPONENT) / _SHIFT)):
        shift = graph.binary("min", pending, _SHIFT)
        rest = trunc_mod(graph, graph.binary("mul", rest, graph.gather(powers, shift, 0)), modulus)
        pending = graph.binary("sub", pending, shift)
    size = graph.cast(rest, "float32")
    for factor in factors:
        size = graph.binary("mul", size, factor)
    result = graph.binary("mul", size, graph.unary("sign", signed))
    result = graph.select(graph.binary("less", dividend, divisor), signed, result)
    is_finite = graph.binary("less", dividend, math.inf)
    is_defined = graph.binary("and", is_finite, graph.binary("greater", divisor, 0))
    return graph.cast(graph.select(is_defined, result, math.nan), left.dtype)


def _power_of_two(divisor: Value) -> float | None:
    """The size of a constant that is 1, 2, 4 and so on. No refit changes a scalar."""
    size = abs(float(divisor.weight.data)) if divisor.weight and not divisor.rank else 0
    return size if 1 <= size < 2**_HIGHEST_EXPONENT and math.frexp(size)[0] == 0.5 else None


def _remainder_by_power_of_two(graph: GraphBuilder, data: Value, step: float) -> Value:
    """Here no step rounds, so the short formula is exact."""
    size = graph.unary("abs", data)
    whole = graph.binary("mul", graph.unary("floor", graph.binary("mul", size, 1 / step)), step)
    rest = graph.binary("mul", graph.binary("sub", size, whole), graph.unary("sign", data))
    return graph.select(graph.binary("less", size, step), data, rest)


def _split(graph: GraphBuilder, size: Value, lowest: Operand) -> tuple[Value, Value, list[Value]]:
    """An integer mantissa, the number of a power of two, and two factors of that power.

    The power itself may be subnormal, and then a GPU's division by it overflows.
    """
    count = _HIGHEST_EXPONENT - _LOWEST_EXPONENT - _MANTISSA_BITS + 2
    rough = graph.binary("div", graph.unary("log", size), math.log(2))
    number = graph.cast(graph.binary("sub", rough, _LOWEST_EXPONENT + _MANTISSA_BITS), "int32")
    number = graph.binary("min", graph.binary("max", number, lowest), count - 1)
    exponents = _LOWEST_EXPONENT + np.arange(count)
    tables = (graph.constant(2.0 ** ((exponents + odd) // 2), "float32") for odd in (0, 1))
    factors = [graph.gather(table, number, 0) for table in tables]
    for factor in factors:
        size = graph.binary("div", size, factor)
    return graph.cast(size, "int64"), number, factors
