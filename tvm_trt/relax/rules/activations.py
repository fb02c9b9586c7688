"""Rules for activations, clipping, softmax and dropout."""

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops import activations
from ...lowering.sizes import Size
from ...lowering.values import not_constant
from .table import rule

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@rule("nn.relu")
def relu(graph: GraphBuilder, call: Call) -> Value:
    return activations.relu(graph, call.tensor(0))


@rule("nn.leakyrelu")
def leaky_relu(graph: GraphBuilder, call: Call) -> Value:
    return graph.activation(call.tensor(0), "leaky_relu", call.attrs.alpha)


@rule("nn.prelu")
def prelu(graph: GraphBuilder, call: Call) -> Value:
    return activations.prelu(graph, call.tensor(0), call.tensor(1), call.attrs.axis)


@rule("nn.gelu", "nn.gelu_tanh")
def gelu(graph: GraphBuilder, call: Call) -> Value:
    return graph.activation(call.tensor(0), "gelu_erf" if call.op == "nn.gelu" else "gelu_tanh")


@rule("nn.selu")
def selu(graph: GraphBuilder, call: Call) -> Value:
    return graph.activation(call.tensor(0), "selu", _SELU_ALPHA, _SELU_SCALE)


@rule("nn.silu")
def silu(graph: GraphBuilder, call: Call) -> Value:
    return graph.binary("mul", call.tensor(0), graph.activation(call.tensor(0), "sigmoid"))


@rule("nn.softplus")
def softplus(graph: GraphBuilder, call: Call) -> Value:
    return activations.softplus(graph, call.tensor(0), call.attrs.beta, call.attrs.threshold)


@rule("clip", limits="a limit that is NaN, or a float known only at run time")
def clip(graph: GraphBuilder, call: Call) -> Value:
    _, low, high = call.args
    if not all(isinstance(limit, int | float | Size) for limit in (low, high)):
        raise not_constant("a limit")
    return activations.clip(graph, call.tensor(0), low, high)


@rule("nn.softmax")
def softmax(graph: GraphBuilder, call: Call) -> Value:
    return activations.softmax(graph, call.tensor(0), call.attrs.axis)


@rule("nn.log_softmax")
def log_softmax(graph: GraphBuilder, call: Call) -> Value:
    return activations.log_softmax(graph, call.tensor(0), call.attrs.axis)


@rule("nn.dropout")
def dropout(graph: GraphBuilder, call: Call) -> list[Value]:
    return activations.dropout(graph, call.tensor(0))
