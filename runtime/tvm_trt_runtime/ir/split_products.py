"""Products with the precision of float32, from TensorRT's, which keep 11 bits of each operand.

With a = a1 + a2 and b = b1 + b2, where the first parts have 11 bits, a * b is
a1 * b1 + a1 * b2 + a2 * b. What TF32 cuts off these is about 2^-22 of the product.
"""

import numpy as np

from . import primitives as p
from .dataflow import Dataflow, is_product, is_relayout, kind
from .graph import Node, Tensor
from .rewriter import Context, Editor, constant

_LARGEST_HALF = float(np.finfo(np.float16).max)
_NEARLY_INFINITE = 1e36


def loses_digits(flow: Dataflow, node: Node) -> bool:
    """Quantized operands, and those that were 16-bit, have none that matter."""
    if not is_product(node) or node.outputs[0].dtype != "float32":
        return False
    makers = [flow.makers.get(flow.origin(each, is_relayout)) for each in node.inputs[:2]]
    if any(maker and kind(maker).startswith("dequantize") for maker in makers):
        return False
    return not all(maker and kind(maker) == "cast" for maker in makers)


def split_product(editor: Editor[Context], node: Node) -> Tensor:
    left, right, *bias = node.inputs
    if not isinstance(node.op, p.MatMul):
        # A copy, since TensorRT-RTX 1.6 gets it wrong if it fuses the parts into a convolution.
        channels = constant(np.arange(int(left.shape[1]), dtype=np.int32))
        left = editor.emit(p.Gather("axis", 1), [left, channels])
    (a1, a2), (b1, b2) = _parts(editor, left), _parts(editor, right)
    # An infinity is in b2 already, and a2 may be zero or have the other sign.
    b = _clipped(editor, right, _NEARLY_INFINITE)
    lefts, rights = (a2, a1, a1), (b, b2, b1)
    if isinstance(node.op, p.Convolution | p.Deconvolution):
        # One layer with three times the channels takes no longer to compile.
        axis, groups = (1, 1) if isinstance(node.op, p.Convolution) else (0, node.op.groups)
        data = _joined(editor, lefts, 1, node.op.groups)
        return editor.with_operands(node, [data, _joined(editor, rights, axis, groups), *bias])
    first, second, third = (editor.with_operands(node, x) for x in zip(lefts, rights, strict=True))
    return editor.binary("add", editor.binary("add", first, second), third)


def _parts(editor: Editor[Context], tensor: Tensor) -> tuple[Tensor, Tensor]:
    """Beyond the range of float16 the second part has it all, at the precision of TF32."""
    first = editor.cast(editor.cast(_clipped(editor, tensor, _LARGEST_HALF), "float16"), "float32")
    return first, editor.binary("sub", tensor, first)


def _clipped(editor: Editor[Context], tensor: Tensor, limit: float) -> Tensor:
    return editor.emit(p.Activation("clip", -limit, limit), [tensor])


def _joined(editor: Editor[Context], parts: tuple[Tensor, ...], axis: int, groups: int) -> Tensor:
    """With all parts of a group's channels side by side."""
    shape = list(parts[0].shape)
    shape[axis] = count = len(parts) * int(shape[axis])
    joined = editor.emit(p.Concat(axis), parts, shape)
    if groups == 1:
        return joined
    order = np.arange(count, dtype=np.int32).reshape(len(parts), groups, -1).swapaxes(0, 1)
    return editor.emit(p.Gather("axis", axis), [joined, constant(order.reshape(-1))])
