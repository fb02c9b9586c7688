"""Rules for reductions, running totals and losses."""

from tvm_trt_runtime.ir.primitives import ReduceKind

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops import losses, ordering, reductions
from .elementwise import refuse_boolean_sum
from .table import rule

_KINDS: dict[str, ReduceKind] = {
    "sum": "sum",
    "mean": "mean",
    "prod": "prod",
    "max": "max",
    "min": "min",
    "any": "max",
    "all": "min",
}


@rule("sum", "mean", limits="booleans")
@rule(*_KINDS)
def reduce(graph: GraphBuilder, call: Call) -> Value:
    kind = _KINDS[call.op]
    if kind in ("sum", "mean"):
        refuse_boolean_sum(call)
    return reductions.reduce(graph, kind, call.tensor(0), _axes(call), call.attrs.keepdims)


@rule("variance")
def variance(graph: GraphBuilder, call: Call) -> Value:
    data, mean, attrs = call.tensor(0), call.tensor(1), call.attrs
    return reductions.variance(graph, data, mean, _axes(call), attrs.keepdims, attrs.unbiased)


@rule("argmax", "argmin", limits="an empty axis")
def arg_extreme(graph: GraphBuilder, call: Call) -> Value:
    keep_dims, last = call.attrs.keepdims, call.attrs.select_last_index
    largest = call.op == "argmax"
    position = ordering.arg_extreme(graph, call.tensor(0), _axes(call), keep_dims, largest, last)
    return graph.cast(position, call.dtype)


@rule("collapse_sum_like", "collapse_sum_to", limits="booleans")
def collapse_sum(graph: GraphBuilder, call: Call) -> Value:
    refuse_boolean_sum(call)
    shape = call.tensor(1).shape if call.op == "collapse_sum_like" else call.shape
    return reductions.collapse_sum(graph, call.tensor(0), shape)


@rule("cumsum", limits="a boolean result")
def cumsum(graph: GraphBuilder, call: Call) -> Value:
    refuse_boolean_sum(call)
    return reductions.cumulative(graph, call)


@rule("nn.cross_entropy", "nn.cross_entropy_with_logits")
def cross_entropy(graph: GraphBuilder, call: Call) -> Value:
    data = call.tensor(0)
    logs = graph.unary("log", data) if call.op == "nn.cross_entropy" else data
    return losses.cross_entropy(graph, logs, call.tensor(1), data.shape[0])


def _axes(call: Call) -> list[int]:
    """In Relay an empty list of axes means all of them, even with `exclude`."""
    data = call.tensor(0)
    axes = reductions.sorted_axes(data, call.attrs.axis or None)
    if call.attrs.exclude and call.attrs.axis:
        return [axis for axis in range(data.rank) if axis not in axes]
    return axes
