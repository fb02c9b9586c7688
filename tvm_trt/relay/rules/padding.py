"""Rules for padding."""

from tvm_trt_runtime.ir.primitives import PadMode

from ...lowering import Call, GraphBuilder, Unsupported, Value
from ...lowering.ops.pad import dilate, pad, pad_symmetric
from ...lowering.size_values import known_sizes
from .table import rule

_MODES: dict[str, PadMode] = {"constant": "constant", "edge": "edge", "reflect": "reflect"}


def _mode(call: Call) -> PadMode:
    if call.attrs.pad_mode not in _MODES:
        raise Unsupported(f"pad mode {call.attrs.pad_mode!r} is not known")
    return _MODES[call.attrs.pad_mode]


@rule("nn.pad", limits="a pad value that is not a scalar")
def nn_pad(graph: GraphBuilder, call: Call) -> Value:
    # The value is an operand, of any dtype, and not an attribute.
    return pad(graph, call.tensor(0), call.attrs.pad_width, _mode(call), call.tensor(1))


@rule("dyn.nn.pad", limits="amounts that depend on data; a pad value that is not a scalar")
def dynamic_pad(graph: GraphBuilder, call: Call) -> Value:
    amounts = known_sizes(call.tensor(1), "the amount of padding")
    widths = list(zip(amounts[::2], amounts[1::2], strict=True))
    return pad(graph, call.tensor(0), widths, _mode(call), call.tensor(2))


@rule("nn.mirror_pad", limits="symmetric padding that is longer than the data")
def mirror_pad(graph: GraphBuilder, call: Call) -> Value:
    if call.attrs.mode == "SYMMETRIC":
        return pad_symmetric(graph, call.tensor(0), call.attrs.pad_width)
    if call.attrs.mode != "REFLECT":
        raise Unsupported(f"pad mode {call.attrs.mode!r} is not known")
    return pad(graph, call.tensor(0), call.attrs.pad_width, "reflect")


@rule("nn.dilate")
def nn_dilate(graph: GraphBuilder, call: Call) -> Value:
    return dilate(graph, call.tensor(0), call.attrs.strides, call.attrs.dilation_value)
