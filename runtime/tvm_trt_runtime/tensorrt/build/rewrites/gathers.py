"""TensorRT fuses a gather with the arithmetic on its indices, which each element then repeats."""

import math

import numpy as np

from ....ir import Node, Tensor
from ....ir import primitives as p
from ....ir.dataflow import is_dynamic
from ....ir.patterns import either, op
from ....ir.rewriter import Editor, PassContext, constant, rewrite
from .attention import LARGEST_COMPUTED, LARGEST_STORED, constant_value, without_repetitions

_GATHER = either(op("transpose", op("gather")), op("gather"))


@rewrite("gather", dtype="float16")
def store_indices(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """Those that follow from weights, as the relative positions of attention do.

    If each matrix of a stack has the same ones, they become places in the flattened matrix.
    """
    if not (found := editor.match(_GATHER, node.outputs[0])):
        return None
    gather = found.nodes[-1]
    assert isinstance(gather.op, p.Gather)
    (data, indices), rank = gather.inputs, len(gather.inputs[0].shape)
    if any(map(is_dynamic, gather.inputs)) or not 0 < _count(indices) <= LARGEST_COMPUTED:
        return None
    if _count(data) >= 2**31 or (value := constant_value(editor, indices)) is None:
        return None
    is_turned = node.op == p.Transpose((*range(rank - 2), rank - 1, rank - 2))
    is_stack = gather.op == p.Gather("elements", rank - 1) and rank > 2
    if is_stack and data.shape[:-1] == indices.shape[:-1] and (node is gather or is_turned):
        first = without_repetitions(value, range(rank - 2))
        if set(first.shape[:-2]) == {1} and first.size <= LARGEST_STORED:
            rows, width = map(int, data.shape[-2:])
            places = first.reshape(rows, -1) + width * np.arange(rows)[:, None]
            flat = editor.reshape(data, [*data.shape[:-2], rows * width])
            operands = [flat, _stored(editor, places.T if is_turned else places)]
            return editor.emit(p.Gather("axis", rank - 2), operands, node.outputs[0].shape)
    if node is not gather or editor.stored(indices) or value.size > LARGEST_STORED:
        return None
    return editor.with_operands(node, [data, _stored(editor, value)])


def _count(tensor: Tensor) -> int:
    return math.prod(map(int, tensor.shape))


def _stored(editor: Editor[PassContext], indices: np.ndarray) -> Tensor:
    """Layers with equal indices share them."""
    narrow = indices.astype(np.int32, order="C")
    stored: Tensor = editor.notes.setdefault((narrow.shape, narrow.tobytes()), constant(narrow))
    return stored
