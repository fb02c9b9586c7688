"""Reductions, scans and top-k."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from tvm.relax import op

from ....lowering import Unsupported
from ...relax_graph import Tensor
from ..node import Node, converter
from .elementwise import widened


def _empty_result(function: Any, data: Tensor) -> float:
    if function not in (op.max, op.min):
        return {op.sum: 0, op.prod: 1, op.mean: math.nan}[function]
    if data.is_float:
        return -math.inf if function is op.max else math.inf
    limits = np.iinfo(data.dtype)
    return limits.min if function is op.max else limits.max


def reduce(function: Any, data: Tensor, axes: list[int], keepdims: bool = True) -> Tensor:
    if not axes:
        return data
    if data.dtype == "bool":
        return reduce(function, data.cast("int32"), axes, keepdims) > 0
    if any(data.shape[axis] == 0 for axis in axes):
        shape = [1 if axis in axes else size for axis, size in enumerate(data.shape)]
        result = data.graph.full(shape, _empty_result(function, data), data.dtype)
        return result if keepdims else result.squeeze(axes)
    return data.apply(function, axes, keepdims)


def _log_sum_exp(data: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    peak = reduce(op.max, data, axes)
    peak = peak.where(abs(peak) < math.inf, 0)
    result = reduce(op.sum, (data - peak).apply(op.exp), axes).apply(op.log) + peak
    return result if keepdims else result.squeeze(axes)


_PLAIN = {
    "ReduceMax": op.max,
    "ReduceMean": op.mean,
    "ReduceMin": op.min,
    "ReduceProd": op.prod,
    "ReduceSum": op.sum,
}
_COMPOSED: dict[str, Callable[..., Tensor]] = {
    "ReduceL1": lambda x, *how: reduce(op.sum, abs(x), *how),
    "ReduceSumSquare": lambda x, *how: reduce(op.sum, x * x, *how),
    "ReduceL2": lambda x, *how: reduce(op.sum, widened(x) * widened(x), *how).apply(op.sqrt),
    "ReduceLogSum": lambda x, *how: reduce(op.sum, widened(x), *how).apply(op.log),
    "ReduceLogSumExp": lambda x, *how: _log_sum_exp(widened(x), *how),
}


@converter(*_PLAIN, *_COMPOSED)
def reduction(node: Node) -> Tensor:
    data, keepdims = node.input(0), bool(node.attrs["keepdims"])
    every_axis = [] if node.attrs.get("noop_with_empty_axes") else range(data.rank)
    axes = sorted(set(map(data.axis, node.values(1, "axes") or every_axis)))
    if node.op in _PLAIN:
        return reduce(_PLAIN[node.op], data, axes, keepdims)
    return _COMPOSED[node.op](data, axes, keepdims).cast(data.dtype)


@converter("CumSum", "CumProd")
def cumulative(node: Node) -> Tensor:
    data, function = node.input(0), op.cumsum if node.op == "CumSum" else op.cumprod
    axis = data.axis(node.input(1).values("'axis'")[0])

    def oriented(tensor: Tensor) -> Tensor:
        return tensor.apply(op.flip, axis) if node.attrs["reverse"] else tensor

    return oriented(oriented(data).apply(function, axis, data.dtype, bool(node.attrs["exclusive"])))


@converter("TopK")
def top_k(node: Node) -> tuple[Tensor, ...]:
    data, (count,) = node.input(0), node.graph.dims(node.input(1, "k"))
    axis, largest = data.axis(node.attrs["axis"]), bool(node.attrs.get("largest", 1))
    size = data.shape[axis]
    if isinstance(count, int) and isinstance(size, int) and not 0 <= count <= size:
        raise Unsupported(f"k is {count}, and the axis has {size} elements")
    if isinstance(count, int) and count > 0:
        call = op.topk(data.expr, count, axis, "both", largest, "int64")
        return tuple(node.graph.emit_all(call))
    indices = data.apply(op.argsort, axis, largest, "int64").slice(axis, 0, count)
    return data.apply(op.gather_elements, indices, axis), indices
