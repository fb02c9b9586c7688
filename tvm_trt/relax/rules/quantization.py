"""Rules for quantizing and dequantizing."""

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops.quantization import dequantize, quantize
from .table import rule


@rule("quantize", "dequantize")
def convert(graph: GraphBuilder, call: Call) -> Value:
    lower = quantize if call.op == "quantize" else dequantize
    return lower(graph, call.tensor(0), call.tensor(1), call.tensor(2), call.attrs.axis, call.dtype)
