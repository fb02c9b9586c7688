"""Steers TensorRT around the forms for which it gives wrong values.

Each fault was measured with TensorRT-RTX 1.6 on an H200.
"""

import dataclasses
from collections.abc import Mapping

import numpy as np

from .. import dtypes
from ..subgraph import Dim, Node, Subgraph, Tensor
from ..subgraph import primitives as p
from ..subgraph.dataflow import Dataflow
from ..subgraph.rewriting import constant

_CONVOLUTIONS = (p.Convolution, p.Deconvolution)
# What TensorRT may fuse into a convolution, or see through.
_POINTWISE = (p.Activation, p.Binary, p.Unary, p.Cast, p.Select)
_VIEWS = (p.Reshape, p.Transpose)
_FORMS = (*_VIEWS, p.Cast, p.Broadcast, p.Dequantize)


def safeguarded(subgraph: Subgraph) -> list[list[Node]]:
    """For each node, the nodes to build in its place."""
    return list(map(_Guard(subgraph).replacement, subgraph.nodes))


def has_self_product(subgraph: Subgraph) -> bool:
    makers = Dataflow(subgraph).makers
    return any(_is_self_product(node, makers) for node in subgraph.nodes)


def _is_self_product(node: Node, makers: Mapping[Tensor, Node]) -> bool:
    """In 16 bits, a product of two forms of one tensor, such as x @ x.T, has wrong values."""
    if not isinstance(node.op, p.MatMul):
        return False
    left, right = ([operand] for operand in node.inputs)
    for forms in (left, right):
        while (maker := makers.get(forms[-1])) and isinstance(maker.op, _FORMS):
            forms.append(maker.inputs[0])
    is_low = any(each.dtype != "float32" for each in (*left, *right))
    return left[-1] is right[-1] and is_low and not left[-1].weight


class _Guard:
    def __init__(self, subgraph: Subgraph) -> None:
        self._makers = Dataflow(subgraph).makers
        self._added: list[Node] = []
        # Tensors that a convolution may write itself, and whether axis 1 is still its channels.
        self._convolved: dict[Tensor, bool] = {}
        self._divisions: dict[Tensor, Node] = {}
        self._dequantized: set[Tensor] = set()

    def replacement(self, node: Node) -> list[Node]:
        self._added = []
        op, inputs = node.op, node.inputs
        if isinstance(op, _CONVOLUTIONS):
            self._convolved[node.outputs[0]] = True
            # Fused with its dequantization, an INT8 one failed to build and an FP8 one overflowed.
            inputs = tuple(self._barrier(t) if t in self._dequantized else t for t in inputs)
        elif _is_self_product(node, self._makers):
            inputs = (inputs[0], self._copied(inputs[1]))
        elif isinstance(op, p.Pad) and op.mode == "constant":
            inputs = (self._detached(inputs[0]), *inputs[1:])
        elif isinstance(op, p.Concat):
            keeps_images_whole = op.axis <= 1 and all(self._convolved.get(t, True) for t in inputs)
            inputs = inputs if keeps_images_whole else tuple(map(self._detached, inputs))
        elif op == p.Binary("div") and inputs[0].dtype == "float32":
            self._divisions[node.outputs[0]] = node
        elif op == p.Unary("round") and inputs[0] in self._divisions:
            inputs = (self._refined(inputs[0], *self._divisions[inputs[0]].inputs),)
        if isinstance(op, p.Dequantize) or (
            isinstance(op, _VIEWS) and inputs[0] in self._dequantized
        ):
            self._dequantized.add(node.outputs[0])
        found = [self._convolved[tensor] for tensor in inputs if tensor in self._convolved]
        if found and isinstance(op, (*_POINTWISE, *_VIEWS, p.Concat)):
            self._convolved[node.outputs[0]] = all(found) and not isinstance(op, _VIEWS)
        return [*self._added, dataclasses.replace(node, inputs=inputs)]

    def _copied(self, matrix: Tensor) -> Tensor:
        """A gather of all rows, which TensorRT cannot fuse into the product."""
        maker = self._makers.get(matrix)
        if maker and maker.op == p.Cast("float32") and maker.inputs[0].dtype in dtypes.FLOATS:
            # The cast stays beside the product, which fuses it.
            return self._emit(maker.op, "float32", self._copied(maker.inputs[0]))
        axis = len(matrix.shape) - (1 if matrix.shape[-2] == 1 else 2)
        if isinstance(size := matrix.shape[axis], int):
            indices = constant(np.arange(size, dtype=np.int32))
        else:
            sizes = self._emit(p.Shape(), "int64", matrix, shape=(len(matrix.shape),))
            place = constant(np.array([axis], np.int32))
            count = self._emit(p.Gather("axis", 0), "int64", sizes, place, shape=(1,))
            indices = self._emit(p.Iota(), "int64", count, shape=(size,))
        return self._emit(p.Gather("axis", axis), matrix.dtype, matrix, indices)

    def _detached(self, tensor: Tensor) -> Tensor:
        """To pad or join images, TensorRT lets a convolution write into a window of the result,
        and the kernel misses the window."""
        is_at_risk = tensor in self._convolved and tensor.dtype in dtypes.FLOATS
        return self._barrier(tensor) if is_at_risk else tensor

    def _barrier(self, tensor: Tensor) -> Tensor:
        """A layer that changes no value, and across which TensorRT does not merge layers."""
        return self._binary("max", tensor, _scalar(-np.inf, tensor))

    def _refined(self, quotient: Tensor, dividend: Tensor, divisor: Tensor) -> Tensor:
        """TensorRT multiplies by the reciprocal of a divisor that comes from a reduction, and the
        last bit decides a tie when the quotient is rounded. One Newton step restores it."""
        excess = self._binary("sub", self._binary("mul", quotient, divisor), dividend)
        better = self._binary("sub", quotient, self._binary("div", excess, divisor))
        is_lost = self._emit(p.Unary("isnan"), "bool", better)
        return self._emit(p.Select(), quotient.dtype, is_lost, quotient, better)

    def _binary(self, kind: p.BinaryKind, left: Tensor, right: Tensor) -> Tensor:
        return self._emit(p.Binary(kind), left.dtype, left, right)

    def _emit(
        self, op: p.Primitive, dtype: str, *operands: Tensor, shape: tuple[Dim, ...] | None = None
    ) -> Tensor:
        """By default the result has the shape of the first operand."""
        result = Tensor(dtype, operands[0].shape if shape is None else shape)
        self._added.append(Node(op, operands, (result,)))
        return result


def _scalar(number: float, like: Tensor) -> Tensor:
    return constant(np.full((1,) * len(like.shape), number, dtypes.to_numpy(like.dtype)))
