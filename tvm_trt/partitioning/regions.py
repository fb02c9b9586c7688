"""Groups offloaded steps into the fewest regions, in linear time.

Every step gets the earliest position that its inputs allow: even for TensorRT, odd for TVM. The
steps at one even position form a region. Data only flows to later positions, so no cycle can arise.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tvm_trt_runtime.subgraph import Node, Subgraph
from tvm_trt_runtime.subgraph import primitives as p

from ..lowering import Value
from ..lowering.extract import Carrier, extract
from ..lowering.values import Producer, SizeVector
from .steps import Step

NO_ARITHMETIC = "its region only reshapes, casts or copies, which is not worth an engine"


@dataclass(eq=False)
class Region:
    steps: list[Step]
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    subgraph: Subgraph
    producers: dict[Node, Producer]
    # Its place among the library's partitions, set by the partitioner.
    number: int = -1


def schedule(
    steps: Sequence[Step], results: Collection[Value], carrier: Carrier
) -> list[Step | Region]:
    """The regions, and the steps that TVM runs, in execution order.

    `results` are the values that the rest of the program reads.
    """
    stages = _stages(steps)
    homes: dict[Value, Step] = {}
    for step in steps:
        homes.update({value: step for value in step.results if value not in step.operands})
    live = _live_steps(steps, results, homes)
    # The steps of a region that is not worth an engine are repeated in the regions that use them.
    floating = {
        step
        for stage in stages
        if not stage[0].reason and not _has_arithmetic([s for s in stage if s in live], results)
        for step in stage
    }
    order: list[Step | Region] = []
    wanted, wanted_by_tvm = set(results), set(results)
    for stage in reversed(stages):
        if stage[0].reason or stage[0] in floating:
            for step in reversed(stage):
                if step.reason or not wanted_by_tvm.isdisjoint(step.results):
                    step.reason = step.reason or NO_ARITHMETIC
                    order.append(step)
                    wanted.update(step.operands)
                    wanted_by_tvm.update(step.operands)
            continue
        made = dict.fromkeys(v for step in stage for v in step.results if homes.get(v) is step)
        outputs = tuple(value for value in made if value in wanted)
        if outputs:
            region = _cut(stage, outputs, homes, floating, carrier)
            order.append(region)
            wanted.update(region.inputs)
    return order[::-1]


def _stages(steps: Sequence[Step]) -> list[list[Step]]:
    positions: dict[Step, int] = {}
    stages: dict[int, list[Step]] = defaultdict(list)
    last_ordered = -1
    for step in steps:
        in_tvm = step.reason is not None
        position = max([last_ordered if in_tvm else 0, *(positions[s] for s in step.after)])
        position += position % 2 != in_tvm
        if step.ordered:
            last_ordered = position
        positions[step] = position
        stages[position].append(step)
    return [stages[position] for position in sorted(stages)]


def _live_steps(
    steps: Sequence[Step], results: Collection[Value], homes: dict[Value, Step]
) -> set[Step]:
    live = {homes[value] for value in results if value in homes}
    for step in reversed(steps):
        if step.reason or step in live:
            live.update(step.after)
    return live


def _has_arithmetic(steps: Sequence[Step], results: Collection[Value]) -> bool:
    """Work on weights and sizes alone counts only where the program returns it."""
    returned = any(not v.needs_data and v in results for step in steps for v in step.results)
    return any(
        returned or producer.outputs[0].needs_data
        for step in steps
        for producer in step.producers
        if not isinstance(producer.op, p.Cast | p.Reshape | SizeVector)
    )


def _cut(
    stage: list[Step],
    outputs: tuple[Value, ...],
    homes: dict[Value, Step],
    floating: set[Step],
    carrier: Carrier,
) -> Region:
    members = set(stage)

    def is_input(value: Value) -> bool:
        home = homes.get(value)
        return bool(home and value.needs_data and home not in members and home not in floating)

    cut = extract(outputs, is_input, carrier)
    return Region(stage, cut.inputs, outputs, cut.subgraph, cut.producers)
