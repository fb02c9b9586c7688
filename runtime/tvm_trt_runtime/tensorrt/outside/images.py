"""Images cross a cut with their channels last, as convolutions on both sides of it have them."""

from ...ir import Node, Tensor
from ...ir import primitives as p
from ...ir.dataflow import CHANNELS_FIRST, CHANNELS_LAST, is_convolution
from ...ir.patterns import op
from ...ir.rewriter import Editor, PassContext, rewrite

_THERE_AND_BACK = op(
    p.Transpose(CHANNELS_LAST), op(p.Transpose(CHANNELS_FIRST), "image", shared=True)
)


@rewrite("convolution", dtype="float16")
def store_branching_images(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """Where no cut falls between the two transpositions, TensorRT drops them."""
    image, users = node.outputs[0], editor.users[node.outputs[0]]
    if len(image.shape) != 4 or len(users) < 2 or not any(map(is_convolution, users)):
        return None
    if node.outputs[1:] or node.op == p.Transpose(CHANNELS_FIRST):
        return None
    stored = editor.transpose(editor.with_operands(node, node.inputs), CHANNELS_LAST)
    return editor.transpose(stored, CHANNELS_FIRST)


@rewrite("transpose")
def cancel_transpositions(editor: Editor[PassContext], node: Node) -> Tensor | None:
    found = editor.match(_THERE_AND_BACK, node.outputs[0])
    return found.tensors["image"] if found else None
