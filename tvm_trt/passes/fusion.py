"""Replaces each group of nodes that a function recognises by one node."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tvm_trt_runtime.subgraph import Node, Subgraph, Tensor, Weight
from tvm_trt_runtime.subgraph import primitives as p
from tvm_trt_runtime.subgraph.dataflow import Dataflow
from tvm_trt_runtime.subgraph.rewriting import Rewriter, Rewritten


class Fusion(NamedTuple):
    """`op` of `operands` gives the result of the last of `nodes`."""

    nodes: Sequence[Node]
    op: p.Primitive
    operands: tuple[Tensor, ...]


Matcher = Callable[[Dataflow, Node], Fusion | None]


def fuse(subgraph: Subgraph, matchers: Sequence[Matcher]) -> tuple[Rewritten, list[Weight]]:
    """Also returns the weights whose values the new nodes stand for.

    Those stay in the subgraph too, if an inner result of a group has another user.
    """
    flow, rewriter = Dataflow(subgraph), Rewriter(subgraph)
    found = (match(flow, node) for node in subgraph.nodes for match in matchers)
    fusions = {fusion.nodes[-1]: fusion for fusion in found if fusion}
    taken_in: list[Weight] = []
    for node in subgraph.nodes:
        if node not in fusions:
            rewriter.add(node)
            continue
        group, op, operands = fusions[node]
        sources = tuple(dict.fromkeys(name for each in group for name in each.sources))
        rewriter.add(node, Node(op, operands, node.outputs, sources))
        taken_in += [t.weight for n in group for t in n.inputs if t.weight and t not in operands]
    return rewriter.finish(), taken_in


def computed_operand(node: Node) -> Tensor:
    """The first that is not a weight, if there is one."""
    return min(node.inputs, key=lambda operand: operand.weight is not None)
