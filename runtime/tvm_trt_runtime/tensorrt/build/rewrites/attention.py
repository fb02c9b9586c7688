"""Attention as exporters write it leaves work outside TensorRT's one kernel for it."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ....ir import Node, Tensor
from ....ir import primitives as p
from ....ir.attention import Attention
from ....ir.dataflow import is_dynamic, kind
from ....ir.patterns import op
from ....ir.rewriter import Editor, PassContext, constant, pruned, rewrite

# Queries that take a smaller scale would lose digits.
LEAST_SCALE = 2**-6
# The product of two float16 roots misses their square by up to this much.
_ROOTS_ERROR = 2**-10
# In elements: as the model computes it, and without its repetitions.
LARGEST_COMPUTED, LARGEST_STORED = 1 << 25, 1 << 22
# PyTorch's exporter merges the leading axes for the transposition, and splits them again.
_MERGED_TRANSPOSE = op("reshape", op(p.Transpose((0, 2, 1)), op("reshape", "keys", name="merged")))


def is_scores(editor: Editor[PassContext], node: Node) -> bool:
    if Attention not in editor.notes:
        editor.notes[Attention] = Attention(editor).scores
    return node.outputs[0] in editor.notes[Attention]


@rewrite("softmax", dtype="float16")
def simplify_scores(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """The matmul transposes the keys itself, and the queries take the whole scale.

    A scale after the matmul would let it overflow where the model's does not.
    """
    if node.op != p.MatMul() or not is_scores(editor, node):
        return None
    (queries, first), (turned, second) = (unscaled(editor, each) for each in node.inputs)
    if not (0 < first <= 1 and 0 < second <= 1) or not (keys := _untransposed(editor, turned)):
        return None
    scale = first * second
    power = 2.0 ** round(math.log2(scale))
    if math.isclose(scale, power, rel_tol=_ROOTS_ERROR) and first == second:
        scale = power
    if scale < LEAST_SCALE:
        return None
    if scale != 1:
        queries = editor.binary("mul", queries, scale)
    return editor.emit(p.MatMul(transpose_right=True), [queries, keys], node.outputs[0].shape)


def unscaled(editor: Editor[PassContext], tensor: Tensor) -> tuple[Tensor, float]:
    node = editor.makers.get(tensor)
    if node and kind(node) == "mul" and editor.only_user(tensor):
        for data, factor in (node.inputs, node.inputs[::-1]):
            if (value := editor.value(factor)) is not None and value.size == 1:
                return data, float(value.item())
    return tensor, 1.0


def _untransposed(editor: Editor[PassContext], tensor: Tensor) -> Tensor | None:
    """`tensor` with its last two axes swapped, if that takes no more work than it did."""
    node = editor.makers.get(tensor)
    if not (node and editor.only_user(tensor)):
        return None
    if isinstance(node.op, p.Transpose):
        order = [*node.op.order[:-2], *node.op.order[:-3:-1]]
        return node.inputs[0] if order == sorted(order) else editor.transpose(node.inputs[0], order)
    if not (found := editor.match(_MERGED_TRANSPOSE, tensor)):
        return None
    keys, swapped = found.tensors["keys"], (*tensor.shape[:-2], *tensor.shape[:-3:-1])
    fits = keys.shape == swapped and found.tensors["merged"].shape[1:] == swapped[-2:]
    return keys if fits else None


@rewrite("softmax", dtype="float16")
def narrow_mask(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """A mask that hides nothing is dropped, and one for keys is not repeated for each query."""
    if kind(node) != "add" or not is_scores(editor, node):
        return None
    scores, mask = node.inputs
    choice = editor.makers.get(mask)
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
            editor.notes[choice] = editor.emit(choice.op, [narrow, shown, hidden], dtype=mask.dtype)
        return editor.binary("add", scores, editor.notes[choice])
    return scores if _is_all(editor, mask, 0) else None


def _without_true(editor: Editor[PassContext], condition: Tensor) -> Tensor:
    node = editor.makers.get(condition)
    if node and kind(node) == "and":
        for kept, other in (node.inputs, node.inputs[::-1]):
            if _is_all(editor, other, True):
                return _without_true(editor, kept)
    return condition


def _is_all(editor: Editor[PassContext], tensor: Tensor, number: float) -> bool:
    value = editor.value(tensor)
    return value is not None and bool((value == number).all())


@rewrite("softmax", dtype="float16")
def store_mask(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """TensorRT computes a mask from its weights in each call, and may then not fuse attention."""
    if kind(node) == "select" and is_scores(editor, node):
        return _always_chosen(editor, node)
    if kind(node) != "add" or not is_scores(editor, node):
        return None
    scores, mask = node.inputs
    if mask not in editor.makers or is_dynamic(mask):
        return None
    if math.prod(map(int, mask.shape)) > LARGEST_COMPUTED:
        return None
    if scores.shape != node.outputs[0].shape or (value := constant_value(editor, mask)) is None:
        return None
    if not value.any():
        return scores
    if (maker := editor.makers[mask]) not in editor.notes:
        value = without_repetitions(value, range(value.ndim - 1))
        editor.notes[maker] = constant(value) if value.size <= LARGEST_STORED else None
    stored = editor.notes[maker]
    return editor.with_operands(node, [scores, stored]) if stored else None


def _always_chosen(editor: Editor[PassContext], selection: Node) -> Tensor | None:
    condition, *choices = selection.inputs
    if is_dynamic(condition) or math.prod(map(int, condition.shape)) > LARGEST_COMPUTED:
        return None
    if (value := constant_value(editor, condition)) is None or value.any() != value.all():
        return None
    chosen = choices[0] if value.all() else choices[1]
    return chosen if chosen.shape == selection.outputs[0].shape else None


def without_repetitions(value: np.ndarray, axes: Iterable[int]) -> np.ndarray:
    for axis in axes:
        first = value.take([0], axis)
        value = first if (value == first).all() else value
    return value


def constant_value(editor: Editor[PassContext], tensor: Tensor) -> np.ndarray | None:
    """A large mask is not stored, but computed from weights."""
    if (value := editor.value(tensor)) is not None or tensor not in editor.makers:
        return value
    if tensor in _varying(editor):
        return None
    if tensor not in editor.notes:
        from ....reference.executor import ReferenceExecutor

        part = pruned(replace(editor.subgraph, inputs=(), outputs=(tensor,)))
        editor.notes[tensor] = ReferenceExecutor(part).evaluate([])[0]
    found: np.ndarray = editor.notes[tensor]
    return found


def _varying(editor: Editor[PassContext]) -> set[Tensor]:
    """What follows from an input, or from a weight that may be refitted."""
    if _varying not in editor.notes:
        editor.notes[_varying] = found = set[Tensor]()
        for node in editor.subgraph.nodes:
            leaves = (each for each in node.inputs if each not in editor.makers)
            if not found.isdisjoint(node.inputs) or any(editor.value(x) is None for x in leaves):
                found.update(node.outputs)
    varying: set[Tensor] = editor.notes[_varying]
    return varying
