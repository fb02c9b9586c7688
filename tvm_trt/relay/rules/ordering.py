"""Rules for top-k, sorting and searching."""

from tvm_trt_runtime.ir.primitives import MAX_TOP_K

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops import ordering
from .table import rule


@rule("topk", limits=f"k above {MAX_TOP_K}")
@rule("dyn.topk", limits=f"k above {MAX_TOP_K}, or known only at run time")
def topk(graph: GraphBuilder, call: Call) -> list[Value]:
    k = call.attrs.k if call.op == "topk" else int(call.array(1, "k").item())
    return ordering.chosen_results(graph, call, k, not call.attrs.is_ascend)


@rule("sort", "argsort", limits=ordering.SORT_LIMITS)
def sort(graph: GraphBuilder, call: Call) -> Value:
    return ordering.sort(graph, call, not call.attrs.is_ascend)


@rule("searchsorted")
def searchsorted(graph: GraphBuilder, call: Call) -> Value:
    found = ordering.search_sorted(graph, call.tensor(0), call.tensor(1), call.attrs.right)
    return graph.cast(found, call.dtype)
