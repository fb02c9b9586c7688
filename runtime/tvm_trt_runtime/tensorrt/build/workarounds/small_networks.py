"""Gives small float32 convolutions all their digits."""

import math

from ....ir import Node, Tensor
from ....ir import primitives as p
from ....ir.dataflow import is_product
from ....ir.rewriter import Editor, PassContext, rewrite
from ....ir.split_products import loses_digits, split_product

# Of all products of a partition. Three times as many take less time than a launch.
_FEW_MULTIPLICATIONS = 1 << 18


@rewrite("convolution", dtype="float32")
def keep_digits(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """Convolutions cut their operands to TF32 and do not round them, so the errors add up."""
    if not isinstance(node.op, p.Convolution) or node.op.groups > 1:
        return None
    if "work" not in editor.notes:
        editor.notes["work"] = sum(map(_multiplications, filter(is_product, editor.subgraph.nodes)))
    if not editor.notes["work"] <= _FEW_MULTIPLICATIONS or editor.value(node.inputs[1]) is None:
        return None
    return split_product(editor, node) if loses_digits(editor, node) else None


def _multiplications(product: Node) -> float:
    """An upper bound, which is infinite if a size is dynamic."""
    left, right, *_ = product.inputs
    if isinstance(product.op, p.MatMul):
        depth = left.shape[-2 if product.op.transpose_left else -1 :][:1]
    else:
        depth = right.shape[1:] if isinstance(product.op, p.Convolution) else right.shape
    sizes = (*product.outputs[0].shape, *depth)
    return math.prod(size if isinstance(size, int) else math.inf for size in sizes)
