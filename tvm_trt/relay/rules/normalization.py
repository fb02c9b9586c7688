"""Rules for normalizations."""

import functools

from tvm_trt_runtime.ir.dtypes import FLOATS

from ...lowering import Call, GraphBuilder, Unsupported, Value
from ...lowering.builder import normalize_axis
from ...lowering.ops import normalization as norms
from ...lowering.ops.pad import pad
from ...lowering.ops.reductions import sorted_axes
from .table import rule


def _operands(call: Call) -> tuple[Value, norms.Affine]:
    scale = call.tensor(1) if call.attrs.scale else None
    return call.tensor(0, FLOATS), (scale, call.tensor(2) if call.attrs.center else None)


@rule("nn.batch_norm")
def batch_norm(graph: GraphBuilder, call: Call) -> list[Value]:
    attrs, moving = call.attrs, [call.tensor(3), call.tensor(4)]
    return [norms.batch_norm(graph, *_operands(call), moving, attrs.axis, attrs.epsilon), *moving]


@rule("nn.layer_norm")
def layer_norm(graph: GraphBuilder, call: Call) -> Value:
    return norms.layer_norm(graph, *_operands(call), [call.attrs.axis], call.attrs.epsilon)


@rule("nn.group_norm")
def group_norm(graph: GraphBuilder, call: Call) -> Value:
    attrs, rank = call.attrs, call.tensor(0).rank
    axes = range(normalize_axis(attrs.axis, rank) + 1, rank)
    return norms.group_norm(
        graph, *_operands(call), attrs.axis, axes, attrs.epsilon, attrs.num_groups
    )


@rule("nn.instance_norm")
def instance_norm(graph: GraphBuilder, call: Call) -> Value:
    attrs, rank = call.attrs, call.tensor(0).rank
    axes = [axis for axis in range(1, rank) if axis != normalize_axis(attrs.axis, rank)]
    return norms.instance_norm(graph, *_operands(call), attrs.axis, axes, attrs.epsilon)


@rule("nn.l2_normalize")
def l2_normalize(graph: GraphBuilder, call: Call) -> Value:
    data = call.tensor(0, FLOATS)
    wide, axes = graph.cast(data, "float32"), sorted_axes(data, call.attrs.axis)
    energy = graph.reduce("sum", graph.binary("mul", wide, wide), axes, keep_dims=True)
    norm = graph.unary("sqrt", graph.binary("max", energy, call.attrs.eps))
    return graph.cast(graph.binary("div", wide, norm), data.dtype)


@rule("nn.lrn", limits="a window of even size")
def lrn(graph: GraphBuilder, call: Call) -> Value:
    data, attrs, size = call.tensor(0, FLOATS), call.attrs, call.attrs.size
    if size % 2 == 0:
        raise Unsupported("the window's size is even")
    axis, wide = normalize_axis(attrs.axis, data.rank), graph.cast(data, "float32")
    widths = [(size // 2, size // 2) if index == axis else (0, 0) for index in range(data.rank)]
    squares = pad(graph, graph.binary("mul", wide, wide), widths)
    taps = [graph.slice_axis(squares, axis, tap, data.shape[axis]) for tap in range(size)]
    energy = functools.reduce(functools.partial(graph.binary, "add"), taps)
    base = graph.binary("add", graph.binary("mul", energy, attrs.alpha / size), attrs.bias)
    return graph.cast(graph.binary("div", wide, graph.binary("pow", base, attrs.beta)), data.dtype)
