"""What follows a dense layer, in forms that TensorRT fuses with it and runs fast."""

import math

import numpy as np

from ....ir import Node, Tensor
from ....ir import primitives as p
from ....ir.dataflow import is_dynamic, is_pointwise, kind
from ....ir.patterns import op, optional, weight
from ....ir.rewriter import Editor, PassContext, constant, rewrite
from .matmuls import DENSE, dense_of

_GELU = op("cast", op("gelu_erf", op("cast", optional("add", DENSE, weight("bias")), name="x")))
# A minimax fit: GELU is x * sigmoid(x * (a - b / (c + x * x))) to within 3.3e-5.
_A, _B, _C = 8.532943, 648.04645, 93.403859
_IMAGE = op("reshape", op(p.Transpose((0, 2, 1)), "tokens"))


@rewrite("gelu_erf", dtype="float16")
def gelu_without_erf(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """In a matmul's kernel, erf takes about as long as the product."""
    found = editor.match(_GELU, node.outputs[0])
    if not found or found.tensors["x"].dtype != "float32":
        return None
    # The workaround for a gate must still find its GELU.
    if any(kind(each) in ("mul", "pow") for each in editor.epilogue(node.outputs[0])):
        return None
    x = found.tensors["x"]
    # tanh is faster than exp, but only fused if the rows are flat.
    if is_dynamic(x):
        power = editor.emit(p.Unary("exp"), [_logit(editor, x, -1)])
        return editor.cast(editor.binary("div", x, editor.binary("add", power, 1)), "float16")
    tanh = editor.emit(p.Activation("tanh"), [_logit(editor, x, 0.5)])
    doubled = editor.binary("mul", editor.binary("add", tanh, 1), x)
    return editor.cast(editor.binary("mul", doubled, 0.5), "float16")


def _logit(editor: Editor[PassContext], x: Tensor, times: float) -> Tensor:
    numerator = constant(np.full([1] * len(x.shape), -_B * times, np.float32))
    denominator = editor.binary("add", editor.binary("mul", x, x), _C)
    quotient = editor.emit(p.Binary("div"), [numerator, denominator], x.shape)
    return editor.binary("mul", editor.binary("add", quotient, _A * times), x)


@rewrite("matmul")
def flatten_rows(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """TensorRT fuses nothing into a matmul of four axes, and no tanh if it has three.

    A sigmoid is faster in a kernel of its own.
    """
    result, flat = node.outputs[0], editor.notes
    if len(result.shape) < 3 or is_dynamic(result):
        return None
    rows = math.prod(map(int, result.shape[:-1]))
    wide = [each for each in node.inputs if each in flat and each.shape == result.shape]
    if dense := dense_of(editor, editor.match(DENSE, result)):
        later = set(map(kind, editor.epilogue(result)))
        if not (later if len(result.shape) > 3 else "tanh" in later):
            return None
        data = flat.get(dense.data) or editor.reshape(dense.data, [rows, dense.data.shape[-1]])
        flat[result] = dense._replace(data=data).emit(editor)
    elif wide and is_pointwise(node) and not _widens_operand(editor, node):
        found = [flat[each] if each in wide else _row(editor, each) for each in node.inputs]
        if len(operands := list(filter(None, found))) < len(found):
            return None
        flat[result] = editor.emit(node.op, operands, [rows, result.shape[-1]], result.dtype)
    else:
        return None
    return editor.reshape(flat[result], result.shape)


def _widens_operand(editor: Editor[PassContext], node: Node) -> bool:
    """Such a cast stays beside the next matmul, which fuses it."""
    return node.op == p.Cast("float32") and "matmul" in map(kind, editor.users[node.outputs[0]])


def _row(editor: Editor[PassContext], tensor: Tensor) -> Tensor | None:
    value = editor.value(tensor) if set(tensor.shape[:-1]) == {1} else None
    return None if value is None else constant(value.reshape(1, -1))


@rewrite("transpose", dtype="float16")
def split_tokens_first(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """Tokens that become an image keep their channels last, as convolutions and resizes want.

    TensorRT would merge the transposition into the matmul before it, and write channels first.
    """
    if not (found := editor.match(_IMAGE, image := node.outputs[0])) or is_dynamic(image):
        return None
    tokens = found.tensors["tokens"]
    if len(image.shape) != 4 or image.shape[:2] != tokens.shape[::2] or 1 in image.shape[2:]:
        return None
    # If they become tokens again, the two transpositions cancel.
    if all(kind(user) == "reshape" for user in editor.users[image]):
        return None
    split = editor.reshape(tokens, [image.shape[0], *image.shape[2:], image.shape[1]])
    return editor.transpose(split, (0, 3, 1, 2))
