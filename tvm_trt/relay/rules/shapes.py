"""Rules for the ops that rearrange or repeat all the elements of their operands."""

from collections.abc import Sequence

from ...lowering import Call, Dim, GraphBuilder, Shape, Unsupported, Value
from ...lowering.builder import normalize_axis
from ...lowering.ops import rearrange
from ...lowering.size_values import known_sizes
from .table import rule

_FROM_DATA = "sizes that depend on data"
_RUN_TIME_AXIS = "an axis that is not constant"


@rule("reshape")
def reshape(graph: GraphBuilder, call: Call) -> Value:
    data = call.tensor(0)
    return graph.reshape(data, _decode(data.shape, call.attrs.newshape, call.attrs.allowzero))


@rule("dyn.reshape", limits=_FROM_DATA)
def dynamic_reshape(graph: GraphBuilder, call: Call) -> Value:
    data, codes = call.tensor(0), known_sizes(call.tensor(1), "the shape")
    return graph.reshape(data, _decode(data.shape, codes, call.attrs.allowzero))


@rule("contrib_reverse_reshape")
def reverse_reshape(graph: GraphBuilder, call: Call) -> Value:
    data = call.tensor(0)
    return graph.reshape(data, _decode(data.shape[::-1], call.attrs.newshape[::-1], False)[::-1])


def _decode(old: Shape, codes: Sequence[Dim], allow_zero: bool) -> Shape:
    """0 copies a size, -1 infers one, -2 copies the rest, -3 merges two, and -4 splits one."""
    new: list[Dim] = []
    pending, source = list(codes), 0
    while pending:
        code, used = pending.pop(0), 1
        if code == -2:
            new += old[source:]
            used = len(old)
        elif code == -3:
            new.append(old[source] * old[source + 1])
            used = 2
        elif code == -4:
            new += _infer(old[source : source + 1], [pending.pop(0), pending.pop(0)])
        elif code == 0 and not allow_zero:
            new += old[source : source + 1]
        else:
            new.append(code)
        source += used
    return _infer(old, new)


def _infer(old: Shape, new: Sequence[Dim]) -> Shape:
    given = [size for size in new if size != -1]
    if len(given) < len(new) - 1 or any(isinstance(size, int) and size < 0 for size in given):
        raise Unsupported("the shape is not valid")
    return tuple(rearrange.missing_size(old, given) if size == -1 else size for size in new)


@rule("reshape_like")
def reshape_like(graph: GraphBuilder, call: Call) -> Value:
    data, attrs = call.tensor(0), call.attrs
    shape = list(data.shape)
    shape[attrs.lhs_begin : attrs.lhs_end] = call.tensor(1).shape[attrs.rhs_begin : attrs.rhs_end]
    return graph.reshape(data, shape)


@rule("nn.batch_flatten")
def batch_flatten(graph: GraphBuilder, call: Call) -> Value:
    return rearrange.flatten(graph, call.tensor(0), kept=1)


@rule("expand_dims")
def expand_dims(graph: GraphBuilder, call: Call) -> Value:
    return _expand(graph, call, call.attrs.axis)


@rule("dyn.expand_dims", limits=_RUN_TIME_AXIS)
def dynamic_expand_dims(graph: GraphBuilder, call: Call) -> Value:
    return _expand(graph, call, call.array(1, "the axis").item())


def _expand(graph: GraphBuilder, call: Call, axis: int) -> Value:
    data = call.tensor(0)
    first = normalize_axis(axis, data.rank + 1)
    return graph.unsqueeze(data, *range(first, first + call.attrs.num_newaxis))


@rule("squeeze")
def squeeze(graph: GraphBuilder, call: Call) -> Value:
    return rearrange.squeeze(graph, call.tensor(0), call.attrs.axis)


@rule("dyn.squeeze", limits=_RUN_TIME_AXIS)
def dynamic_squeeze(graph: GraphBuilder, call: Call) -> Value:
    return rearrange.squeeze(graph, call.tensor(0), call.array(1, "an axis").ravel().tolist())


@rule("transpose")
def transpose(graph: GraphBuilder, call: Call) -> Value:
    return rearrange.transpose(graph, call.tensor(0), call.attrs.axes)


@rule("layout_transform")
def layout_transform(graph: GraphBuilder, call: Call) -> Value:
    layouts = call.attrs.src_layout, call.attrs.dst_layout
    return rearrange.change_layout(graph, call.tensor(0), *layouts)


@rule("broadcast_to")
def broadcast_to(graph: GraphBuilder, call: Call) -> Value:
    return graph.broadcast_to(call.tensor(0), call.attrs.shape)


@rule("dyn.broadcast_to", limits=_FROM_DATA)
def dynamic_broadcast_to(graph: GraphBuilder, call: Call) -> Value:
    return graph.broadcast_to(call.tensor(0), known_sizes(call.tensor(1), "the shape"))


@rule("broadcast_to_like")
def broadcast_to_like(graph: GraphBuilder, call: Call) -> Value:
    return graph.broadcast_to(call.tensor(0), call.tensor(1).shape)


@rule("concatenate")
def concatenate(graph: GraphBuilder, call: Call) -> Value:
    return graph.concat(call.tensors(0), call.attrs.axis)


@rule("stack")
def stack(graph: GraphBuilder, call: Call) -> Value:
    return rearrange.stack(graph, call.tensors(0), call.attrs.axis)


@rule("repeat")
def repeat(graph: GraphBuilder, call: Call) -> Value:
    return rearrange.repeat(graph, call.tensor(0), call.attrs.repeats, call.attrs.axis)


@rule("tile")
def tile(graph: GraphBuilder, call: Call) -> Value:
    return rearrange.tile(graph, call.tensor(0), call.attrs.reps)


@rule("dyn.tile", limits="counts that depend on data")
def dynamic_tile(graph: GraphBuilder, call: Call) -> Value:
    return rearrange.tile(graph, call.tensor(0), known_sizes(call.tensor(1), "a count"))


@rule("meshgrid")
def meshgrid(graph: GraphBuilder, call: Call) -> list[Value]:
    return rearrange.meshgrid(graph, call.tensors(0), call.attrs.indexing)


@rule("annotation.cast_hint", "annotation.checkpoint", "annotation.stop_fusion")
def annotation(graph: GraphBuilder, call: Call) -> Value:
    return call.tensor(0)
