"""Patterns of nodes, matched backwards from a result.

`op("mul", "x", scalar("factor"))` matches a product of any tensor and a number, in either order.
A name stands for one tensor wherever it occurs in a pattern.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from .dataflow import Dataflow, kind, scalar_of
from .graph import Node, Tensor
from .primitives import Primitive

_COMMUTATIVE = ("add", "mul", "and")


class Match(NamedTuple):
    tensors: dict[str, Tensor]
    # Users come before their operands.
    nodes: tuple[Node, ...]


# Each way in which a tensor extends a match.
Matcher = Callable[[Dataflow, Tensor, Match], Iterator[Match]]
Pattern = Matcher | str


def match(flow: Dataflow, pattern: Pattern, tensor: Tensor) -> Match | None:
    return next(_matcher(pattern)(flow, tensor, Match({}, ())), None)


def any_tensor(name: str, where: Callable[[Tensor], object] = bool) -> Matcher:
    def matches(flow: Dataflow, tensor: Tensor, found: Match) -> Iterator[Match]:
        if found.tensors.get(name, tensor) is tensor and where(tensor):
            yield Match({**found.tensors, name: tensor}, found.nodes) if name else found

    return matches


def weight(name: str) -> Matcher:
    return any_tensor(name, lambda tensor: tensor.weight)


def scalar(name: str) -> Matcher:
    return any_tensor(name, lambda tensor: scalar_of(tensor) is not None)


def op(what: str | Primitive, *operands: Pattern, name: str = "", shared: bool = False) -> Matcher:
    """The result of a node of this kind, or of just this primitive, by its leading operands.

    Inside a pattern it must have no other user, unless it is `shared`.
    """
    named, parts = any_tensor(name), list(map(_matcher, operands))

    def matches(flow: Dataflow, tensor: Tensor, found: Match) -> Iterator[Match]:
        node = flow.makers.get(tensor)
        if not node or what not in (kind(node), node.op):
            return
        if found.nodes and not (shared or flow.only_user(tensor)):
            return
        orders = [node.inputs, node.inputs[::-1]] if kind(node) in _COMMUTATIVE else [node.inputs]
        for start in named(flow, tensor, Match(found.tensors, (*found.nodes, node))):
            for inputs in orders:
                yield from _each(flow, parts, inputs, start)

    return matches


def either(*patterns: Pattern) -> Matcher:
    choices = list(map(_matcher, patterns))
    return lambda *arguments: (found for choice in choices for found in choice(*arguments))


def optional(what: str | Primitive, inner: Pattern, *others: Pattern) -> Matcher:
    return either(op(what, inner, *others), inner)


def behind(kinds: Sequence[str], inner: Pattern) -> Matcher:
    """`inner`, after any number of nodes of these kinds."""
    steps = either(inner, *(op(each, lambda *arguments: steps(*arguments)) for each in kinds))
    return steps


def _matcher(pattern: Pattern) -> Matcher:
    return any_tensor(pattern) if isinstance(pattern, str) else pattern


def _each(
    flow: Dataflow, parts: Sequence[Matcher], tensors: Sequence[Tensor], found: Match
) -> Iterator[Match]:
    if not parts:
        yield found
        return
    for extended in parts[0](flow, tensors[0], found):
        yield from _each(flow, parts[1:], tensors[1:], extended)
