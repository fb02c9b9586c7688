"""Finds attention: the matmuls around a softmax, and the masks on its scores."""

import functools

from .dataflow import Dataflow, floats, is_move, is_product, is_relayout, kind
from .graph import Node, Tensor

# After these, a very negative score is still one, and softmax gives it no weight.
_KEEPS_MASK = ("add", "sub", "max", "select", "reshape")
_BETWEEN = (*_KEEPS_MASK, "mul", "div", "cast", "broadcast")


class Attention:
    def __init__(self, flow: Dataflow) -> None:
        self._flow, self._nodes = flow, flow.subgraph.nodes
        self._softmaxes = [node.outputs[0] for node in self._nodes if kind(node) == "softmax"]

    @functools.cached_property
    def scores(self) -> set[Tensor]:
        """What is only scaled and masked on its way to a softmax."""
        return self._flow.leading_only_to("softmax", lambda node: kind(node) in _BETWEEN)

    def masks(self) -> dict[Node, Tensor]:
        """The nodes that mask scores, each with its mask."""
        flow, masks = self._flow, {}
        before_softmax = flow.leading_only_to("softmax", lambda node: kind(node) in _KEEPS_MASK)
        computed = flow.downstream((n.outputs[0] for n in self._nodes if is_product(n)), bool)
        for node in self._nodes:
            if kind(node) in _KEEPS_MASK and node.outputs[0] in before_softmax:
                others = [operand for operand in floats(node.inputs) if operand not in computed]
                if len(others) == 1 and node.outputs[0] in computed:
                    masks[node] = others[0]
        return masks

    def matmuls(self) -> set[Node]:
        """Those of two computed tensors that lead to a softmax, or come from one."""
        weights = self._flow.downstream(self._softmaxes, lambda node: kind(node) in _BETWEEN)
        return {
            node
            for node in self._nodes
            if kind(node) == "matmul"
            and (node.outputs[0] in self.scores or node.inputs[0] in weights)
            if not any(self._flow.origin(each, is_relayout).weight for each in node.inputs)
        }

    def probabilities(self) -> set[Tensor]:
        """What lies between a softmax and the matmul that it weights."""
        operands = (node.inputs[0] for node in self._nodes if kind(node) == "matmul")
        flow = self._flow
        return flow.downstream(self._softmaxes, is_move) & flow.upstream(operands, is_move)
