"""Steers TensorRT around the forms for which it gives wrong values.

Each fault was measured with TensorRT-RTX 1.6 on an H200.
"""

import dataclasses

import numpy as np

from .. import dtypes
from ..subgraph import Node, Subgraph, Tensor, Weight
from ..subgraph import primitives as p

_CONVOLUTIONS = (p.Convolution, p.Deconvolution)
# What TensorRT may fuse into a convolution, or see through.
_POINTWISE = (p.Activation, p.Binary, p.Unary, p.Cast, p.Select)
_VIEWS = (p.Reshape, p.Transpose)


def safeguarded(subgraph: Subgraph) -> list[list[Node]]:
    """For each node, the nodes to build in its place."""
    return list(map(_Guard().replacement, subgraph.nodes))


class _Guard:
    def __init__(self) -> None:
        self._added: list[Node] = []
        # Tensors that a convolution may write itself, and whether axis 1 is still its channels.
        self._convolved: dict[Tensor, bool] = {}
        self._divisions: dict[Tensor, Node] = {}
        self._dequantized: set[Tensor] = set()
        # The tensor that each cast or view shows.
        self._roots: dict[Tensor, Tensor] = {}

    def replacement(self, node: Node) -> list[Node]:
        self._added = []
        op, inputs = node.op, node.inputs
        if isinstance(op, _CONVOLUTIONS):
            self._convolved[node.outputs[0]] = True
            # Fused with its dequantization, an INT8 one failed to build and an FP8 one overflowed.
            inputs = tuple(self._barrier(t) if t in self._dequantized else t for t in inputs)
        elif isinstance(op, p.MatMul) and self._may_be_confused(*inputs):
            inputs = (inputs[0], self._barrier(inputs[1]))
        elif isinstance(op, (p.Cast, *_VIEWS)):
            self._roots[node.outputs[0]] = self._roots.get(inputs[0], inputs[0])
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

    def _may_be_confused(self, left: Tensor, right: Tensor) -> bool:
        """Given two forms of one square matrix, a product may read the second transposed."""
        rows, columns = right.shape[-2:]
        may_be_square = rows == columns or isinstance(rows, str) or isinstance(columns, str)
        have_one_root = self._roots.get(left, left) is self._roots.get(right, right)
        return may_be_square and have_one_root and left is not right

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

    def _emit(self, op: p.Primitive, dtype: str, *operands: Tensor) -> Tensor:
        """The result has the shape of the first operand."""
        result = Tensor(dtype, operands[0].shape)
        self._added.append(Node(op, operands, (result,)))
        return result


def _scalar(number: float, like: Tensor) -> Tensor:
    data = np.full((1,) * len(like.shape), number, dtypes.to_numpy(like.dtype))
    return Tensor(like.dtype, data.shape, Weight(data))
