"""Rules for pooling."""

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops.adaptive_pooling import adaptive_pool
from ...lowering.ops.pooling import AVERAGE_LIMITS, MAX_LIMITS, Kind, sliding_pool
from .table import rule


def _kind(call: Call) -> Kind:
    return "max" if "max" in call.op else "average"


@rule("nn.max_pool1d", "nn.max_pool2d", "nn.max_pool3d", limits=MAX_LIMITS)
@rule("nn.avg_pool1d", "nn.avg_pool2d", "nn.avg_pool3d", limits=AVERAGE_LIMITS)
def sliding(graph: GraphBuilder, call: Call) -> Value:
    return sliding_pool(graph, call, _kind(call), ceil="ceil")


@rule(*(f"nn.adaptive_max_pool{count}d" for count in (1, 2, 3)), limits=MAX_LIMITS)
@rule(*(f"nn.adaptive_avg_pool{count}d" for count in (1, 2, 3)), limits=AVERAGE_LIMITS)
def adaptive(graph: GraphBuilder, call: Call) -> Value:
    return adaptive_pool(graph, call, _kind(call), call.attrs.output_size)


@rule("nn.global_max_pool2d", limits=MAX_LIMITS)
@rule("nn.global_avg_pool2d", limits=AVERAGE_LIMITS)
def whole_image(graph: GraphBuilder, call: Call) -> Value:
    return adaptive_pool(graph, call, _kind(call), (1, 1))
