"""Quantize and dequantize: TensorRT's own layers where they fit, and else exact arithmetic."""

import numpy as np

from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.ir.dtypes import BYTES, FLOATS, QUANTIZED

from ..builder import GraphBuilder, normalize_axis
from ..constants import fold, known_array
from ..ranges import finite_range
from ..rules import Call
from ..tables import shared_rule
from ..values import Unsupported, Value
from .activations import clip
from .rearrange import along_axis
from .unary import round_half_away

_FLOAT8 = "float8_e4m3fn"
# The largest float32 that int32 holds.
_INT32_LIMIT = 2**31 - 128


@shared_rule(relax=["quantize"], relay=["qnn.quantize"])
def quantize(graph: GraphBuilder, call: Call) -> Value:
    """round(data / scale) + zero_point, saturated. The quotient has the wider operand's dtype."""
    (data, scale, zero_point), axis, dtype = map(call.tensor, range(3)), call.attrs.axis, call.dtype
    if dtype not in QUANTIZED | BYTES | {"int32"}:
        raise Unsupported(f"TensorRT cannot quantize to {dtype}")
    if data.dtype != scale.dtype:
        data, scale = graph.cast(data, "float32"), graph.cast(scale, "float32")
    step = along_axis(graph, scale, data, axis)
    quotient = graph.cast(graph.binary("div", data, step), "float32")
    # Relay rounds ties away from zero, and Relax to the even neighbour.
    ties_away = call.op == "qnn.quantize"
    rounded = round_half_away(graph, quotient) if ties_away else graph.unary("round", quotient)
    if dtype in QUANTIZED and data.dtype == "float32" and _is_symmetric(scale, zero_point):
        # The layer sends ties to the even neighbour, so it must not be shown any others.
        data = graph.binary("mul", rounded, step) if ties_away else data
        return _layer(graph, data, scale, axis, dtype)
    offset = along_axis(graph, graph.cast(zero_point, "float32"), data, axis)
    if dtype == _FLOAT8:
        shifted = graph.binary("add", quotient, offset)
        return _layer(graph, shifted, graph.constant(1, "float32"), axis, dtype)
    shifted, limits = graph.binary("add", rounded, offset), np.iinfo(dtype)
    result = graph.cast(clip(graph, shifted, limits.min, min(limits.max, _INT32_LIMIT)), "int32")
    if dtype == "int32":
        return graph.select(graph.binary("greater", shifted, _INT32_LIMIT), limits.max, result)
    return graph.cast_in_range(result, dtype)


@shared_rule(relax=["dequantize"], relay=["qnn.dequantize"])
def dequantize(graph: GraphBuilder, call: Call) -> Value:
    """(data - zero_point) * scale in float32, saturated to the result's dtype."""
    (data, scale, zero_point), axis, dtype = map(call.tensor, range(3)), call.attrs.axis, call.dtype
    if dtype not in FLOATS:
        raise Unsupported(f"TensorRT cannot dequantize to {dtype}")
    scale = graph.cast(scale, "float32")
    if data.is_constant and data.dtype in QUANTIZED:
        # No layer may stand between an 8-bit weight and its dequantization.
        data = fold(data, "the data")
    if data.dtype in QUANTIZED and _is_symmetric(scale, zero_point):
        result = _layer(graph, data, scale, axis, "float32")
    else:
        if data.dtype == _FLOAT8:
            data = _layer(graph, data, graph.constant(1, "float32"), axis, "float32")
        exact = "float32" if {data.dtype, zero_point.dtype} & FLOATS else "int32"
        offset = along_axis(graph, graph.cast(zero_point, exact), data, axis)
        steps = graph.cast(graph.binary("sub", graph.cast(data, exact), offset), "float32")
        result = graph.binary("mul", steps, along_axis(graph, scale, data, axis))
    if dtype == "float32":
        return result
    return graph.cast(clip(graph, result, *finite_range(dtype)), dtype)


def _is_symmetric(scale: Value, zero_point: Value) -> bool:
    if not (scale.is_constant and zero_point.is_constant):
        return False
    steps, offsets = known_array(scale, "the scale"), known_array(zero_point, "the zero point")
    return bool(np.all((steps > 0) & np.isfinite(steps)) and not offsets.astype(float).any())


def _layer(graph: GraphBuilder, data: Value, scale: Value, axis: int, dtype: str) -> Value:
    """Quantizes or dequantizes, whichever leads to `dtype`."""
    if not data.rank:
        return graph.squeeze(_layer(graph, graph.unsqueeze(data, 0), scale, 0, dtype), 0)
    scale = fold(scale, "the scale")
    if along_axis(graph, scale, data, axis).rank:
        axis = normalize_axis(axis, data.rank)
    else:
        scale, axis = graph.reshape(scale, ()), 0
    op = p.Quantize(dtype, axis) if dtype in QUANTIZED else p.Dequantize(axis)
    return graph.emit(op, [data, scale], dtype, data.shape)
