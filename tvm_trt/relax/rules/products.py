"""Rules for matrix products, and for attention, which is two of them."""

from tvm_trt_runtime.ir.dtypes import FLOATS

from ...lowering import Call, Dim, GraphBuilder, Unsupported, Value, sizes
from ...lowering.ops.attention import attention, causal_mask
from ...lowering.ops.einsum import einsum
from ...lowering.ops.matmul import LIMITS, matmul
from .table import decline, rule

decline("nn.attention_var_len", reason="TensorRT has no attention over packed sequences")


@rule("matmul", limits=LIMITS)
def relax_matmul(graph: GraphBuilder, call: Call) -> Value:
    return matmul(graph, call.tensor(0), call.tensor(1), call.dtype)


@rule("outer")
def outer(graph: GraphBuilder, call: Call) -> Value:
    return graph.binary("mul", graph.unsqueeze(call.tensor(0), 1), call.tensor(1))


@rule("einsum", limits=LIMITS)
def relax_einsum(graph: GraphBuilder, call: Call) -> Value:
    return einsum(graph, call.attrs.subscripts, call.tensors(0))


@rule("nn.attention", "nn.attention_bias", limits="a sliding window without a causal mask")
def nn_attention(graph: GraphBuilder, call: Call) -> Value:
    attrs = call.attrs
    query, key, value = (call.tensor(index, FLOATS) for index in range(3))
    bias = call.tensor(3) if len(call.args) > 3 else None
    queries, keys = query.shape[1], key.shape[1]
    offsets: dict[str, Dim] = {
        "TopLeft": 0,
        "BottomRight": sizes.maximum(keys - queries, queries - keys),
    }
    visible = None
    if attrs.causal_mask in offsets:
        visible = causal_mask(graph, queries, keys, offsets[attrs.causal_mask], attrs.window_size)
    elif attrs.causal_mask is not None:
        raise Unsupported(f"causal mask {attrs.causal_mask!r} is not known")
    elif attrs.window_size is not None:
        raise Unsupported("TVM defines a sliding window only with a causal mask")
    return attention(graph, query, key, value, attrs.scale, bias, visible)
