"""Rules for the ops that read or write at indices."""

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops import gather, scatter
from ...lowering.ops.creation import scalar
from .table import rule


@rule("take")
def take(graph: GraphBuilder, call: Call) -> Value:
    indices = call.args[1]
    if not isinstance(indices, Value):
        indices = scalar(graph, indices, "int64")
    return gather.take(graph, call.tensor(0), indices, call.attrs.axis, call.attrs.mode)


@rule("gather_nd", limits="a dynamic number of coordinates")
def gather_nd(graph: GraphBuilder, call: Call) -> Value:
    return gather.gather_nd(graph, call.tensor(0), call.tensor(1), call.attrs.batch_dims)


@rule("index_tensor")
def index_tensor(graph: GraphBuilder, call: Call) -> Value:
    return gather.index(graph, call.tensor(0), call.tensors(1))


@rule("scatter_nd", limits=scatter.LIMITS)
def scatter_nd(graph: GraphBuilder, call: Call) -> Value:
    data, indices, updates = map(call.tensor, range(3))
    return scatter.scatter_nd(graph, data, indices, updates, call.attrs.reduction)


@rule("index_put", limits=scatter.LIMITS)
def index_put(graph: GraphBuilder, call: Call) -> Value:
    indices = call.tensors(1) if isinstance(call.args[1], tuple) else [call.tensor(1)]
    places = gather.coordinates(graph, indices)
    reduction = "add" if call.attrs.accumulate else "update"
    return scatter.scatter_nd(graph, call.tensor(0), places, call.tensor(2), reduction)
