"""Norms of images. Lowering writes out group and instance norms, which TensorRT has a layer for."""

import math

import numpy as np

from ....ir import Node, Subgraph, Tensor
from ....ir import primitives as p
from ....ir.dataflow import is_dynamic, is_pointwise, is_relayout, kind
from ....ir.patterns import either, op, optional, scalar, weight
from ....ir.rewriter import Editor, PassContext, constant, rewrite

_WIDE = op("cast", "data", shared=True)
_CENTRED = op("sub", _WIDE, op("reduce", _WIDE), name="centred", shared=True)
_VARIANCE = op("reduce", op("mul", "centred", "centred"))
_FACTOR = op("recip", op("sqrt", op("add", _VARIANCE, scalar("epsilon"))))
_UNIT = op("mul", _CENTRED, _FACTOR)
_NORM = either(
    optional("add", optional("mul", op("cast", _UNIT), weight("scale")), weight("bias")),
    op("cast", op("reshape", _UNIT, "sizes")),
)
# In elements. A norm of tokens, which matches too, is smaller.
_LARGE_GROUP = 15_000
# A portable plan has no kernel for an instance norm of more pixels, and writes it out.
_MOST_PORTABLE_PIXELS = 49_152


@rewrite("recip", dtype="float16")
def large_norm_layer(editor: Editor[PassContext], node: Node) -> Tensor | None:
    return _as_layer(editor, node, _LARGE_GROUP)


@rewrite("recip", dtype="float16")
def group_norm_layer(editor: Editor[PassContext], node: Node) -> Tensor | None:
    return _as_layer(editor, node, 0)


def _as_layer(editor: Editor[PassContext], node: Node, least: int) -> Tensor | None:
    """Between reshapes, TensorRT takes its instance norm for a group norm, and keeps the channels
    last as the convolutions around it do."""
    if not (found := editor.match(_NORM, node.outputs[0])):
        return None
    data, epsilon = found.tensors["data"], editor.value(found.tensors["epsilon"])
    rank, groups = len(data.shape), data.shape[1] if data.shape[1:] else ""
    means = {each.op for each in found.nodes if isinstance(each.op, p.Reduce)}
    if means != {p.Reduce("mean", tuple(range(2, rank)), True)} or data.dtype != "float16":
        return None
    if epsilon is None or isinstance(groups, str) or rank > 5:
        return None
    if math.prod(size for size in data.shape[2:] if isinstance(size, int)) < least:
        return None
    # TensorRT-RTX 1.6 has no kernel if the pixels then become tokens.
    fused = editor.downstream(node.outputs, lambda each: is_pointwise(each) or is_relayout(each))
    if any(kind(editor.makers[each]) == "transpose" for each in fused):
        return None
    shape = (1, groups, *[1] * (rank - 2))
    scale, bias = (
        found.tensors.get(name) or constant(np.full(shape, value, np.float16))
        for name, value in (("scale", 1), ("bias", 0))
    )
    if {scale.shape, bias.shape} != {shape}:
        return None
    result = _normalized(editor, [data, scale, bias], epsilon.item())
    if sizes := found.tensors.get("sizes"):
        return editor.emit(p.Reshape(), [result, sizes], node.outputs[0].shape)
    return result


def _normalized(editor: Editor[PassContext], operands: list[Tensor], epsilon: float) -> Tensor:
    data, *affine = operands
    maker = editor.makers.get(data)
    is_grouped = len(data.shape) == 5 and maker and kind(maker) == "reshape"
    if not is_grouped or not all(isinstance(size, int) for size in data.shape[2:]):
        return editor.emit(p.Normalization(tuple(range(2, len(data.shape))), epsilon), operands)
    # As PyTorch's exporter has it: a group's channels, rows and columns are one axis.
    merged = editor.reshape(data, (*data.shape[:2], math.prod(map(int, data.shape[2:]))))
    operands = [merged, *(editor.reshape(each, each.shape[:3]) for each in affine)]
    return editor.reshape(editor.emit(p.Normalization((2,), epsilon), operands), data.shape)


def has_large_instance_norm(subgraph: Subgraph) -> bool:
    reshaped = {node.outputs[0] for node in subgraph.nodes if kind(node) == "reshape"}
    norms = (node for node in subgraph.nodes if isinstance(node.op, p.Normalization))
    images = (node.inputs[0] for node in norms if node.inputs[1].shape[2:] in ((1, 1), (1, 1, 1)))
    return any(
        math.prod(map(int, each.shape[2:])) > _MOST_PORTABLE_PIXELS
        for each in images
        if each not in reshaped and not is_dynamic(each)
    )


@rewrite("normalization", dtype="float16")
def flatten_pixels(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """With four axes, a layer norm that is fused with a transposition gets a slow kernel."""
    data, *affine = node.inputs
    if not isinstance(node.op, p.Normalization) or node.op.axes != (3,) or len(data.shape) != 4:
        return None
    if is_dynamic(data) or "transpose" not in map(kind, editor.users[node.outputs[0]]):
        return None
    batch, height, width, channels = map(int, data.shape)
    operands = [editor.reshape(data, [batch, height * width, channels])]
    operands += [editor.reshape(each, [1, 1, channels]) for each in affine]
    return editor.reshape(editor.emit(p.Normalization((2,), node.op.epsilon), operands), data.shape)
