"""Rules for activations, clipping, softmax and dropout."""

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops import activations
from .table import rule


@rule("nn.relu")
def relu(graph: GraphBuilder, call: Call) -> Value:
    return activations.relu(graph, call.tensor(0))


@rule("nn.leaky_relu")
def leaky_relu(graph: GraphBuilder, call: Call) -> Value:
    return graph.activation(call.tensor(0), "leaky_relu", call.attrs.alpha)


@rule("nn.prelu")
def prelu(graph: GraphBuilder, call: Call) -> Value:
    return activations.prelu(graph, call.tensor(0), call.tensor(1), call.attrs.axis)


@rule("clip", limits="a limit that is NaN")
def clip(graph: GraphBuilder, call: Call) -> Value:
    return activations.clip(graph, call.tensor(0), call.attrs.a_min, call.attrs.a_max)


@rule("nn.softmax", "nn.fast_softmax", "nn.log_softmax")
def softmax(graph: GraphBuilder, call: Call) -> Value:
    lower = activations.log_softmax if call.op == "nn.log_softmax" else activations.softmax
    return lower(graph, call.tensor(0), call.attrs.axis)


@rule("nn.dropout")
def dropout(graph: GraphBuilder, call: Call) -> list[Value]:
    return activations.dropout(graph, call.tensor(0))
