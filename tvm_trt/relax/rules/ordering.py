"""Rules for arg-max, top-k, sorting and searching."""

from tvm_trt_runtime.ir.primitives import MAX_TOP_K

from ...lowering import Call, GraphBuilder, Unsupported, Value
from ...lowering.ops import ordering
from ...lowering.ops.reductions import sorted_axes
from .table import rule


@rule("argmax", "argmin", limits="an empty axis")
def arg_extreme(graph: GraphBuilder, call: Call) -> Value:
    data, axis = call.tensor(0), call.attrs.axis
    axes = sorted_axes(data, None if axis is None else [axis])
    position = ordering.arg_extreme(graph, data, axes, call.attrs.keepdims, call.op == "argmax")
    return graph.cast(position, call.dtype)


@rule("topk", limits=f"k above {MAX_TOP_K}")
def topk(graph: GraphBuilder, call: Call) -> list[Value]:
    attrs = call.attrs
    both = ordering.top_k(graph, call.tensor(0), attrs.k, attrs.axis, attrs.largest)
    return ordering.chosen_results(graph, both, attrs.ret_type, call.results[-1].dtype)


@rule("sort", "argsort", limits=ordering.SORT_LIMITS)
def sort(graph: GraphBuilder, call: Call) -> Value:
    attrs = call.attrs
    values, indices = ordering.top_k(graph, call.tensor(0), 0, attrs.axis, attrs.descending)
    return values if call.op == "sort" else graph.cast(indices, call.dtype)


@rule("median", limits=f"several axes, a dynamic one, or one longer than {2 * MAX_TOP_K}")
def median(graph: GraphBuilder, call: Call) -> list[Value]:
    data, axis = call.tensor(0), None
    if call.attrs.axis is not None:
        if len(call.attrs.axis) != 1:
            raise Unsupported("the median is not along one axis")
        (axis,) = sorted_axes(data, call.attrs.axis)
    return ordering.median(graph, data, axis, call.attrs.keepdims)


@rule("bucketize")
def bucketize(graph: GraphBuilder, call: Call) -> Value:
    found = ordering.search_sorted(graph, call.tensor(1), call.tensor(0), call.attrs.right)
    return graph.cast(found, call.dtype)
