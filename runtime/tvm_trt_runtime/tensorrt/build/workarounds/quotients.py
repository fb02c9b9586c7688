"""TensorRT multiplies by the reciprocal of a divisor that is broadcast. Where the last bit decides
how a quotient is rounded, one Newton step restores it."""

import numpy as np

from ....ir import Node, Tensor
from ....ir import primitives as p
from ....ir.dataflow import kind
from ....ir.patterns import op
from ....ir.rewriter import Editor, PassContext, rewrite

_ROUNDED_QUOTIENT = op("round", op("div", "dividend", "divisor", shared=True))
_SHIFTS = ("add", "sub", "min", "max")


@rewrite("round", dtype="float32")
def refine_rounded_quotient(editor: Editor[PassContext], node: Node) -> Tensor | None:
    if not (found := editor.match(_ROUNDED_QUOTIENT, node.outputs[0])):
        return None
    operands = found.tensors["dividend"], found.tensors["divisor"]
    return editor.with_operands(node, [_refined(editor, node.inputs[0], *operands)])


@rewrite("floor", dtype="float32")
def refine_coordinates(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """Those of a resize whose scale follows from dynamic sizes."""
    if kind(node) != "div" or len(node.outputs[0].shape) != 1:
        return None
    if node.inputs[1].shape != (1,) or node.inputs[1].weight or node.outputs[0].shape == (1,):
        return None
    reached = list(node.outputs)
    for user in (user for tensor in reached for user in editor.users[tensor]):
        if kind(user) == "floor":
            return _refined(editor, editor.with_operands(node, node.inputs), *node.inputs)
        reached += user.outputs if kind(user) in _SHIFTS else ()
    return None


def _refined(
    editor: Editor[PassContext], quotient: Tensor, dividend: Tensor, divisor: Tensor
) -> Tensor:
    def error(top: Tensor, estimate: Tensor) -> Tensor:
        excess = editor.binary("sub", editor.binary("mul", estimate, divisor), top)
        return editor.binary("div", excess, divisor)

    value = editor.value(divisor)
    if value is not None and np.all((abs(value) > 1e-12) & (abs(value) < 1e12)):
        # A row of quantized ops takes minutes to build with the selection below. Clipping keeps
        # infinities out of the step too, and beyond this limit every quotient is whole.
        limit = float(abs(value).max(initial=0)) * 2**24
        finite = editor.emit(p.Activation("clip", -limit, limit), [dividend])
        return editor.binary("sub", quotient, error(finite, editor.binary("div", finite, divisor)))
    better = editor.binary("sub", quotient, error(dividend, quotient))
    is_lost = editor.emit(p.Unary("isnan"), [better], dtype="bool")
    return editor.emit(p.Select(), [is_lost, quotient, better], dtype=quotient.dtype)
