"""Rules for pooling."""

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops.adaptive_pooling import adaptive_pool
from ...lowering.ops.pooling import AVERAGE_LIMITS, MAX_LIMITS, sliding_pool
from .table import rule


@rule("nn.max_pool1d", "nn.max_pool2d", "nn.max_pool3d", limits=MAX_LIMITS)
@rule("nn.avg_pool1d", "nn.avg_pool2d", "nn.avg_pool3d", limits=AVERAGE_LIMITS)
def sliding(graph: GraphBuilder, call: Call) -> Value:
    return sliding_pool(graph, call, ceil="ceil")


rule(*(f"nn.adaptive_max_pool{count}d" for count in (1, 2, 3)), limits=MAX_LIMITS)(adaptive_pool)
rule("nn.global_max_pool2d", limits=MAX_LIMITS)(adaptive_pool)
rule("nn.global_avg_pool2d", limits=AVERAGE_LIMITS)(adaptive_pool)
