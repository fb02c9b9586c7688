"""Rules for padding."""

from tvm_trt_runtime.ir.primitives import PadMode

from ...lowering import Call, GraphBuilder, Unsupported, Value
from ...lowering.ops.pad import pad
from .table import rule

_MODES: dict[str, PadMode] = {
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


@rule("nn.pad")
def nn_pad(graph: GraphBuilder, call: Call) -> Value:
    attrs = call.attrs
    if attrs.pad_mode not in _MODES:
        raise Unsupported(f"pad mode {attrs.pad_mode!r} is not known")
    widths = list(zip(attrs.pad_width[::2], attrs.pad_width[1::2], strict=True))
    return pad(graph, call.tensor(0), widths, _MODES[attrs.pad_mode], attrs.pad_value)
