"""Rules for quantizing and dequantizing."""

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops import quantization
from .table import rule


@rule("qnn.quantize")
def quantize(graph: GraphBuilder, call: Call) -> Value:
    data, scale, zero_point = map(call.tensor, range(3))
    axis, dtype = call.attrs.axis, call.dtype
    return quantization.quantize(graph, data, scale, zero_point, axis, dtype, ties_away=True)


@rule("qnn.dequantize")
def dequantize(graph: GraphBuilder, call: Call) -> Value:
    data, scale, zero_point = map(call.tensor, range(3))
    return quantization.dequantize(graph, data, scale, zero_point, call.attrs.axis, call.dtype)
