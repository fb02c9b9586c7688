"""Rules for pooling."""

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops.adaptive_pooling import adaptive_pool
from ...lowering.ops.pooling import AVERAGE_LIMITS, MAX_LIMITS, sliding_pool
from .table import rule


@rule("nn.max_pool1d", "nn.max_pool2d", "nn.max_pool3d", limits=MAX_LIMITS)
def max_pool(graph: GraphBuilder, call: Call) -> Value:
    return sliding_pool(graph, call, "max", ceil="ceil_within_data")


@rule("nn.avg_pool1d", "nn.avg_pool2d", "nn.avg_pool3d", limits=AVERAGE_LIMITS)
def avg_pool(graph: GraphBuilder, call: Call) -> Value:
    return sliding_pool(graph, call, "average", ceil="ceil_within_data")


@rule(*(f"nn.adaptive_avg_pool{count}d" for count in (1, 2, 3)), limits=AVERAGE_LIMITS)
def adaptive_avg_pool(graph: GraphBuilder, call: Call) -> Value:
    return adaptive_pool(graph, call, "average", call.attrs.output_size)
