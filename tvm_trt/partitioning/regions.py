"""Groups offloaded steps into the fewest regions, in linear time.

Every step gets the earliest position that its inputs allow: even for TensorRT, odd for TVM. The
steps at one even position form a region. Data only flows to later positions, so no cycle can arise.
Relax's own `MergeCompositeFunctions` is quadratic, and crashes on `match_cast`.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from tvm_trt_runtime.ir import Node, Subgraph

from ..lowering import Value
from ..lowering.extract import Carrier, extract
from ..lowering.reasons import Reason
from ..lowering.values import Producer
from ..options import Options
from .steps import Step, homes_of
from .worth import NO_ARITHMETIC, objection


@dataclass(eq=False)
class Region:
    steps: list[Step]
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    subgraph: Subgraph
    producers: dict[Node, Producer]
    # Its place among the library's partitions, set by the partitioner.
    number: int = -1
    composites: dict[str, int] = field(default_factory=dict)


def schedule(
    steps: Sequence[Step], results: Collection[Value], carrier: Carrier, options: Options
) -> list[Step | Region]:
    """The regions, and the steps that TVM runs, in execution order.

    `results` are the values that the rest of the program reads.
    """
    in_tvm = {step for step in steps if step.reason}
    stages, homes = _stages(steps, in_tvm), homes_of(steps)
    live = _live_steps(steps, results, homes, in_tvm)
    objections = {
        step: reason
        for stage in stages
        if stage[0] not in in_tvm
        if (reason := objection([s for s in stage if s in live], results, options))
        for step in stage
    }
    _send_back(stages, results, objections)
    # The other steps of a region that is not worth an engine move to the regions that use them.
    # Reshapes and casts do so even if TVM runs them too.
    floating = {s for s in objections if s.reason in (None, NO_ARITHMETIC)}
    homeless = {step: index for index, step in enumerate(steps) if step in floating}
    order: list[Step | Region] = []
    wanted = set(results)
    for stage in reversed(stages):
        if stage[0] in in_tvm or stage[0] in objections:
            kept = [step for step in reversed(stage) if step.reason]
            order += kept
            wanted.update(value for step in kept for value in step.operands)
            continue
        made = dict.fromkeys(v for step in stage for v in step.results if homes.get(v) is step)
        outputs = tuple(value for value in made if value in wanted)
        if outputs:
            region = _cut(stage, outputs, homes, floating, carrier)
            region.steps = _adopt(stage, homeless) + stage
            order.append(region)
            wanted.update(region.inputs)
    return order[::-1]


def count_regions(
    steps: Sequence[Step], results: Collection[Value], options: Options, unknown: Collection[Step]
) -> tuple[int, int]:
    """How many regions `schedule` gives if the `unknown` steps compute nothing, and if much."""
    in_tvm = {step for step in steps if step.reason}
    live = _live_steps(steps, results, homes_of(steps), in_tvm)
    wanted, read_by_tvm, least, most = set(results), set(results), 0, 0
    for stage in reversed(_stages(steps, in_tvm)):
        is_tvms = stage[0] in in_tvm
        is_rejected = is_tvms or objection([s for s in stage if s in live], results, options)
        is_read = False
        for step in reversed(stage):
            if is_tvms or (is_rejected and not read_by_tvm.isdisjoint(step.results)):
                read_by_tvm.update(step.operands)
                wanted.update(step.operands)
            if not is_tvms and not wanted.isdisjoint(step.results):
                is_read |= not set(step.results) <= set(step.operands)
                # In an engine, a step that reads only the sizes of an operand does not need it.
                if any(value.needs_data for value in step.results):
                    wanted.update(value for value in step.operands if value.needs_data)
        least += is_read and not is_rejected
        most += is_read and (not is_rejected or any(step in unknown for step in stage))
    return least, most


def _stages(steps: Sequence[Step], in_tvm: Collection[Step]) -> list[list[Step]]:
    positions: dict[Step, int] = {}
    stages: dict[int, list[Step]] = defaultdict(list)
    last_ordered = -1
    for step in steps:
        stays = step in in_tvm
        position = max([last_ordered if stays else 0, *(positions[s] for s in step.after)])
        position += position % 2 != stays
        if stays and step.ordered:
            last_ordered = position
        positions[step] = position
        stages[position].append(step)
    return [stages[position] for position in sorted(stages)]


def _live_steps(
    steps: Sequence[Step],
    results: Collection[Value],
    homes: dict[Value, Step],
    in_tvm: Collection[Step],
) -> set[Step]:
    live = {homes[value] for value in results if value in homes}
    for step in reversed(steps):
        if step in in_tvm or step in live:
            live.update(step.after)
    return live


def _send_back(
    stages: Sequence[Sequence[Step]], results: Collection[Value], objections: dict[Step, Reason]
) -> None:
    """Of the steps that get no engine of their own, TVM runs those whose results it reads."""
    wanted = set(results)
    for step in (step for stage in reversed(stages) for step in reversed(stage)):
        if step in objections and not wanted.isdisjoint(step.results):
            step.reason = objections[step]
        if step.reason:
            wanted.update(step.operands)


def _adopt(stage: Sequence[Step], homeless: dict[Step, int]) -> list[Step]:
    """Take from `homeless` the offloaded steps that `stage` computes. They have their order."""
    adopted, pending = {}, list(stage)
    while pending:
        for step in pending.pop().after:
            if step in homeless:
                adopted[step] = homeless.pop(step)
                pending.append(step)
    return sorted((step for step in adopted if not step.reason), key=adopted.__getitem__)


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
