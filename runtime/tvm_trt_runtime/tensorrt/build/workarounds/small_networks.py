"""Works around what TensorRT-RTX 1.6 does with very small products."""

import math

from ....ir import Node, Tensor
from ....ir import primitives as p
from ....ir.dataflow import is_move, is_pointwise, is_product
from ....ir.rewriter import Editor, PassContext, rewrite
from ....ir.split_products import loses_digits, split_product

# Of all products of a partition. Three times as many take less time than a launch.
_FEW_MULTIPLICATIONS = 1 << 18
# Plans grow exponentially with a chain of matmuls up to a depth of 6, and linearly from 7 on.
_LEAST_DEPTH = 8
_LONGEST_CHAIN = 2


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


@rewrite("matmul")
def deepen_chained_matmul(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """TensorRT writes out a shallow matmul, and inlines all that it needs for each of its terms.

    In a chain, such as a tiny GRU's steps, every third one is padded with zeros.
    """
    is_shallow = is_shallow_matmul(node)
    if not (is_shallow or is_pointwise(node) or is_move(node)):
        return None
    length = is_shallow + max(editor.notes.get(each, 0) for each in node.inputs)
    if length <= _LONGEST_CHAIN:
        editor.notes[node.outputs[0]] = length
        return None
    assert isinstance(node.op, p.MatMul)
    axes = -2 if node.op.transpose_left else -1, -1 if node.op.transpose_right else -2
    missing = _LEAST_DEPTH - int(node.inputs[0].shape[axes[0]])
    padded = [editor.pad(each, axis, missing) for each, axis in zip(node.inputs, axes, strict=True)]
    return editor.with_operands(node, padded)


def is_shallow_matmul(node: Node) -> bool:
    if not isinstance(node.op, p.MatMul):
        return False
    depth = node.inputs[0].shape[-2 if node.op.transpose_left else -1]
    return isinstance(depth, int) and depth < _LEAST_DEPTH


def _multiplications(product: Node) -> float:
    """An upper bound, which is infinite if a size is dynamic."""
    left, right, *_ = product.inputs
    if isinstance(product.op, p.MatMul):
        depth = left.shape[-2 if product.op.transpose_left else -1 :][:1]
    else:
        depth = right.shape[1:] if isinstance(product.op, p.Convolution) else right.shape
    sizes = (*product.outputs[0].shape, *depth)
    return math.prod(size if isinstance(size, int) else math.inf for size in sizes)
