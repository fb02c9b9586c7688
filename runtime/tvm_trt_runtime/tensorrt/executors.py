"""Makes a partition's executor: with buckets where its axes can be padded, and else without."""

from dataclasses import replace

from ..buckets import Bucketing, Given, plan_buckets
from ..buffers import Executor
from ..cuda.stream_state import StreamStates
from ..ir import Subgraph
from .bucketed import BucketedExecutor
from .decoding import DecodingExecutor, decodes
from .executor import TensorRtExecutor
from .plan_source import PlanSource
from .split import SplitExecutor, may_be_split


def executor_for(
    subgraph: Subgraph, source: PlanSource, states: StreamStates, buckets: Given
) -> Executor:
    def padded(each: Subgraph) -> Bucketing | None:
        return plan_buckets(each, buckets).bucketing

    def exact(each: Subgraph, reason: str) -> TensorRtExecutor:
        return TensorRtExecutor(
            each, source.without_engine(reason) if source.embedded else source, states
        )

    # An engine in the library is used as it was built.
    built_for = source.embedded.record.padded if source.embedded else None
    is_exact = built_for == () or (source.engine_per_size and not built_for)
    bucketing = None if is_exact else padded(subgraph)
    if built_for and built_for != (bucketing.padded_labels if bucketing else ()):
        source = source.without_engine("it was built with other axes padded")
    if bucketing is None:
        make = DecodingExecutor if decodes(subgraph, source) else TensorRtExecutor
        whole = make(subgraph, source, states)
        is_split = may_be_split(subgraph, source)
        return SplitExecutor(subgraph, source, states, whole) if is_split else whole
    engines = TensorRtExecutor(bucketing.subgraph, replace(source, engine_per_size=False), states)
    return BucketedExecutor(subgraph, bucketing, engines, states, padded, exact)
