"""Builds the subgraph that a pass returns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from . import primitives as p
from .graph import Node, Subgraph, Tensor, Weight


class Rewritten(NamedTuple):
    subgraph: Subgraph
    # For each node, the one that it stands for in the subgraph that the pass was given.
    origins: dict[Node, Node]


class Rewriter:
    def __init__(self, subgraph: Subgraph) -> None:
        self._subgraph = subgraph
        self._origins: dict[Node, Node] = {}

    def add(self, origin: Node, node: Node | None = None) -> None:
        self._origins[node or origin] = origin

    def emit(
        self, origin: Node, op: p.Primitive, inputs: Sequence[Tensor], dtype: str, name: str = ""
    ) -> Tensor:
        """Add a node whose result has the shape of its first operand."""
        result = Tensor(dtype, inputs[0].shape, name=name)
        self.add(origin, Node(op, tuple(inputs), (result,), origin.sources))
        return result

    def finish(self, outputs: Sequence[Tensor] | None = None) -> Rewritten:
        old = self._subgraph
        results = old.outputs if outputs is None else tuple(outputs)
        subgraph = pruned(Subgraph(old.inputs, tuple(self._origins), results, old.bounds))
        return Rewritten(subgraph, {node: self._origins[node] for node in subgraph.nodes})


def pruned(subgraph: Subgraph) -> Subgraph:
    """Without the nodes that no output needs."""
    needed, nodes = set(subgraph.outputs), []
    for node in reversed(subgraph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            nodes.append(node)
    return Subgraph(subgraph.inputs, tuple(nodes[::-1]), subgraph.outputs, subgraph.bounds)


def constant(data: np.ndarray, parent: Weight | None = None, *transforms: str) -> Tensor:
    """A weight. One made from `parent` keeps that one's name and history."""
    source, history = (parent.source, parent.transforms) if parent else (None, ())
    data = np.asarray(data)
    return Tensor(data.dtype.name, data.shape, Weight(data, source, (*history, *transforms)))
