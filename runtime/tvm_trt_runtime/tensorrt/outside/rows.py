"""Tokens cross a cut as the rows of one matrix.

TensorRT joins the batch and the tokens for a dense layer. At an engine's edge that costs a copy of
an input, and a kernel of its own for a bias or a residual sum.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from ...ir import Dim, Node, Subgraph, Tensor
from ...ir import primitives as p
from ...ir.dataflow import Dataflow, is_pointwise, kind
from ...ir.rewriter import Editor, PassContext, pruned, rewrite
from ..build.rewrites.matmuls import DENSE, dense_of
from .kernel import is_plain_slice, static_shape, with_same_bytes


def in_rows(stage: Subgraph) -> Subgraph:
    """Its inputs and outputs have the same bytes as those of `stage`, but maybe other shapes."""
    joined = _join_batch(stage, PassContext())
    return _without_outer_reshapes(joined.subgraph) if joined else stage


@rewrite("matmul")
def _join_batch(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """For dense layers, and for what follows from them row by row."""
    result, flat = node.outputs[0], editor.notes

    def reshaped(tensor: Tensor, shape: Sequence[Dim]) -> Tensor:
        source = with_same_bytes(editor, tensor)
        source = flat.get(source, source)
        return source if source.shape == shape else editor.reshape(source, shape)

    def rows_of(tensor: Tensor) -> Tensor:
        if tensor not in flat:
            flat[tensor] = reshaped(tensor, _flat_shape(tensor))
        rows: Tensor = flat[tensor]
        return rows

    if kind(node) == "reshape" and with_same_bytes(editor, result) is not result:
        if len(result.shape) == 3 and node.inputs[0].shape == _flat_shape(result):
            rows_of(result)
        return reshaped(result, result.shape)
    if columns := _columns(editor, node):
        # TensorRT refuses to cut the queries out of more axes, if the whole is a result too.
        whole = with_same_bytes(editor, node.inputs[0])
        return editor.reshape(editor.slice(flat.get(whole, whole), -1, *columns), result.shape)
    if len(result.shape) != 3:
        return None
    if dense := dense_of(editor, editor.match(DENSE, result)):
        # Flat rows would fuse a sigmoid, which is faster in a kernel of its own.
        if result.shape[0] == 1 or "sigmoid" in map(kind, editor.epilogue(result)):
            return None
        flat[result] = dense._replace(data=rows_of(dense.data)).emit(editor)
    elif not flat.keys().isdisjoint(node.inputs) and (op := _on_rows(node)):
        operands = list(map(rows_of, node.inputs))
        flat[result] = editor.emit(op, operands, _flat_shape(result), result.dtype)
    else:
        return None
    return editor.reshape(flat[result], result.shape)


def _columns(editor: Editor[PassContext], node: Node) -> tuple[int, int] | None:
    """The first and their count, if the node slices a result of the stage along its rows."""
    if not is_plain_slice(node) or len(shape := static_shape(node.inputs[0])) < 3:
        return None
    whole, part = with_same_bytes(editor, node.inputs[0]), static_shape(node.outputs[0])
    is_along = (*part[:2], shape[2], *part[3:]) == shape and whole.shape[-1] == math.prod(shape[2:])
    if whole not in editor.outputs or not is_along or (at := editor.value(node.inputs[1])) is None:
        return None
    return int(at[2]) * math.prod(shape[3:]), math.prod(part[2:])


def _flat_shape(tensor: Tensor) -> tuple[int, ...]:
    shape = static_shape(tensor)
    return math.prod(shape[:-1]), *shape[-1:]


def _on_rows(node: Node) -> p.Primitive | None:
    """What does the node's work on a matrix, if it treats each row alone."""
    if {each.shape[:-1] for each in node.inputs} - {node.outputs[0].shape[:-1], (1, 1)}:
        return None
    if isinstance(node.op, p.Reduce | p.Normalization) and node.op.axes == (2,):
        return replace(node.op, axes=(1,))
    return node.op if is_pointwise(node) else None


def _without_outer_reshapes(stage: Subgraph) -> Subgraph:
    flow, inputs, outputs = Dataflow(stage), list(stage.inputs), list(stage.outputs)
    dropped: set[Node] = set()
    for index, tensor in enumerate(inputs):
        user = flow.only_user(tensor)
        if user and kind(user) == "reshape" and user.outputs[0] not in flow.outputs:
            inputs[index] = user.outputs[0]
            dropped.add(user)
    for index, tensor in enumerate(outputs):
        maker = flow.makers[tensor]
        if kind(maker) == "reshape" and maker.inputs[0] in flow.makers.keys() - {*inputs, *outputs}:
            outputs[index] = maker.inputs[0]
    nodes = tuple(each for each in stage.nodes if each not in dropped)
    return pruned(Subgraph(tuple(inputs), nodes, tuple(outputs)))
