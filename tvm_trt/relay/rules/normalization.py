"""Rules for normalizations."""

from tvm_trt_runtime.ir.dtypes import FLOATS

from ...lowering import Call, GraphBuilder, Value
from ...lowering.builder import normalize_axis
from ...lowering.ops import normalization as norms
from .table import rule


def _operands(call: Call) -> tuple[Value, Value | None, Value | None]:
    scale = call.tensor(1) if call.attrs.scale else None
    return call.tensor(0, FLOATS), scale, call.tensor(2) if call.attrs.center else None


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
    data, axes = call.tensor(0, FLOATS), call.attrs.axis
    return norms.l2_normalize(
        graph, data, range(data.rank) if axes is None else axes, call.attrs.eps
    )


@rule("nn.lrn", limits="a window of even size")
def lrn(graph: GraphBuilder, call: Call) -> Value:
    attrs = call.attrs
    return norms.local_response_norm(
        graph, call.tensor(0, FLOATS), attrs.axis, attrs.size, attrs.alpha, attrs.beta, attrs.bias
    )
