"""Attention as matmul, softmax, matmul, the form that TensorRT fuses into one kernel."""

import math

from tvm_trt_runtime.ir import primitives as p

from ..builder import GraphBuilder
from ..sizes import Dim
from ..values import Value
from .matmul import matmul

_HEADS_FIRST = (0, 2, 1, 3)


def attention(
    graph: GraphBuilder,
    query: Value,
    key: Value,
    value: Value,
    scale: float | None,
    bias: Value | None,
    visible: Value | None,
) -> Value:
    """Operands are (batch, position, head, feature). Query heads may share a key's head."""
    heads, depth, dtype = query.shape[2], query.shape[3], query.dtype
    query, key, value = (
        _with_heads(graph, graph.transpose(each, _HEADS_FIRST), heads)
        for each in (query, key, value)
    )
    scores = matmul(graph, query, key, dtype, transpose_right=True)
    if scale is not None:
        scores = graph.binary("mul", scores, scale)
    elif isinstance(depth, int):
        scores = graph.binary("mul", scores, max(depth, 1) ** -0.5)
    else:
        root = graph.unary("sqrt", graph.scalar(depth, "float32"))
        scores = graph.binary("div", scores, graph.cast(root, dtype))
    if bias:
        scores = graph.binary("add", scores, graph.cast(bias, dtype))
    if visible:
        scores = graph.select(visible, scores, -math.inf)
    weights = graph.emit(p.Softmax(3), [scores], dtype, scores.shape)
    return graph.transpose(matmul(graph, weights, value, dtype), _HEADS_FIRST)


def causal_mask(
    graph: GraphBuilder, queries: Dim, keys: Dim, offset: Dim, window: int | None
) -> Value:
    """Query i sees the keys up to i + offset, or only the last `window` of them."""
    ends = graph.binary("add", graph.iota(queries), graph.scalar(offset + 1, "int64"))
    ages = graph.binary("sub", graph.unsqueeze(ends, 1), graph.iota(keys))
    visible = graph.binary("greater", ages, 0)
    if window is None:
        return visible
    return graph.binary("and", visible, graph.binary("less", ages, window + 1))


def _with_heads(graph: GraphBuilder, data: Value, heads: Dim) -> Value:
    batch, groups, *rest = data.shape
    if groups == heads:
        return data
    repeated = graph.broadcast_to(graph.unsqueeze(data, 2), (batch, groups, heads // groups, *rest))
    return graph.reshape(repeated, (batch, heads, *rest))
