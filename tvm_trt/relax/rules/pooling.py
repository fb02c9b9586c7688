"""Rules for pooling."""

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops.pooling import AVERAGE_LIMITS, MAX_LIMITS, sliding_pool
from .table import rule


@rule("nn.max_pool1d", "nn.max_pool2d", "nn.max_pool3d", limits=MAX_LIMITS)
@rule("nn.avg_pool1d", "nn.avg_pool2d", "nn.avg_pool3d", limits=AVERAGE_LIMITS)
def sliding(graph: GraphBuilder, call: Call) -> Value:
    return sliding_pool(graph, call, ceil="ceil_within_data")
