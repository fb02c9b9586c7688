"""Exact forms of the integer operations that onnxruntime's own kernels get wrong.

Some of its releases add and multiply in float64, or compare only half of an int64 in Max, Min and
Sign. A division by zero, or of the lowest integer by -1, ends the process.
"""

from collections.abc import Callable

import numpy as np

from ..ir import Tensor
from ..ir import primitives as p
from .writer import OnnxWriter


def sign(w: OnnxWriter, data: Tensor) -> str:
    zero = w.constant(0, data.dtype)
    return w.add(
        "Sub", *(w.cast(w.add(test, data, zero), data.dtype) for test in ("Greater", "Less"))
    )


def divide(w: OnnxWriter, left: Tensor, right: Tensor) -> str:
    """TensorRT does not define the quotient by zero. Here it is zero."""
    if right.weight and (right.weight.data > 0).all():
        return w.add("Div", left, right)
    traps = w.add("Or", *(w.add("Equal", right, w.constant(x, right.dtype)) for x in (0, -1)))
    divisor = w.add("Where", traps, w.constant(1, right.dtype), right)
    return w.add("Where", traps, w.add("Mul", left, right), w.add("Div", left, divisor))


def floor_divide(w: OnnxWriter, left: Tensor, right: Tensor) -> str:
    quotient = divide(w, left, right)
    is_inexact = w.add("Not", w.add("Equal", w.add("Mul", quotient, right), left))
    zero = w.constant(0, left.dtype)
    is_negative = w.add("Xor", w.add("Less", left, zero), w.add("Less", right, zero))
    return w.add("Sub", quotient, w.cast(w.add("And", is_inexact, is_negative), left.dtype))


BINARY: dict[str, Callable[[OnnxWriter, Tensor, Tensor], str]] = {
    "div": divide,
    "floor_div": floor_divide,
    "max": lambda w, left, right: w.add("Where", w.add("Less", left, right), right, left),
    "min": lambda w, left, right: w.add("Where", w.add("Less", left, right), left, right),
}


def reduce(w: OnnxWriter, op: p.Reduce, data: Tensor) -> str:
    """Scatters each axis onto a single element."""
    limits = np.iinfo(data.dtype)
    reduction, neutral = {
        "sum": ("add", 0),
        "prod": ("mul", 1),
        "max": ("max", limits.min),
        "min": ("min", limits.max),
    }[op.kind]
    result = w[data]
    for axis in op.axes:
        shape = w.add("Shape", result)
        collapsed = w.add("ScatterElements", shape, w.constant([axis]), w.constant([1]))
        start = w.add("Expand", w.constant(neutral, data.dtype), collapsed)
        places = w.add("Expand", w.constant(0), shape)
        result = w.add("ScatterElements", start, places, result, axis=axis, reduction=reduction)
    return result if op.keep_dims else w.add("Squeeze", result, w.constant(op.axes))
