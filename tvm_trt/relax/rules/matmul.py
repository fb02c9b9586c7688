"""Rules for matmuls."""

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops.einsum import einsum
from ...lowering.ops.matmul import LIMITS, matmul
from .table import rule


@rule("matmul", limits=LIMITS)
def relax_matmul(graph: GraphBuilder, call: Call) -> Value:
    return matmul(graph, call.tensor(0), call.tensor(1), call.dtype)


@rule("outer")
def outer(graph: GraphBuilder, call: Call) -> Value:
    return graph.binary("mul", graph.unsqueeze(call.tensor(0), 1), call.tensor(1))


@rule("einsum", limits=LIMITS)
def relax_einsum(graph: GraphBuilder, call: Call) -> Value:
    return einsum(graph, call.attrs.subscripts, call.tensors(0))
