"""Rules for top-k, sorting and searching."""

from tvm_trt_runtime.ir.primitives import MAX_TOP_K

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops import ordering
from .table import rule


@rule("topk", limits=f"k above {MAX_TOP_K}")
@rule("dyn.topk", limits=f"k above {MAX_TOP_K}, or known only at run time")
def topk(graph: GraphBuilder, call: Call) -> list[Value]:
    attrs = call.attrs
    k = attrs.k if call.op == "topk" else int(call.array(1, "k").item())
    both = ordering.top_k(graph, call.tensor(0), k, attrs.axis, not attrs.is_ascend)
    return ordering.chosen_results(graph, both, attrs.ret_type, call.results[-1].dtype)


@rule("sort", "argsort", limits=ordering.SORT_LIMITS)
def sort(graph: GraphBuilder, call: Call) -> Value:
    attrs = call.attrs
    values, indices = ordering.top_k(graph, call.tensor(0), 0, attrs.axis, not attrs.is_ascend)
    return values if call.op == "sort" else graph.cast(indices, call.dtype)


@rule("searchsorted")
def searchsorted(graph: GraphBuilder, call: Call) -> Value:
    found = ordering.search_sorted(graph, call.tensor(0), call.tensor(1), call.attrs.right)
    return graph.cast(found, call.dtype)
