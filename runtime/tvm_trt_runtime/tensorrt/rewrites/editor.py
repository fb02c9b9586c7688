"""What a rewrite reads a subgraph with, and writes its replacements with."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import dtypes
from ...subgraph import Dim, Node, Subgraph, Tensor
from ...subgraph import primitives as p
from ...subgraph.dataflow import Dataflow, kind
from ...subgraph.rewriting import Rewriter, Rewritten, constant

# It gives the tensor that is to stand for the node's result, or None to leave the node.
Rewrite = Callable[["Editor", Node], Tensor | None]


def edited(subgraph: Subgraph, rewrite: Rewrite, refittable: bool, dtype: str | None) -> Rewritten:
    editor, rewriter = Editor(subgraph, refittable), Rewriter(subgraph)
    aliases: dict[Tensor, Tensor] = {}
    for node in subgraph.nodes:
        parts = editor.added = []
        result = rewrite(editor, node) if dtype in (None, node.outputs[0].dtype) else None
        if result is not None and parts and parts[-1].outputs == (result,):
            parts[-1].outputs = node.outputs
        elif result is not None and node.outputs[0] not in editor.flow.outputs:
            aliases[node.outputs[0]] = aliases.get(result, result)
        else:
            parts = [node]
        for part in parts:
            inputs = tuple(aliases.get(each, each) for each in part.inputs)
            rewriter.add(node, dataclasses.replace(part, inputs=inputs, sources=node.sources))
    return rewriter.finish()


class Editor:
    def __init__(self, subgraph: Subgraph, refittable: bool) -> None:
        self.flow = Dataflow(subgraph)
        self.added: list[Node] = []
        # For a rewrite to leave itself a note for a later node.
        self.notes: dict[Node, Any] = {}
        self._refittable = refittable

    def maker(self, tensor: Tensor, *kinds: str) -> Node | None:
        """The node that makes `tensor`, if it is of one of these kinds and has a single user."""
        node = self.flow.makers.get(tensor)
        return node if node and kind(node) in kinds and self.user(tensor) else None

    def user(self, tensor: Tensor) -> Node | None:
        """The only one."""
        users = self.flow.users[tensor]
        return users[0] if len(users) == 1 and tensor not in self.flow.outputs else None

    def value(self, tensor: Tensor) -> np.ndarray | None:
        """That of a weight that will not be refitted, or of a view of one."""
        if tensor.weight:
            return None if self._refittable and tensor.weight.source else tensor.weight.data
        node = self.flow.makers.get(tensor)
        if not (node and isinstance(node.op, p.Reshape | p.Transpose)):
            return None
        sizes = [size for size in tensor.shape if isinstance(size, int)]
        if len(sizes) < len(tensor.shape) or (data := self.value(node.inputs[0])) is None:
            return None
        if isinstance(node.op, p.Transpose):
            return data.transpose(node.op.order)
        return data.reshape(sizes)

    def emit(
        self, op: p.Primitive, inputs: Sequence[Tensor], shape: Sequence[Dim], dtype: str = ""
    ) -> Tensor:
        result = Tensor(dtype or inputs[0].dtype, tuple(shape))
        self.added.append(Node(op, tuple(inputs), (result,)))
        return result

    def cast(self, tensor: Tensor, dtype: str) -> Tensor:
        return self.emit(p.Cast(dtype), [tensor], tensor.shape, dtype)

    def binary(self, function: p.BinaryKind, tensor: Tensor, operand: Any) -> Tensor:
        """`operand` is a number, or a vector along the last axis."""
        data = np.asarray(operand, dtypes.to_numpy(tensor.dtype))
        data = data.reshape(*[1] * (len(tensor.shape) - 1), -1)
        return self.emit(p.Binary(function), [tensor, constant(data)], tensor.shape)

    def transpose(self, tensor: Tensor, order: Sequence[int]) -> Tensor:
        return self.emit(p.Transpose(tuple(order)), [tensor], [tensor.shape[i] for i in order])

    def reshape(self, tensor: Tensor, shape: Sequence[Dim]) -> Tensor:
        return self.emit(p.Reshape(), [tensor, self._sizes(shape, tensor)], shape)

    def slice(self, tensor: Tensor, axis: int, start: int, count: int) -> Tensor:
        shape, starts = list(tensor.shape), np.zeros(len(tensor.shape), np.int64)
        shape[axis], starts[axis] = count, start
        operands = [tensor, constant(starts), self._sizes(shape, tensor)]
        return self.emit(p.Slice((1,) * len(shape)), operands, shape)

    def pad(self, tensor: Tensor, axis: int, count: int) -> Tensor:
        """With zeros at the end of an axis."""
        shape, after = list(tensor.shape), np.zeros(len(tensor.shape), np.int64)
        shape[axis], after[axis] = self.size(shape[axis], plus=count), count
        zero = np.zeros((), dtypes.to_numpy(tensor.dtype))
        return self.emit(
            p.Pad("constant"), [tensor, *map(constant, (0 * after, after, zero))], shape
        )

    def copy(self, tensor: Tensor, axis: int) -> Tensor:
        """A gather of all of an axis, which TensorRT fuses into no matmul or convolution."""
        indices = constant(np.arange(int(tensor.shape[axis]), dtype=np.int32))
        return self.emit(p.Gather("axis", axis), [tensor, indices], tensor.shape)

    @staticmethod
    def size(size: Dim, times: int = 1, plus: int = 0) -> Dim:
        if isinstance(size, int):
            return size * times + plus
        return size if (times, plus) == (1, 0) else f"({size})*{times}+{plus}"

    def sizes(self, tensor: Tensor) -> Tensor:
        return self.emit(p.Shape(), [tensor], [len(tensor.shape)], "int64")

    def _sizes(self, shape: Sequence[Dim], holder: Tensor) -> Tensor:
        """`holder` has each dynamic size of `shape`."""
        if all(isinstance(size, int) for size in shape):
            return constant(np.array(shape, np.int64))
        held = self.sizes(holder)
        parts = [
            constant(np.array([size], np.int64))
            if isinstance(size, int)
            else self.slice(held, 0, holder.shape.index(size), 1)
            for size in shape
        ]
        return self.emit(p.Concat(0), parts, [len(shape)])
