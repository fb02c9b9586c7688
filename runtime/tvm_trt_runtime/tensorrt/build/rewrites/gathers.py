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
# Narrower rows, as of a bias for each head, are gathered fast enough.
_ROW = 64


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


@rewrite("gather", dtype="float16")
def gather_whole_rows(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """For an embedding. Only as GatherND does it read more than one element at a time."""
    if node.op != p.Gather("axis", 0) or is_dynamic(node.outputs[0]):
        return None
    table, indices = node.inputs
    is_table = editor.stored(table) and len(table.shape) == 2 and not int(table.shape[1]) % _ROW
    if not is_table or not indices.shape or editor.stored(indices) or not _count(indices):
        return None
    places = editor.reshape(indices, [*indices.shape, 1])
    return editor.emit(p.Gather("nd", 0), [table, places], node.outputs[0].shape)


def _count(tensor: Tensor) -> int:
    return math.prod(map(int, tensor.shape))


def _stored(editor: Editor[PassContext], indices: np.ndarray) -> Tensor:
    """Layers with equal indices share them."""
    narrow = indices.astype(np.int32, order="C")
    stored: Tensor = editor.notes.setdefault((narrow.shape, narrow.tobytes()), constant(narrow))
    return stored
