"""Rules for the ops that make a tensor from sizes and scalars, or mask by position."""

from ...lowering import Call, Dim, GraphBuilder, Value
from ...lowering.ops import creation
from ...lowering.ops.rearrange import along
from ...lowering.size_values import known_sizes
from .table import rule


@rule("full", "zeros", "ones")
@rule("dyn.full", "dyn.zeros", "dyn.ones", limits="a shape that depends on data")
def full(graph: GraphBuilder, call: Call) -> Value:
    shape = known_sizes(call.tensor(-1), "the shape") if "dyn." in call.op else call.attrs.shape
    return creation.full(graph, shape, creation.fill_of(call, 0), call.dtype)


@rule("arange", limits="bounds that depend on data; fractional bounds beside dynamic ones")
def arange(graph: GraphBuilder, call: Call) -> Value:
    start, stop, step = (_bound(call, index) for index in range(3))
    (length,) = call.results[0].shape or (None,)
    if length is None:
        return creation.arange(graph, start, stop, step, call.dtype)
    exact = "int64" if "int" in call.dtype else "float32"
    return graph.cast(creation.progression(graph, start, step, length, exact), call.dtype)


def _bound(call: Call, index: int) -> Dim | float:
    bound = call.tensor(index)
    if not bound.is_constant:
        return known_sizes(bound, "a bound or step")[0]
    number: float = call.array(index, "a bound or step").item()
    return number


@rule("trilu")
def trilu(graph: GraphBuilder, call: Call) -> Value:
    return creation.triangle(graph, call.tensor(0), call.tensor(1), call.attrs.upper)


@rule("one_hot", "dyn.one_hot", limits="a depth that depends on data")
def one_hot(graph: GraphBuilder, call: Call) -> Value:
    is_static = call.op == "one_hot"
    depth = call.attrs.depth if is_static else known_sizes(call.tensor(3), "the depth")[0]
    indices, on, off = map(call.tensor, range(3))
    return creation.one_hot(graph, indices, on, off, depth, call.attrs.axis, call.dtype)


@rule("sequence_mask")
def sequence_mask(graph: GraphBuilder, call: Call) -> Value:
    data, lengths, axis = call.tensor(0), call.tensor(1), call.attrs.axis
    places = graph.cast(creation.positions(graph, data.shape[axis], axis, data.rank), lengths.dtype)
    valid = graph.binary("less", places, along(graph, lengths, 1 - axis, data.rank))
    return graph.select(valid, data, call.attrs.mask_value)


@rule("shape_of")
def shape_of(graph: GraphBuilder, call: Call) -> Value:
    return graph.cast(graph.sizes(call.tensor(0).shape), call.dtype)
