"""Rules for padding."""

from ...lowering import Call, GraphBuilder, Unsupported, Value
from ...lowering.ops.pad import dilate, pad
from ...lowering.size_values import known_sizes
from .table import rule


@rule("nn.pad", limits="a pad value that is not a scalar")
@rule("dyn.nn.pad", limits="amounts that depend on data; a pad value that is not a scalar")
def nn_pad(graph: GraphBuilder, call: Call) -> Value:
    if call.op == "nn.pad":
        widths = call.attrs.pad_width
    else:
        amounts = known_sizes(call.tensor(1), "the amount of padding")
        widths = list(zip(amounts[::2], amounts[1::2], strict=True))
    if (mode := call.attrs.pad_mode) not in ("constant", "edge", "reflect"):
        raise Unsupported(f"pad mode {mode!r} is not known")
    # The value is an operand, of any dtype, and not an attribute.
    return pad(graph, call.tensor(0), widths, mode, call.tensor(-1))


@rule("nn.mirror_pad", limits="symmetric padding that is longer than the data")
def mirror_pad(graph: GraphBuilder, call: Call) -> Value:
    data, mode, widths = call.tensor(0), call.attrs.mode, call.attrs.pad_width
    if mode == "REFLECT":
        return pad(graph, data, widths, "reflect")
    if mode != "SYMMETRIC":
        raise Unsupported(f"pad mode {mode!r} is not known")
    # This reflection repeats the edge, which is no mode of TensorRT's.
    for axis, (lead, trail) in enumerate(widths):
        size = data.shape[axis]
        if min(lead, trail) < 0 or (isinstance(size, int) and max(lead, trail) > size):
            raise Unsupported("a symmetric padding is negative, or longer than the data")
        head = graph.slice_axis(data, axis, lead - 1, lead, step=-1)
        tail = graph.slice_axis(data, axis, size - 1, trail, step=-1)
        data = graph.concat([head, data, tail], axis)
    return data


@rule("nn.dilate")
def nn_dilate(graph: GraphBuilder, call: Call) -> Value:
    return dilate(graph, call.tensor(0), call.attrs.strides, call.attrs.dilation_value)
