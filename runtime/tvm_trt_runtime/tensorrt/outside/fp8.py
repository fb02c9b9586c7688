"""Makes queries, keys and values one float16 result of cuBLASLt's FP8 matmul."""

from dataclasses import replace

import numpy as np

from ...ir import Node, Tensor
from ...ir import primitives as p
from ...ir.dataflow import is_relayout
from ...ir.rewriter import Editor, PassContext, constant, rewrite
from .cublaslt import Matmul


@rewrite(Matmul.name)
def merge_projections(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """The few columns of grouped keys take as long as the many of the queries."""
    if node not in editor.notes:
        group = [each for each in editor.users[node.inputs[0]] if _are_siblings(editor, node, each)]
        if len(group) < 3 or not editor.notes.keys().isdisjoint(group):
            return None
        merged, start = _merged(editor, group), 0
        for each in group:
            editor.notes[each] = merged, start
            start += int(each.outputs[0].shape[-1])
    merged, start = editor.notes[node]
    return editor.slice(merged, -1, start, int(node.outputs[0].shape[-1]))


def _are_siblings(editor: Editor[PassContext], first: Node, second: Node) -> bool:
    if not isinstance(first.op, Matmul) or not isinstance(second.op, Matmul):
        return False
    if first.op != replace(second.op, columns=first.op.columns) or first.op.has_residual:
        return False
    is_alike = first.outputs[0].shape[:-1] == second.outputs[0].shape[:-1]
    ours, theirs = (editor.stored(each.inputs[2]) for each in (first, second))
    return bool(is_alike and ours and theirs and np.array_equal(ours.data, theirs.data))


def _merged(editor: Editor[PassContext], group: list[Node]) -> Tensor:
    def joined(operand: int, axis: int) -> Tensor:
        weights = (editor.stored(each.inputs[operand]) for each in group)
        return constant(np.concatenate([each.data for each in weights if each], axis))

    first, matrix = group[0], joined(1, 0)
    assert isinstance(first.op, Matmul)
    # The scales of the columns, and a bias.
    others = [joined(operand, -1) for operand in range(3, len(first.inputs))]
    kernel = replace(first.op, columns=int(matrix.shape[0]))
    shape = (*first.outputs[0].shape[:-1], kernel.columns)
    return editor.emit(
        kernel, [first.inputs[0], matrix, first.inputs[2], *others], shape, "float16"
    )


@rewrite(Matmul.name)
def move_in_float16(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """The model splits heads in float32, and attention could then not read them in place."""
    source, result, narrow = node.inputs[0], node.outputs[0], editor.notes
    if node.op == p.Cast("float32") and source.dtype == "float16":
        narrow[result] = source
    elif source in narrow and node.op == p.Cast("float16"):
        found: Tensor = narrow[source]
        return found
    elif source in narrow and (is_relayout(node) or isinstance(node.op, p.Slice)):
        narrow[result] = editor.emit(node.op, [narrow[source], *node.inputs[1:]], result.shape)
        return editor.cast(narrow[result], "float32")
    return None
