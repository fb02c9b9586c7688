"""Activations, clipping and softmax."""

import math

import numpy as np

from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.ir.dtypes import FLOATS, to_numpy

from ..builder import GraphBuilder, normalize_axis
from ..ranges import finite_range
from ..sizes import Dim, Size
from ..values import Unsupported, Value
from .rearrange import along_axis


def relu(graph: GraphBuilder, data: Value) -> Value:
    return graph.activation(data, "relu") if data.dtype in FLOATS else graph.binary("max", data, 0)


def prelu(graph: GraphBuilder, data: Value, slope: Value, axis: int) -> Value:
    leaked = graph.binary("mul", data, along_axis(graph, slope, data, axis))
    return graph.select(graph.binary("greater", data, 0), data, leaked)


def softplus(graph: GraphBuilder, data: Value, beta: float, threshold: float) -> Value:
    """The data itself where data * beta exceeds the threshold."""
    smooth = graph.activation(data, "softplus", 1 / beta if beta else math.inf, beta)
    is_linear = graph.binary("greater", graph.binary("mul", data, beta), threshold)
    return graph.select(is_linear, data, smooth)


def clip(graph: GraphBuilder, data: Value, low: Dim | float, high: Dim | float) -> Value:
    """Where the limits cross, the lower one wins."""
    low, high = _limit_in(data.dtype, low), _limit_in(data.dtype, high)
    if isinstance(low, float) and isinstance(high, float) and -math.inf < low <= high < math.inf:
        return graph.activation(data, "clip", low, high)
    if high != math.inf:
        data = graph.binary("min", data, graph.scalar(high, data.dtype))
    if low != -math.inf:
        data = graph.binary("max", data, graph.scalar(low, data.dtype))
    return data


def _limit_in(dtype: str, limit: Dim | float) -> Dim | float:
    """The nearest value that `dtype` has: a float for floats, and else an int."""
    if isinstance(limit, Size):
        return limit
    if math.isnan(limit):
        raise Unsupported("a limit is NaN")
    if dtype in FLOATS:
        with np.errstate(over="ignore"):
            return float(np.array(float(limit)).astype(to_numpy(dtype)))
    lowest, highest = finite_range(dtype)
    return int(min(max(limit, lowest), highest))


def softmax(graph: GraphBuilder, data: Value, axis: int) -> Value:
    axis = normalize_axis(axis, data.rank)
    if data.rank == 1:
        return graph.squeeze(softmax(graph, graph.unsqueeze(data, 0), 1), 0)
    return graph.emit(p.Softmax(axis), [data], data.dtype, data.shape)


def log_softmax(graph: GraphBuilder, data: Value, axis: int) -> Value:
    """The logarithm of a softmax would be -inf wherever that underflows."""
    wide = graph.cast(data, "float32")
    shifted = graph.binary("sub", wide, graph.reduce("max", wide, [axis], keep_dims=True))
    total = graph.reduce("sum", graph.unary("exp", shifted), [axis], keep_dims=True)
    return graph.cast(graph.binary("sub", shifted, graph.unary("log", total)), data.dtype)


def dropout(graph: GraphBuilder, data: Value) -> list[Value]:
    """At inference: the data, and a mask that keeps all of it."""
    return [data, graph.broadcast_to(graph.constant(1, data.dtype), data.shape)]
