"""Rules for reductions, running totals and losses."""

from typing import cast

from tvm_trt_runtime.ir.primitives import ReduceKind

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops import losses, reductions
from .table import rule


@rule("sum", "mean", "prod", "max", "min")
def reduce(graph: GraphBuilder, call: Call) -> Value:
    data = call.tensor(0)
    axes = reductions.sorted_axes(data, call.attrs.axis)
    return reductions.reduce(graph, cast(ReduceKind, call.op), data, axes, call.attrs.keepdims)


@rule("variance", "std")
def variance(graph: GraphBuilder, call: Call) -> Value:
    data = call.tensor(0)
    axes = reductions.sorted_axes(data, call.attrs.axis)
    result = reductions.variance(graph, data, None, axes, call.attrs.keepdims)
    return graph.unary("sqrt", result) if call.op == "std" else result


@rule("collapse_sum_like", "collapse_sum_to")
def collapse_sum(graph: GraphBuilder, call: Call) -> Value:
    return reductions.collapse_sum(graph, call.tensor(0), call.shape)


rule("cumsum")(reductions.cumulative)


@rule("nn.cross_entropy_with_logits")
def cross_entropy(graph: GraphBuilder, call: Call) -> Value:
    logs = call.tensor(0)
    return losses.cross_entropy(graph, logs, call.tensor(1), logs.shape[0] if logs.rank > 1 else 1)
