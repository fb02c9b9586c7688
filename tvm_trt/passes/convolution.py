"""Folds a bias or a batch norm into its convolution, the form that fuses with an activation."""

from collections.abc import Sequence

import numpy as np

from tvm_trt_runtime.ir import Node, Tensor
from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.ir.patterns import Match, behind, either, op, weight
from tvm_trt_runtime.ir.rewriter import Editor, constant, rewrite

from ..lowering.constants import MERGED, forbid_refit
from .context import CompileContext

# The views give the result the call's layout.
_CONVOLVED = behind(["reshape", "transpose"], either(op("convolution"), op("deconvolution")))
_BIASED = op("add", _CONVOLVED, weight("shift"))
_NORMALIZED = op("add", op("mul", _CONVOLVED, weight("factor")), weight("shift"))


@rewrite("convolution", "deconvolution")
def fold_bias(editor: Editor[CompileContext], node: Node) -> Tensor | None:
    found = editor.match(_BIASED, node.outputs[0])
    if not (found and len(found.nodes[-1].inputs) == 2 and _is_per_channel(found)):
        return None
    shift = found.tensors["shift"].weight
    assert shift
    editor.context.composites["conv_bias_activation"] += 1
    bias = constant(shift.data.reshape(-1), shift, "reshape")
    return _rebuilt(editor, found, [*found.nodes[-1].inputs, bias])


@rewrite("convolution", "deconvolution")
def fold_batch_norm(editor: Editor[CompileContext], node: Node) -> Tensor | None:
    """A scale and a shift from separate calls stay, so that they can be refitted."""
    found = editor.match(_NORMALIZED, node.outputs[0])
    if not (found and found.nodes[1].sources == node.sources and _is_per_channel(found)):
        return None
    layer = found.nodes[-1]
    assert isinstance(layer.op, p.Convolution | p.Deconvolution)
    merged = [found.tensors["factor"], found.tensors["shift"], *layer.inputs[1:]]
    weights = [each.weight for each in merged if each.weight]
    if len(weights) < len(merged):
        return None
    factor, shift, kernel, *biases = (each.data.astype(np.float32) for each in weights)
    grouped = kernel.reshape(layer.op.groups, -1, *kernel.shape[1:])
    along_outputs = (-1, 1) if isinstance(layer.op, p.Convolution) else (1, -1)
    factors = factor.reshape(layer.op.groups, *along_outputs, *[1] * (kernel.ndim - 2))
    with np.errstate(all="ignore"):
        shift = sum((bias * factor.reshape(-1) for bias in biases), shift.reshape(-1))
        kernel = (grouped * factors).reshape(kernel.shape)
        arrays = [each.astype(weights[2].data.dtype) for each in (kernel, shift)]
    for each in weights:
        forbid_refit(each, MERGED)
    editor.context.composites["conv_batch_norm"] += 1
    parents = weights[2], weights[-1] if biases else weights[1]
    stored = [
        constant(*pair, "merged with a batch norm") for pair in zip(arrays, parents, strict=True)
    ]
    return _rebuilt(editor, found, [layer.inputs[0], *stored])


def _is_per_channel(found: Match) -> bool:
    axis = 1
    for node in reversed(found.nodes):
        if isinstance(node.op, p.Transpose):
            axis = node.op.order.index(axis)
        # A reshape may take the unit height off a 1-D convolution, and leave the channels be.
        leading = {each.shape[: axis + 1] for each in (node.inputs[0], node.outputs[0])}
        if isinstance(node.op, p.Reshape) and len(leading) > 1:
            return False
    shape = found.nodes[0].outputs[0].shape
    channels = found.nodes[-1].outputs[0].shape[1]
    wanted = tuple(channels if at == axis else 1 for at in range(len(shape)))
    return all(tensor.shape == wanted for tensor in found.tensors.values())


def _rebuilt(editor: Editor[CompileContext], found: Match, operands: Sequence[Tensor]) -> Tensor:
    layer, *later = found.nodes[::-1]
    editor.absorb([layer, *later])
    result = editor.with_operands(layer, operands)
    for view in later:
        if not isinstance(view.op, p.Binary):
            result = editor.with_operands(view, [result, *view.inputs[1:]])
    return result
