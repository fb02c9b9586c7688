"""Rules for pointwise arithmetic."""

from ...lowering import Call, GraphBuilder, Value
from .table import rule


@rule("add")
def add(graph: GraphBuilder, call: Call) -> Value:
    return graph.binary("add", call.tensor(0), call.tensor(1))


@rule("nn.relu")
def relu(graph: GraphBuilder, call: Call) -> Value:
    return graph.activation(call.tensor(0), "relu")
