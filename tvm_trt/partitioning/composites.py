"""Matches the composite patterns of a rule set, in one pass over the steps."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from ..lowering import GraphBuilder, Unsupported, Value
from ..lowering.rules import Composite
from .steps import Step


def apply_composites(
    steps: Sequence[Step], results: Collection[Value], composites: Sequence[Composite]
) -> None:
    users: dict[Value, list[Step | None]] = defaultdict(list)
    for value in results:
        users[value].append(None)
    for step in steps:
        for value in step.operands:
            users[value].append(step)
    for step in steps:
        for composite in composites:
            chain = _chain_from(step, composite, users)
            if len(chain) >= composite.required and _relower(chain, composite):
                step.composite = composite.name
                break


def _chain_from(
    first: Step, composite: Composite, users: Mapping[Value, Sequence[Step | None]]
) -> list[Step]:
    chain: list[Step] = []
    step: Step | None = first
    for ops in composite.links:
        if step is None or step.op not in ops or step.reason or not step.results:
            break
        chain.append(step)
        following = users[step.results[0]]
        step = following[0] if len(following) == 1 else None
    return chain


def _relower(chain: Sequence[Step], composite: Composite) -> bool:
    fused = chain[: composite.required]
    graph = GraphBuilder(*dict.fromkeys(step.name for step in fused))
    try:
        replacement = composite.lower(graph, [step.results[0] for step in fused])
    except Unsupported:
        return False
    # Later calls already point at the old result, so its producer changes in place.
    old, (*inner, new) = fused[-1].results[0].producer, graph.producers
    assert old and new is replacement.producer
    fused[-1].producers = [*inner, *fused[-1].producers]
    old.op, old.inputs, old.sources = new.op, new.inputs, new.sources
    return True
