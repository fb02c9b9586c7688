"""What passes ask about a subgraph: who makes and uses a tensor, and what kind a node is."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from . import primitives as p
from .dtypes import FLOATS
from .graph import Node, Subgraph, Tensor, Weight

# The orders that transpose an image to have its channels last, and back.
CHANNELS_LAST, CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)

Test = Callable[[Node], bool]

_MOVES = (
    p.Reshape, p.Transpose, p.Broadcast, p.Slice, p.Pad, p.Concat, p.Gather, p.Scatter, p.Select,
)  # fmt: skip


def kind(node: Node) -> str:
    """The name of a pointwise function, as in "add" or "tanh", and else of the primitive."""
    op = node.op
    return op.kind if isinstance(op, p.Unary | p.Binary | p.Activation) else op.name


def is_move(node: Node) -> bool:
    return isinstance(node.op, _MOVES)


def is_view(node: Node) -> bool:
    return isinstance(node.op, p.Reshape | p.Transpose)


def keeps_bytes(node: Node) -> bool:
    if isinstance(node.op, p.Transpose):
        units = {axis for axis, size in enumerate(node.inputs[0].shape) if size == 1}
        moved = [axis for axis in node.op.order if axis not in units]
        return moved == sorted(moved)
    return isinstance(node.op, p.Reshape)


def is_convolution(node: Node) -> bool:
    return isinstance(node.op, p.Convolution | p.Deconvolution)


def is_relayout(node: Node) -> bool:
    return isinstance(node.op, p.Reshape | p.Transpose | p.Broadcast)


def is_product(node: Node) -> bool:
    return isinstance(node.op, p.MatMul | p.Convolution | p.Deconvolution)


def is_pointwise(node: Node) -> bool:
    return isinstance(node.op, p.Activation | p.Binary | p.Unary | p.Cast | p.Select)


def is_dynamic(tensor: Tensor) -> bool:
    return any(isinstance(size, str) for size in tensor.shape)


def decides_on_host(subgraph: Subgraph) -> bool:
    """Whether TensorRT picks the next kernels as it runs, which it refuses in a CUDA graph."""
    return bool(subgraph.bodies())


def may_not_end(subgraph: Subgraph) -> bool:
    """Whether it has a loop that only its data ends, which a made-up input may never do."""
    ops = (node.op for part in (subgraph, *subgraph.bodies()) for node in part.nodes)
    return any(isinstance(op, p.Loop) and op.stops_early for op in ops)


def floats(tensors: Iterable[Tensor]) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor.dtype in FLOATS]


def scalar_of(tensor: Tensor) -> float | None:
    weight = tensor.weight
    return float(weight.data.reshape(())) if weight and weight.data.size == 1 else None


class Dataflow:
    def __init__(self, subgraph: Subgraph) -> None:
        self.subgraph = subgraph
        self.outputs = set(subgraph.outputs)
        self.makers = {tensor: node for node in subgraph.nodes for tensor in node.outputs}
        # The nodes that read a tensor's values, and not just its shape.
        self.users: dict[Tensor, list[Node]] = defaultdict(list)
        for node in subgraph.nodes:
            if not isinstance(node.op, p.Shape):
                for tensor in dict.fromkeys(node.inputs):
                    self.users[tensor].append(node)

    def only_user(self, tensor: Tensor) -> Node | None:
        users = self.users[tensor]
        return users[0] if len(users) == 1 and tensor not in self.outputs else None

    def stored(self, tensor: Tensor) -> Weight | None:
        """The weight that `tensor` is, or is a view of."""
        maker = self.makers.get(tensor)
        if not (maker and is_view(maker)) or is_dynamic(tensor):
            return tensor.weight
        if (weight := self.stored(maker.inputs[0])) is None:
            return None
        if isinstance(maker.op, p.Transpose):
            data = weight.data.transpose(maker.op.order)
        else:
            data = weight.data.reshape([*map(int, tensor.shape)])
        return Weight(data, weight.source, (*weight.transforms, maker.op.name))

    def downstream(self, starts: Iterable[Tensor], through: Test) -> set[Tensor]:
        """`starts`, and the floats that are computed from them by nodes that pass the test."""
        found = set(starts)
        for node in self.subgraph.nodes:
            if not found.isdisjoint(node.inputs) and through(node):
                found.update(floats(node.outputs))
        return found

    def upstream(self, starts: Iterable[Tensor], through: Test) -> set[Tensor]:
        """`starts`, and the floats that they are computed from by nodes that pass the test."""
        found = set(starts)
        for node in reversed(self.subgraph.nodes):
            if not found.isdisjoint(node.outputs) and through(node):
                found.update(floats(node.inputs))
        return found

    def leading_only_to(self, end: str, through: Test) -> set[Tensor]:
        """The results whose every path runs through nodes that pass the test, to an `end`."""
        found: set[Tensor] = set()
        for node in reversed(self.subgraph.nodes):
            result = node.outputs[0]
            if result not in self.outputs and all(
                kind(user) == end or (user.outputs[0] in found and through(user))
                for user in self.users[result]
            ):
                found.update(floats([result]))
        return found

    def epilogue(self, tensor: Tensor) -> list[Node]:
        """The pointwise nodes that follow, which may be fused into the kernel that makes it."""
        reached = [tensor]
        seen: dict[Node, None] = {}
        for each in reached:
            for user in self.users[each]:
                if user not in seen and (is_pointwise(user) or is_relayout(user)):
                    seen[user] = None
                    reached.append(user.outputs[0])
        return list(seen) if any(map(is_pointwise, seen)) else []

    def origin(self, tensor: Tensor, through: Test) -> Tensor:
        """Follows first operands back, for as long as nodes pass the test."""
        while (maker := self.makers.get(tensor)) and through(maker):
            tensor = maker.inputs[0]
        return tensor
