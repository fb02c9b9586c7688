"""Attention of fixed shapes as TensorRT's layer, however an exporter wrote it out.

The layer skips the half of the scores that a causal mask hides, and reads grouped heads in place.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....ir import Node, Tensor
from ....ir import primitives as p
from ....ir.dataflow import is_dynamic, is_relayout, kind
from ....ir.patterns import behind, either, op, scalar
from ....ir.rewriter import Editor, PassContext, rewrite
from .attention import LEAST_SCALE, constant_value

# No score of a model that works in float16 makes up for this.
_HIDDEN = -1e4

_SOFTMAX = op("softmax", "scores", name="softmax", shared=True)
# PyTorch's exporter gives zeros for a row that is hidden whole.
_WEIGHTED = op(
    p.MatMul(),
    behind(
        ["cast"], either(op("select", op("isnan", _SOFTMAX), scalar("fill"), "softmax"), _SOFTMAX)
    ),
    "values",
)


class FoundAttention(NamedTuple):
    queries: Tensor
    keys: Tensor
    values: Tensor
    scale: float
    # The node that masks the scores, and its operands other than those.
    masking: tuple[Node, list[Tensor]] | None
    # What stands for a weight that is NaN, if anything does.
    fill: Tensor | None

    def emit(self, editor: Editor[PassContext], causal: bool, *mask: Tensor) -> Tensor:
        scale, queries = self.scale, self.queries
        queries = queries if scale == 1 else editor.binary("mul", queries, scale)
        operands = [queries, *self.narrow_keys_and_values(editor), *mask]
        return editor.emit(p.Attention(causal), operands)

    def narrow_keys_and_values(self, editor: Editor[PassContext]) -> list[Tensor]:
        return [
            each if each.dtype == "float16" else editor.cast(each, "float16")
            for each in (self.keys, self.values)
        ]


@rewrite("softmax", dtype="float16")
def causal_attention_layer(editor: Editor[PassContext], node: Node) -> Tensor | None:
    found = attention_in(editor, node)
    return found.emit(editor, True) if found and is_causal(editor, found) else None


@rewrite("softmax", dtype="float16")
def attention_layer(editor: Editor[PassContext], node: Node) -> Tensor | None:
    return as_attention_layer(editor, node)


def as_attention_layer(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """With no mask, or with one that is added."""
    if not (found := attention_in(editor, node)):
        return None
    if not found.masking:
        return found.emit(editor, False)
    masking, (mask, *_) = found.masking
    if kind(masking) != "add" or mask.dtype != "float16" or found.fill:
        return None
    shape = (*mask.shape[:2], found.queries.shape[2], found.keys.shape[2])
    if mask.shape != shape:
        mask = editor.emit(p.Broadcast(), [mask, editor.sizes(shape, mask)], shape)
    return found.emit(editor, False, mask)


def attention_in(editor: Editor[PassContext], node: Node) -> FoundAttention | None:
    result = node.outputs[0]
    if len(result.shape) != 4 or not (found := editor.match(_WEIGHTED, result)):
        return None
    softmax, fill = found.tensors["softmax"], found.tensors.get("fill")
    is_private = len(editor.users[softmax]) == 1 + bool(fill) and softmax not in editor.outputs
    if not is_private or editor.makers[softmax].op != p.Softmax(3) or is_dynamic(softmax):
        return None
    scores, scale, masking = found.tensors["scores"], 1.0, None
    while (maker := editor.makers.get(scores)) and editor.only_user(scores):
        if isinstance(maker.op, p.MatMul):
            break
        if step := _scaling(editor, maker):
            if not masking and step[1] != 1 and _is_masked(editor, step[0]):
                return None
            scores, scale = step[0], scale * step[1]
        elif masking or not (inner := _masked_operand(editor, maker)):
            return None
        else:
            scores, masking = inner, (maker, [each for each in maker.inputs if each is not inner])
    else:
        return None
    if maker.op.transpose_left or scores.shape != softmax.shape:
        return None
    *_, (queries, first) = _scaled_forms(editor, maker.inputs[0])
    key_forms = list(_heads(editor, maker.inputs[1], not maker.op.transpose_right, softmax))
    value_forms = list(_heads(editor, found.tensors["values"], False, softmax))
    pairs = [
        (keys, values, scale * first * second)
        for keys, second in key_forms
        for values, third in value_forms
        if keys.shape == values.shape and third == 1
    ]
    if not pairs or queries.shape != result.shape:
        return None
    keys, values, scale = pairs[-1]
    is_half = queries.dtype == "float16"
    # A matmul of a tensor with itself needs a workaround.
    is_self = editor.origin(queries, is_relayout) is editor.origin(keys, is_relayout)
    fits = is_half and not is_self and LEAST_SCALE <= scale <= 1
    return FoundAttention(queries, keys, values, scale, masking, fill) if fits else None


def _scaling(editor: Editor[PassContext], node: Node) -> tuple[Tensor, float] | None:
    """The operand of a node that casts a float or scales it by a number, and that number."""
    if kind(node) == "cast" and "float" in node.inputs[0].dtype:
        return node.inputs[0], 1.0
    orders = {"mul": (node.inputs, node.inputs[::-1]), "div": (node.inputs,)}
    for data, factor in orders.get(kind(node), ()):
        if (value := editor.value(factor)) is not None and value.size == 1 and value.item():
            return data, float(value.item()) ** (1 if kind(node) == "mul" else -1)
    return None


def _scaled_forms(editor: Editor[PassContext], tensor: Tensor) -> Iterator[tuple[Tensor, float]]:
    scale = 1.0
    yield tensor, scale
    while (node := editor.makers.get(tensor)) and kind(node) != "cast":
        if not (step := _scaling(editor, node)):
            return
        tensor, scale = step[0], scale * step[1]
        yield tensor, scale


def _masked_operand(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """Of an addition or a selection, the one operand that is a scaled matmul."""

    def is_scores(tensor: Tensor) -> bool:
        while (maker := editor.makers.get(tensor)) and (step := _scaling(editor, maker)):
            tensor = step[0]
        return bool(maker and kind(maker) == "matmul")

    found = list(filter(is_scores, node.inputs)) if kind(node) in ("add", "select") else []
    return found[0] if len(found) == 1 else None


def _is_masked(editor: Editor[PassContext], tensor: Tensor) -> bool:
    """A scale that follows the mask would scale that too."""
    while (maker := editor.makers.get(tensor)) and (step := _scaling(editor, maker)):
        tensor = step[0]
    return bool(maker and kind(maker) != "matmul")


def _heads(
    editor: Editor[PassContext], tensor: Tensor, is_transposed: bool, scores: Tensor
) -> Iterator[tuple[Tensor, float]]:
    """The tensors of (batch, heads, tokens, head size) that `tensor` is a scaled form of, with its
    heads repeated or not. The earliest comes last."""
    steps: list[Node] = []
    source, scale = tensor, 1.0
    while not is_dynamic(source) and tensor.shape[:2] == scores.shape[:2]:
        if _is_form_of(source, steps, tensor, is_transposed):
            yield source, scale
        if not (node := editor.makers.get(source)):
            return
        # What is scaled in float32 may not fit float16 before that.
        if source.dtype == "float16" and (step := _scaling(editor, node)):
            source, scale = step[0], scale * step[1]
        elif is_relayout(node):
            source, steps = node.inputs[0], [node, *steps]
        else:
            return


def _is_form_of(source: Tensor, steps: list[Node], result: Tensor, is_transposed: bool) -> bool:
    """Follows the place of each element through the steps."""
    shape = tuple(map(int, source.shape))
    if len(shape) != 4 or not all(shape) or int(result.shape[1]) % shape[1]:
        return False
    places = moved = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    for step in steps:
        target = tuple(map(int, step.outputs[0].shape))
        if isinstance(step.op, p.Transpose):
            moved = moved.transpose(step.op.order)
        else:
            moved = (np.reshape if kind(step) == "reshape" else np.broadcast_to)(moved, target)
    wanted = places.repeat(int(result.shape[1]) // shape[1], axis=1)
    return np.array_equal(moved, wanted.swapaxes(2, 3) if is_transposed else wanted)


def is_causal(editor: Editor[PassContext], found: FoundAttention) -> bool:
    tokens = int(found.queries.shape[2])
    if not found.masking or tokens != found.keys.shape[2] or tokens == 1:
        return False
    node, others = found.masking
    first, last = (constant_value(editor, others[index]) for index in (0, -1))
    if first is None or last is None:
        return False
    if kind(node) == "add":
        added = first
    elif node.inputs[1] is others[1]:
        added = np.where(first, np.where(last <= _HIDDEN, last, np.nan), 0)
    else:
        added = np.where(first, 0, np.where(last <= _HIDDEN, last, np.nan))
    return bool(np.where(np.tri(tokens, dtype=bool), added == 0, added <= _HIDDEN).all())
