"""Steers TensorRT around the forms for which it gives wrong values.

Each fault was measured with TensorRT-RTX 1.6 on an H200.
"""

import numpy as np

from ....ir import Node, Subgraph, Tensor, dtypes
from ....ir import primitives as p
from ....ir.dataflow import (
    Dataflow,
    is_convolution,
    is_pointwise,
    is_view,
    keeps_bytes,
    kind,
)
from ....ir.rewriter import Editor, PassContext, constant, rewrite

_FORMS = ("reshape", "transpose", "cast", "broadcast", "dequantize")
# TensorRT may take the last two for a ReLU.
_GATES = ("relu", "gelu_erf", "gelu_tanh", "clip", "max")


@rewrite("dequantize")
def unfuse_dequantization(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """Fused with it, an INT8 convolution fails to build and an FP8 one overflows."""

    def guarded(tensor: Tensor) -> Tensor:
        maker = editor.makers.get(editor.origin(tensor, is_view))
        return barrier(editor, tensor) if maker and kind(maker) == "dequantize" else tensor

    return _changed(editor, node, list(map(guarded, node.inputs))) if is_convolution(node) else None


@rewrite("matmul")
def copy_self_matmul(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """In 16 bits, a matmul of two forms of one tensor, such as x @ x.T, has wrong values."""
    if not _is_self_matmul(editor, node):
        return None
    left, right = node.inputs
    cast = editor.makers.get(right)
    # A cast up stays beside the matmul, which fuses it.
    if cast and cast.op == p.Cast("float32") and cast.inputs[0].dtype in dtypes.FLOATS:
        right = cast.inputs[0]
    copy = copied(editor, right, len(right.shape) - (1 if right.shape[-2] == 1 else 2))
    wide = copy if right is node.inputs[1] else editor.cast(copy, "float32")
    return editor.with_operands(node, [left, wide])


def has_self_matmul(subgraph: Subgraph) -> bool:
    flow = Dataflow(subgraph)
    return any(_is_self_matmul(flow, node) for node in subgraph.nodes)


def _is_self_matmul(flow: Dataflow, node: Node) -> bool:
    if kind(node) != "matmul":
        return False
    left, right = ([operand] for operand in node.inputs)
    for forms in (left, right):
        while (maker := flow.makers.get(forms[-1])) and kind(maker) in _FORMS:
            forms.append(maker.inputs[0])
    is_low = any(each.dtype != "float32" for each in (*left, *right))
    return left[-1] is right[-1] and is_low and not left[-1].weight


@rewrite("convolution", "deconvolution")
def detach_from_window(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """To pad or join images, TensorRT lets a convolution write into a window of the result, and
    the kernel misses the window."""
    # The tensors that a convolution may write itself, and whether axis 1 is still its channels.
    convolved: dict[Tensor, bool] = editor.notes
    found = [convolved[tensor] for tensor in node.inputs if tensor in convolved]
    joins = isinstance(node.op, p.Concat) and not (node.op.axis <= 1 and all(found))
    if (joins or node.op == p.Pad("constant")) and node.outputs[0].dtype in dtypes.FLOATS:
        operands = [barrier(editor, each) if each in convolved else each for each in node.inputs]
        return _changed(editor, node, operands)
    if is_convolution(node):
        convolved[node.outputs[0]] = True
    elif found and (is_pointwise(node) or is_view(node) or kind(node) == "concat"):
        convolved[node.outputs[0]] = all(found) and not is_view(node)
    return None


@rewrite("matmul")
def keep_bias_of_gate(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """Fused with a ReLU or a GELU and a multiplication, as in GeGLU, a matmul loses its bias."""
    if kind(node) not in _GATES or node.outputs[0].dtype not in dtypes.FLOATS:
        return None
    sums = _makers_behind(editor, node, ("add", "sub"))
    if not any(_makers_behind(editor, each, ("matmul",)) for each in sums):
        return None
    reached = list(node.outputs)
    for user in (user for tensor in reached for user in editor.users[tensor]):
        if kind(user) in ("mul", "pow"):
            return barrier(editor, editor.with_operands(node, node.inputs))
        reached += user.outputs if _keeps_values(user) else ()
    return None


def _makers_behind(flow: Dataflow, node: Node, kinds: tuple[str, ...]) -> list[Node]:
    makers = (flow.makers.get(flow.origin(each, _keeps_values)) for each in node.inputs)
    return [maker for maker in makers if maker and kind(maker) in kinds]


def _keeps_values(node: Node) -> bool:
    return is_view(node) or kind(node) in ("slice", "cast")


@rewrite("resize")
def separate_resizes(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """If a resize shrinks one axis and enlarges another, other resizes of its input may see only
    the rows that it has read. A copy mends most such cases; gathers avoid the static ones."""
    if kind(node) != "resize":
        return None
    data, sizes = node.inputs
    resizes = [user for user in editor.users[data] if kind(user) == "resize"]
    if len(resizes) < 2 or not any(map(_may_shrink_and_enlarge, resizes)):
        return None
    return editor.with_operands(node, [copied(editor, data, 1), sizes])


def _may_shrink_and_enlarge(resize: Node) -> bool:
    pairs = zip(resize.inputs[0].shape[2:], resize.outputs[0].shape[2:], strict=True)
    changes = [b - a if isinstance(a, int) and isinstance(b, int) else None for a, b in pairs]
    known = [change for change in changes if change is not None]
    return len(known) < len(changes) or min(known) < 0 < max(known)


@rewrite("slice")
def copy_returned_part(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """If parts of one tensor are outputs and one of them feeds more layers, another may stay
    unwritten."""
    if kind(node) != "slice" or not _is_returned(editor, node.outputs[0]):
        return None
    parts = [user.outputs[0] for user in editor.users[node.inputs[0]] if kind(user) == "slice"]
    if len(parts) < 2 or not any(editor.users[part] for part in parts):
        return None
    result = editor.with_operands(node, node.inputs)
    return copied(editor, result, min(1, len(result.shape) - 1))


def _is_returned(flow: Dataflow, tensor: Tensor) -> bool:
    views = (user.outputs[0] for user in flow.users[tensor] if is_view(user))
    return tensor in flow.outputs or any(_is_returned(flow, view) for view in views)


@rewrite("transpose")
def reshape_gathered(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """A gather fails to build if it is fused with a transpose that only moves axes of size 1."""
    maker = editor.makers.get(node.inputs[0])
    if not (kind(node) == "transpose" and keeps_bytes(node) and maker and kind(maker) == "gather"):
        return None
    return editor.reshape(node.inputs[0], node.outputs[0].shape)


@rewrite("dequantize_int4")
def unpack_unusual_int4(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """Other forms than these build, and may then have no kernel."""
    if not isinstance(op := node.op, p.DequantizeInt4):
        return None
    rows, depth = map(int, node.outputs[0].shape)
    scale = node.inputs[1]
    is_usual = scale.dtype == "float16" and op.axis == 1 and not (rows % 128 or depth % 128)
    is_known = is_usual and depth // max(int(scale.shape[1]), 1) in (32, 64, 128)
    return None if is_known else unpacked_int4(editor, node)


def unpacked_int4(editor: Editor[PassContext], node: Node) -> Tensor:
    """TensorRT folds it into a weight of the scale's type."""
    (packed, scale), op = node.inputs, node.op
    assert packed.weight and isinstance(op, p.DequantizeInt4)
    steps, counts = dtypes.unpack_int4(packed.weight.data), list(map(int, scale.shape))
    blocks, units = [*counts], [*counts]
    blocks.insert(op.axis + 1, steps.shape[op.axis] // max(counts[op.axis], 1))
    units.insert(op.axis + 1, 1)
    wide = editor.cast(constant(steps.reshape(blocks)), scale.dtype)
    return editor.reshape(editor.binary("mul", wide, editor.reshape(scale, units)), steps.shape)


def copied(editor: Editor[PassContext], tensor: Tensor, axis: int) -> Tensor:
    """A gather of all of an axis, which TensorRT fuses into no matmul or convolution."""
    if isinstance(size := tensor.shape[axis], int):
        indices = constant(np.arange(size, dtype=np.int32))
    else:
        indices = editor.emit(p.Iota(), [editor.sizes([size], tensor)], [size])
    return editor.emit(p.Gather("axis", axis), [tensor, indices])


def barrier(editor: Editor[PassContext], tensor: Tensor) -> Tensor:
    """A layer that changes no value, and across which TensorRT does not merge layers."""
    return editor.binary("max", tensor, -np.inf)


def _changed(editor: Editor[PassContext], node: Node, operands: list[Tensor]) -> Tensor | None:
    return None if tuple(operands) == node.inputs else editor.with_operands(node, operands)
