"""Rules for normalizations.

TVM's compiled layer, group and instance norms ignore the flags `scale` and `center`. So do these.
"""

from tvm_trt_runtime.ir.dtypes import FLOATS

from ...lowering import Call, GraphBuilder, Value
from ...lowering.builder import normalize_axis
from ...lowering.ops import normalization as norms
from .table import rule


def _operands(call: Call) -> tuple[Value, norms.Affine]:
    return call.tensor(0, FLOATS), (call.tensor(1), call.tensor(2))


@rule("nn.batch_norm")
def batch_norm(graph: GraphBuilder, call: Call) -> list[Value]:
    attrs = call.attrs
    data, (gamma, beta) = _operands(call)
    statistics = moving = [call.tensor(3), call.tensor(4)]
    if attrs.training:
        channel = normalize_axis(attrs.axis, data.rank)
        axes = [axis for axis in range(data.rank) if axis != channel]
        mean, _, variance = norms.moments(graph, data, axes)
        statistics = [graph.squeeze(each, *axes) for each in (mean, variance)]
        moving = [
            graph.binary(
                "add",
                graph.binary("mul", old, 1 - attrs.momentum),
                graph.cast(graph.binary("mul", new, attrs.momentum), old.dtype),
            )
            for old, new in zip(moving, statistics, strict=True)
        ]
    affine = gamma if attrs.scale else None, beta if attrs.center else None
    result = norms.batch_norm(graph, data, affine, statistics, attrs.axis, attrs.epsilon)
    return [result, *moving]


@rule("nn.layer_norm")
def layer_norm(graph: GraphBuilder, call: Call) -> Value:
    return norms.layer_norm(graph, *_operands(call), call.attrs.axes, call.attrs.epsilon)


@rule("nn.group_norm")
def group_norm(graph: GraphBuilder, call: Call) -> Value:
    attrs = call.attrs
    return norms.group_norm(
        graph, *_operands(call), attrs.channel_axis, attrs.axes, attrs.epsilon, attrs.num_groups
    )


@rule("nn.instance_norm")
def instance_norm(graph: GraphBuilder, call: Call) -> Value:
    attrs = call.attrs
    return norms.instance_norm(
        graph, *_operands(call), attrs.channel_axis, attrs.axes, attrs.epsilon
    )


@rule("nn.rms_norm")
def rms_norm(graph: GraphBuilder, call: Call) -> Value:
    data, scale = call.tensor(0, FLOATS), call.tensor(1)
    return norms.rms_norm(graph, data, scale, call.attrs.axes, call.attrs.epsilon)
