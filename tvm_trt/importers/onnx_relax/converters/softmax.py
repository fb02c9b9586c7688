"""Softmax and its relatives. Log-softmax is also recognised where it is written out."""

import math
from typing import Any

from tvm import relax
from tvm.relax import op

from ...relax_graph import Graph, Tensor, formulas
from ..node import Node, converter
from .elementwise import broadcasting, widened
from .reductions import reduce


@converter("Softmax", "LogSoftmax", "Hardmax")
def softmax(node: Node) -> Tensor:
    data = rows = node.input(0)
    axis = data.axis(node.attrs["axis"])
    if node.opset < 13:
        # TVM flattens the leading axes too, which hides attention from TensorRT's fusion.
        rows = data.reshape([*data.shape[:axis], math.prod(data.shape[axis:])])
    if node.op == "Hardmax":
        places = node.graph.arange(rows.shape[axis]).along(axis, rows.rank)
        result = rows.apply(op.argmax, axis, True).equals(places).cast(data.dtype)
    elif node.op == "LogSoftmax":
        result = _log_softmax(rows, [axis])
    else:
        result = rows.apply(op.nn.softmax, axis)
    return result.reshape(data.shape)


@converter("Sub")
def subtract(node: Node) -> Tensor:
    """It may end a log-softmax: s - log(sum(exp(s))), where s = x - max(x)."""
    graph, difference = node.graph, broadcasting(node)
    last = _call(graph, difference.expr, "subtract") if difference.array is None else None
    if last is None:
        return difference
    shift, log = _call(graph, last.args[0], "subtract"), _call(graph, last.args[1], "log")
    if shift is None or log is None:
        return difference
    peak, total = _call(graph, shift.args[1], "max"), _call(graph, log.args[0], "sum")
    if peak is None or total is None or not peak.args[0].same_as(shift.args[0]):
        return difference
    exp = _call(graph, total.args[0], "exp")
    if exp is None or not exp.args[0].same_as(last.args[0]):
        return difference
    axes = _kept_axes(peak)
    is_log_softmax = axes and axes == _kept_axes(total)
    return _log_softmax(graph.emit(shift.args[0]), axes) if is_log_softmax else difference


def _call(graph: Graph, variable: Any, name: str) -> Any:
    """The call that gives `variable`, if it is one of this op."""
    call = graph.builder.lookup_binding(variable) if isinstance(variable, relax.Var) else None
    is_op = isinstance(call, relax.Call) and getattr(call.op, "name", None) == f"relax.{name}"
    return call if is_op else None


def _kept_axes(reduction: Any) -> list[int]:
    attrs = reduction.attrs
    return list(map(int, attrs.axis or ())) if attrs.keepdims else []


def _log_softmax(data: Tensor, axes: list[int]) -> Tensor:
    """Relax's op adds the rest to the peak's 1, which rounds a near-certain class's result to 0."""
    wide = widened(data)
    shifted = wide - reduce(op.max, wide, axes)
    is_peak = shifted >= 0
    ties = reduce(op.sum, is_peak.cast(wide.dtype), axes) - 1
    rest = reduce(op.sum, wide.like(0).where(is_peak, shifted.apply(op.exp)), axes)
    return (shifted - formulas.log1p(rest + ties, terms=4)).cast(data.dtype)
