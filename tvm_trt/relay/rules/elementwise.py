"""Rules for pointwise arithmetic and clipping. Relay never mixes dtypes."""

from ...lowering import Call, GraphBuilder, Unsupported, Value
from ...lowering.ops import activations
from ...lowering.ops.binary import BINARY
from ...lowering.ops.division import trunc_divide, trunc_mod
from ...lowering.ops.rearrange import along_axis
from ...lowering.ops.unary import UNARY, UnaryFunction, log2, logarithm, round_half_away
from .table import rule

_UNARY: dict[str, UnaryFunction] = {
    **UNARY,
    **{f"fast_{name}": UNARY[name] for name in ("erf", "exp", "tanh")},
    "round": round_half_away,
    "log2": log2,
    "log10": logarithm(10),
    "copy": lambda graph, data: data,
}
_BINARY = {**BINARY, "trunc_divide": trunc_divide, "trunc_mod": trunc_mod}


def refuse_boolean_sum(call: Call) -> None:
    """Relay's bool is a one-bit integer: true + true is false in LLVM, but true in C and CUDA."""
    if call.dtype == "bool":
        raise Unsupported("TVM's targets disagree on the sum of booleans")


@rule(*_UNARY)
def unary(graph: GraphBuilder, call: Call) -> Value:
    return _UNARY[call.op](graph, call.tensor(0))


@rule("add", "subtract", limits="booleans")
@rule(*_BINARY)
def binary(graph: GraphBuilder, call: Call) -> Value:
    if call.op in ("add", "subtract"):
        refuse_boolean_sum(call)
    return _BINARY[call.op](graph, call.tensor(0), call.tensor(1))


@rule("nn.bias_add")
def bias_add(graph: GraphBuilder, call: Call) -> Value:
    data = call.tensor(0)
    return graph.binary("add", data, along_axis(graph, call.tensor(1), data, call.attrs.axis))


@rule("clip", limits="a limit that is NaN")
def clip(graph: GraphBuilder, call: Call) -> Value:
    return activations.clip(graph, call.tensor(0), call.attrs.a_min, call.attrs.a_max)
