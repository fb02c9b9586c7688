"""Groups the calls that a region's results are computed from into composites, for its body."""

import functools
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from ..lowering import Call, Value
from ..partitioning import Partitioner, Region, Step
from ..partitioning.table import pattern_name


class Composite(NamedTuple):
    name: str
    steps: list[Step]
    calls: list[Call]
    # What it reads from outside, each with its position.
    operands: dict[Value, int]

    def signature(self) -> Hashable:
        """Equal for composites that one function can stand for."""
        return tuple(
            (call.op, repr(call.attrs), _masked(call.args, self.operands), call.results)
            for call in self.calls
        )


def _masked(argument: Any, positions: Mapping[Value, int]) -> Hashable:
    if isinstance(argument, Value):
        return positions.get(argument), argument.dtype, argument.shape
    if isinstance(argument, tuple):
        return tuple([_masked(each, positions) for each in argument])
    return type(argument).__name__, argument


def composites_of(region: Region, partitioner: Partitioner) -> Iterator[Composite]:
    """In order. An operand that is no input, weight or earlier result is read for its shape."""
    steps, table = _steps_of(region, partitioner), partitioner.table
    uses = Counter([*region.outputs, *(value for step in steps for value in step.operands)])
    # By their last steps, whose order is one of execution.
    groups: dict[Step, tuple[tuple[str, ...], list[Step]]] = {}
    for step in steps:
        ops, members = (step.op or "",), [step]
        for value in step.operands:
            head = groups.get(partitioner.homes.get(value, step))
            if head and uses[value] == 1 and head[0] + ops in table.chains:
                del groups[head[1][-1]]
                groups[step] = head[0] + ops, head[1] + members
                break
        else:
            groups[step] = ops, members
    names = functools.cache(functools.partial(pattern_name, table.request.codegen))
    for chain, members in groups.values():
        inner = [step.results[0] for step in members[:-1]]
        outer = dict.fromkeys(v for step in members for v in step.operands if v not in inner)
        yield Composite(
            names(chain),
            members,
            [partitioner.call_of(step) for step in members],
            {value: position for position, value in enumerate(outer)},
        )


def _steps_of(region: Region, partitioner: Partitioner) -> list[Step]:
    """Unlike `region.steps`, these include the work on weights and sizes that regions repeat."""
    found: set[Step] = set()
    inputs, pending = set(region.inputs), list(region.outputs)
    while pending:
        value = pending.pop()
        step = partitioner.homes.get(value)
        if step and step not in found and value not in inputs:
            found.add(step)
            reads_data = any(result.needs_data for result in step.results)
            pending += (
                step.operands if reads_data else [v for v in step.operands if not v.needs_data]
            )
    return sorted(found, key=partitioner.lowered.__getitem__)
