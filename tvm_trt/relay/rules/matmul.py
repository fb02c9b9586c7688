"""Rules for matmuls."""

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops.einsum import einsum
from ...lowering.ops.matmul import LIMITS, matmul
from .table import rule


@rule("nn.dense", limits=LIMITS)
def dense(graph: GraphBuilder, call: Call) -> Value:
    return matmul(graph, call.tensor(0), call.tensor(1), call.dtype, transpose_right=True)


@rule("nn.matmul", "nn.batch_matmul", limits=LIMITS)
def nn_matmul(graph: GraphBuilder, call: Call) -> Value:
    flags = bool(call.attrs.transpose_a), bool(call.attrs.transpose_b)
    return matmul(graph, call.tensor(0), call.tensor(1), call.dtype, *flags)


@rule("einsum", limits=LIMITS)
def relay_einsum(graph: GraphBuilder, call: Call) -> Value:
    return einsum(graph, call.attrs.equation, call.tensors(0))
