"""Bitwise functions. TensorRT has them only for booleans, so integers take exact arithmetic."""

import numpy as np

from tvm_trt_runtime.ir.dtypes import BYTES, INTS

from ..builder import GraphBuilder
from ..values import Unsupported, Value
from .division import floor_mod


def widen(graph: GraphBuilder, data: Value) -> Value:
    """For a long computation, which then wraps around once rather than at each step."""
    if data.dtype not in INTS | BYTES:
        raise Unsupported(f"this needs integers, not {data.dtype}")
    return graph.cast(data, "int32") if data.dtype in BYTES else data


def bitwise_and(graph: GraphBuilder, left: Value, right: Value) -> Value:
    if left.dtype == "bool":
        return graph.binary("and", left, right)
    common = _common_bits(graph, widen(graph, left), widen(graph, right), left.dtype)
    return graph.cast_in_range(common, left.dtype)


def bitwise_or(graph: GraphBuilder, left: Value, right: Value) -> Value:
    if left.dtype == "bool":
        return graph.binary("or", left, right)
    return graph.binary("add", graph.binary("sub", left, bitwise_and(graph, left, right)), right)


def bitwise_xor(graph: GraphBuilder, left: Value, right: Value) -> Value:
    if left.dtype == "bool":
        return graph.binary("xor", left, right)
    common = bitwise_and(graph, left, right)
    return graph.binary("add", *(graph.binary("sub", side, common) for side in (left, right)))


def left_shift(graph: GraphBuilder, data: Value, amount: Value) -> Value:
    wide = widen(graph, data)
    factor = _power_of_two(graph, widen(graph, amount), np.iinfo(wide.dtype).bits - 1)
    return graph.cast(graph.binary("mul", wide, factor), data.dtype)


def right_shift(graph: GraphBuilder, data: Value, amount: Value) -> Value:
    wide, amount = widen(graph, data), widen(graph, amount)
    # The highest power of two is negative, so the longest shift takes a second division.
    limit = np.iinfo(wide.dtype).bits - 2
    shifted = graph.binary("floor_div", wide, _power_of_two(graph, amount, limit))
    if not amount.weight or amount.weight.data.max(initial=0) > limit:
        halved = graph.binary("floor_div", shifted, 2)
        shifted = graph.select(graph.binary("greater", amount, limit), halved, shifted)
    return graph.cast_in_range(shifted, data.dtype)


def _power_of_two(graph: GraphBuilder, exponent: Value, limit: int) -> Value:
    """TVM does not define a shift beyond the width of the type, so exponents are clamped."""
    powers = graph.constant(1 << np.arange(limit + 1), exponent.dtype)
    return graph.gather(powers, graph.binary("min", graph.binary("max", exponent, 0), limit), 0)


def _common_bits(graph: GraphBuilder, left: Value, right: Value, dtype: str) -> Value:
    """`dtype` is the operands' type before they were widened."""
    limits = np.iinfo(dtype)
    for data, mask in ((left, right), (right, left)):
        low_bits = mask.weight.data.item() if mask.weight and not mask.rank else -1
        if 0 <= low_bits < limits.max and not low_bits & (low_bits + 1):
            return floor_mod(graph, data, low_bits + 1)
    places = graph.constant(1 << np.arange(limits.max.bit_length()), left.dtype)
    digits = [
        floor_mod(graph, graph.binary("floor_div", graph.unsqueeze(side, -1), places), 2)
        for side in (left, right)
    ]
    total = graph.reduce("sum", graph.binary("mul", graph.binary("mul", *digits), places), [-1])
    both_negative = graph.binary("less", graph.binary("max", left, right), 0)
    return graph.select(both_negative, graph.binary("add", total, limits.min), total)
