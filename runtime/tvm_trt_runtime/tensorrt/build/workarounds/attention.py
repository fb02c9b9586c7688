"""Works around the faults of TensorRT-RTX 1.6 in attention."""

import numpy as np

from ....ir import Node, Tensor
from ....ir import primitives as p
from ....ir.dataflow import is_dynamic, is_relayout, keeps_bytes, kind
from ....ir.rewriter import Editor, PassContext, rewrite
from ... import api
from ..rewrites.attention import is_scores
from ..rewrites.attention_layer import as_attention_layer
from .fusions import barrier

_MASKS = ("add", "sub", "select")


@rewrite("softmax", dtype="float16")
def avoid_fused_attention(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """With heads of 32, what TensorRT-RTX fuses from matmuls and a softmax was wrong in
    SegFormer, and nine times as far off as its attention layer in Swin."""
    *_, queries, head = (0, 0, *node.outputs[0].shape)
    # A decoding step has another kernel.
    is_faulty = api.IS_RTX and head == 32 and isinstance(queries, int) and queries >= 32
    return as_attention_layer(editor, node) if is_faulty else None


@rewrite("softmax")
def separate_masks(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """The builder crashes if scores that were filled with -inf get another mask right away."""
    if kind(node) != "select" or not is_scores(editor, node):
        return None
    fills = (editor.value(editor.origin(each, _holds_a_number)) for each in node.inputs[1:])
    if not any(fill is not None and np.isneginf(fill.astype("float32")).any() for fill in fills):
        return None
    if not any(kind(user) in _MASKS for user in editor.users[node.outputs[0]]):
        return None
    # A mask is made by such a selection too.
    if "products" not in editor.notes:
        products = (each.outputs[0] for each in editor.subgraph.nodes if kind(each) == "matmul")
        editor.notes["products"] = editor.downstream(products, bool)
    if editor.notes["products"].isdisjoint(node.inputs[1:]):
        return None
    return barrier(editor, editor.with_operands(node, node.inputs))


@rewrite("transpose")
def reshape_single_head(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """The builder crashes if a matmul's axis of size 1 is moved, merged, and then meets a sum."""
    data, result = node.inputs[0], node.outputs[0]
    if kind(node) != "transpose" or not keeps_bytes(node) or is_dynamic(data):
        return None
    maker = editor.makers.get(editor.origin(data, lambda each: kind(each) == "cast"))
    if not (maker and kind(maker) == "matmul"):
        return None
    views = (user.outputs[0] for user in editor.users[result] if kind(user) == "reshape")
    merged = (view for view in views if len(view.shape) < len(result.shape))
    later = (each.op for view in merged for each in editor.epilogue(view))
    is_joined = any(isinstance(op, p.Binary | p.Select) for op in later)
    return editor.reshape(data, result.shape) if is_joined else None


def _holds_a_number(node: Node) -> bool:
    return is_relayout(node) or kind(node) == "cast"
