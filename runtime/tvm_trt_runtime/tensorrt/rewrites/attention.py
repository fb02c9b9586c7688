"""Attention as exporters write it leaves work outside TensorRT's one kernel for it."""

import math

from ...subgraph import Node, Tensor
from ...subgraph import primitives as p
from ...subgraph.dataflow import kind
from .editor import Editor

# The product of two float16 roots misses their square by up to this much.
_ROOTS_ERROR = 2**-10


def simplify_scores(editor: Editor, node: Node) -> Tensor | None:
    """The product transposes the keys itself, and the queries take the whole scale.

    A scale after the product would let it overflow where the model's does not.
    """
    if node.op != p.MatMul() or not _is_before_softmax(editor, node.outputs[0]):
        return None
    (queries, first), (turned, second) = (unscaled(editor, each) for each in node.inputs)
    if not (0 < first <= 1 and 0 < second <= 1) or not (keys := _untransposed(editor, turned)):
        return None
    scale = first * second
    power = 2.0 ** round(math.log2(scale))
    if math.isclose(scale, power, rel_tol=_ROOTS_ERROR) and first == second:
        scale = power
    if scale < 2**-6:
        return None
    if scale != 1:
        queries = editor.binary("mul", queries, scale)
    return editor.emit(p.MatMul(transpose_right=True), [queries, keys], node.outputs[0].shape)


def unscaled(editor: Editor, tensor: Tensor) -> tuple[Tensor, float]:
    if node := editor.maker(tensor, "mul"):
        for data, factor in (node.inputs, node.inputs[::-1]):
            if (value := editor.value(factor)) is not None and value.size == 1:
                return data, float(value.item())
    return tensor, 1.0


def _is_before_softmax(editor: Editor, tensor: Tensor) -> bool:
    while (user := editor.user(tensor)) and kind(user) in ("add", "mul", "div", "select"):
        tensor = user.outputs[0]
    return user is not None and kind(user) == "softmax"


def _untransposed(editor: Editor, tensor: Tensor) -> Tensor | None:
    """`tensor` with its last two axes swapped, if that takes no more work than it did."""
    if node := editor.maker(tensor, "transpose"):
        assert isinstance(node.op, p.Transpose)
        order = [*node.op.order[:-2], *node.op.order[:-3:-1]]
        return node.inputs[0] if order == sorted(order) else editor.transpose(node.inputs[0], order)
    # PyTorch's exporter merges the leading axes for the transposition, and splits them again.
    splitting = editor.maker(tensor, "reshape")
    turning = editor.maker(splitting.inputs[0], "transpose") if splitting else None
    merging = editor.maker(turning.inputs[0], "reshape") if turning else None
    if not (turning and merging and turning.op == p.Transpose((0, 2, 1))):
        return None
    keys, swapped = merging.inputs[0], (*tensor.shape[:-2], *tensor.shape[:-3:-1])
    return keys if keys.shape == swapped and turning.inputs[0].shape[1:] == swapped[-2:] else None


def narrow_mask(editor: Editor, node: Node) -> Tensor | None:
    """A mask that hides nothing is dropped, and one for keys is not repeated for each query."""
    if kind(node) != "add" or not _is_before_softmax(editor, node.outputs[0]):
        return None
    scores, mask = node.inputs
    choice = editor.flow.makers.get(mask)
    if scores.shape != node.outputs[0].shape:
        return None
    if choice and kind(choice) == "select":
        condition, shown, hidden = choice.inputs
        if _is_all(editor, condition, True):
            return scores if _is_all(editor, shown, 0) else None
        narrow = _without_true(editor, condition)
        if narrow is condition or {*shown.shape, *hidden.shape} != {1}:
            return None
        if choice not in editor.notes:
            operands = [narrow, shown, hidden]
            editor.notes[choice] = editor.emit(choice.op, operands, narrow.shape, mask.dtype)
        return editor.emit(node.op, [scores, editor.notes[choice]], scores.shape)
    return scores if _is_all(editor, mask, 0) else None


def _without_true(editor: Editor, condition: Tensor) -> Tensor:
    node = editor.flow.makers.get(condition)
    if node and kind(node) == "and":
        for kept, other in (node.inputs, node.inputs[::-1]):
            if _is_all(editor, other, True):
                return _without_true(editor, kept)
    return condition


def _is_all(editor: Editor, tensor: Tensor, number: float) -> bool:
    value = editor.value(tensor)
    return value is not None and bool((value == number).all())
