"""Finds the subgraphs whose kernels may race, if one starts before the last has ended.

From Hopper on, TensorRT-RTX 1.6 lets a kernel start early, and wait only when it needs its data.
But a product that is fused with a later sum reads that sum's other operand without waiting. In
ResNet-50 that is the projected shortcut, and results were off by up to 5e-2.
"""

from collections.abc import Set

from ..ir import Node, Subgraph, Tensor
from ..ir import primitives as p
from ..ir.dataflow import Dataflow, Test, is_product

_POINTWISE = (p.Activation, p.Binary, p.Unary, p.Cast, p.Select, p.Quantize, p.Dequantize)
_FUSED = (*_POINTWISE, p.Reshape, p.Transpose, p.Broadcast)
# A search gives up after this many nodes, and takes the careful answer.
_HORIZON = 300


def may_race(subgraph: Subgraph, settled: Set[Tensor] = frozenset()) -> bool:
    """`settled` are inputs that no kernel can still be writing."""
    return any(_may_race(each, settled) for each in (subgraph, *subgraph.bodies()))


def _may_race(subgraph: Subgraph, settled: Set[Tensor]) -> bool:
    analysis = _Analysis(subgraph, settled)
    return any(analysis.may_race(n) for n in subgraph.nodes if is_product(n))


def _sums_up(node: Node) -> bool:
    return is_product(node) or isinstance(node.op, p.Reduce)


class _Analysis:
    def __init__(self, subgraph: Subgraph, settled: Set[Tensor]) -> None:
        flow = Dataflow(subgraph)
        self._makers, self._users, self._settled = flow.makers, flow.users, settled
        self._computed = set(subgraph.inputs)
        for node in subgraph.nodes:
            if not self._computed.isdisjoint(node.inputs) and not isinstance(node.op, p.Shape):
                self._computed.update(node.outputs)

    def may_race(self, product: Node) -> bool:
        if not isinstance(product.op, p.MatMul) and self._computed.intersection(product.inputs[1:]):
            return True
        is_of_activations = self._computed.issuperset(product.inputs)
        tail, pending = set(product.outputs), list(product.outputs)
        joins: list[Node] = []
        while pending and len(tail) < _HORIZON:
            for user in self._users[pending.pop()]:
                if isinstance(user.op, p.Softmax) and is_of_activations:
                    # Attention and its mask become one kernel of another kind.
                    return False
                if not isinstance(user.op, _FUSED) or user.outputs[0] in tail:
                    continue
                # What needs a later product or a norm's statistics cannot be fused with this one.
                if not any(self._lies_before(product.outputs[0], t, _sums_up) for t in user.inputs):
                    tail.add(user.outputs[0])
                    pending.append(user.outputs[0])
                    joins.append(user)
        others = {t for node in joins for t in node.inputs if t in self._computed} - tail
        others -= self._settled
        return bool(pending) or not all(self._lies_before(t, product.inputs[0]) for t in others)

    def _lies_before(self, early: Tensor, late: Tensor, has_kernel: Test = is_product) -> bool:
        """Whether `late` needs such a node that needs `early`, so that a kernel lies between."""
        pending = [(late, False)]
        seen: set[tuple[Tensor, bool]] = set()
        for tensor, is_past in pending:
            if tensor is early and is_past:
                return True
            maker = self._makers.get(tensor)
            if maker and (tensor, is_past) not in seen and len(seen) < _HORIZON:
                seen.add((tensor, is_past))
                crossed = is_past or has_kernel(maker)
                pending += [(each, crossed) for each in maker.inputs if each in self._computed]
        return False
