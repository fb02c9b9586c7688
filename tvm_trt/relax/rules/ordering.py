"""Rules for arg-max, top-k, sorting and searching."""

from tvm_trt_runtime.ir.primitives import MAX_TOP_K

from ...lowering import Call, GraphBuilder, Unsupported, Value
from ...lowering.ops import ordering
from ...lowering.ops.rearrange import flatten
from ...lowering.ops.reductions import reduced_shape, sorted_axes
from ...lowering.values import dynamic_shape
from .table import rule


@rule("argmax", "argmin", limits="an empty axis")
def arg_extreme(graph: GraphBuilder, call: Call) -> Value:
    data, axis = call.tensor(0), call.attrs.axis
    axes = sorted_axes(data, None if axis is None else [axis])
    position = ordering.arg_extreme(graph, data, axes, call.attrs.keepdims, call.op == "argmax")
    return graph.cast(position, call.dtype)


@rule("topk", limits=f"k above {MAX_TOP_K}")
def topk(graph: GraphBuilder, call: Call) -> list[Value]:
    return ordering.chosen_results(graph, call, call.attrs.k, call.attrs.largest)


@rule("sort", "argsort", limits=ordering.SORT_LIMITS)
def sort(graph: GraphBuilder, call: Call) -> Value:
    return ordering.sort(graph, call, call.attrs.descending)


@rule("median", limits=f"several axes, a dynamic one, or one longer than {2 * MAX_TOP_K}")
def median(graph: GraphBuilder, call: Call) -> list[Value]:
    """The lower of two middle elements, with its index if there is an axis."""
    data, axis = call.tensor(0), None
    if call.attrs.axis is not None:
        if len(call.attrs.axis) != 1:
            raise Unsupported("the median is not along one axis")
        (axis,) = sorted_axes(data, call.attrs.axis)
    shape = reduced_shape(data, range(data.rank) if axis is None else [axis], call.attrs.keepdims)
    rows = flatten(graph, data) if axis is None else data
    length = rows.shape[axis or 0]
    if not isinstance(length, int) or not length:
        raise dynamic_shape("the axis is dynamic or empty")
    middle = (length - 1) // 2
    lower_half = ordering.top_k(graph, rows, middle + 1, axis or 0, largest=False)
    picked = [graph.reshape(graph.slice_axis(x, axis or 0, middle, 1), shape) for x in lower_half]
    return picked[:1] if axis is None else picked


@rule("bucketize")
def bucketize(graph: GraphBuilder, call: Call) -> Value:
    found = ordering.search_sorted(graph, call.tensor(1), call.tensor(0), call.attrs.right)
    return graph.cast(found, call.dtype)
