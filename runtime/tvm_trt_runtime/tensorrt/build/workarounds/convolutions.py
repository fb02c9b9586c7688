"""Works around the faults of TensorRT-RTX 1.6 in convolutions with groups, uneven padding or an
odd number of channels."""

from collections.abc import Sequence

import numpy as np

from ....ir import Node, Tensor
from ....ir import primitives as p
from ....ir.dataflow import Dataflow, is_dynamic, kind
from ....ir.rewriter import Editor, PassContext, constant, derived_size, rewrite
from .fusions import copied


@rewrite("convolution", "deconvolution")
def unfuse_convolution(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """A copy keeps the pointwise nodes that follow out of the convolution's kernel."""
    if not _fuses_badly(editor, node):
        return None
    return copied(editor, editor.with_operands(node, node.inputs), 1)


def _fuses_badly(flow: Dataflow, node: Node) -> bool:
    if not isinstance(node.op, p.Convolution | p.Deconvolution):
        return False
    window, channels = node.op.window, node.outputs[0].shape[1]
    is_irregular = window.pad_before != window.pad_after or int(channels) % 8
    if node.op.groups == 1 and not (is_irregular and isinstance(node.op, p.Convolution)):
        return False
    epilogue = flow.epilogue(node.outputs[0])
    if isinstance(node.op, p.Deconvolution):
        # With a cast, which some activations hold too, there is no kernel for it.
        return bool(epilogue)
    # With a second tensor, as in a residual block, the kernel for any shape writes nothing,
    # or to a misaligned address.
    own = {tensor for each in (node, *epilogue) for tensor in each.outputs}
    joined = (
        t for each in epilogue if isinstance(each.op, p.Binary | p.Select) for t in each.inputs
    )
    return is_dynamic(node.inputs[0]) and not all(t in own or t.weight for t in joined)


@rewrite("deconvolution")
def keep_upper_limit(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """In 16 bits, with channels that are no multiple of 8, a fused clip becomes a ReLU."""
    if not isinstance(node.op, p.Deconvolution) or node.outputs[0].dtype == "float32":
        return None
    is_aligned = not any(int(each.shape[1]) % 8 for each in (node.inputs[0], *node.outputs))
    if is_aligned or not {"clip", "min"} & set(map(kind, editor.epilogue(node.outputs[0]))):
        return None
    return copied(editor, editor.with_operands(node, node.inputs), 1)


@rewrite("deconvolution")
def convolve_dilated_input(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """A grouped deconvolution of a dynamic shape becomes a convolution, with zeros between pixels.

    Specializing its kernel crashes the process from 9 outputs a group on. And in one dimension
    the kernel for any shape writes only the first item of the batch.
    """
    is_grouped = isinstance(node.op, p.Deconvolution) and node.op.groups > 1
    is_faulty = is_grouped and is_dynamic(node.inputs[0])
    return as_convolution(editor, node, node.inputs) if is_faulty else None


def as_convolution(editor: Editor[PassContext], node: Node, inputs: Sequence[Tensor]) -> Tensor:
    assert isinstance(node.op, p.Deconvolution)
    (data, kernel, *bias), window = inputs, node.op.window
    before, after = [], []
    for axis, stride in enumerate(window.strides):
        data = _dilated(editor, data, 2 + axis, stride)
        reach = (int(kernel.shape[2 + axis]) - 1) * window.dilations[axis]
        before.append(reach - window.pad_before[axis])
        after.append(reach - window.pad_after[axis] - (stride - 1))
    pads = (tuple(max(amount, 0) for amount in side) for side in (before, after))
    op = p.Convolution(p.Window((1,) * len(before), window.dilations, *pads), node.op.groups)
    lead, trail = ([0, 0, *(max(-amount, 0) for amount in side)] for side in (before, after))
    cropped, shape = np.add(lead, trail), node.outputs[0].shape
    whole = [derived_size(size, plus=int(cut)) for size, cut in zip(shape, cropped, strict=True)]
    result = editor.emit(op, [data, _mirrored(editor, kernel, op.groups), *bias], whole)
    if not cropped.any():
        return result
    operands = [
        result,
        constant(np.array(lead)),
        editor.binary("sub", editor.shape_of(result), cropped),
    ]
    return editor.emit(p.Slice((1,) * len(shape)), operands, shape)


def _dilated(editor: Editor[PassContext], data: Tensor, axis: int, stride: int) -> Tensor:
    """With `stride - 1` zeros after each element."""
    if stride == 1:
        return data
    head, size, tail = data.shape[:axis], data.shape[axis], data.shape[axis + 1 :]
    split = editor.reshape(data, [*head, size, 1, *tail])
    padded = editor.pad(split, axis + 1, stride - 1)
    factors = [stride if each == axis else 1 for each in range(len(data.shape))]
    sizes = editor.binary("mul", editor.shape_of(data), factors)
    return editor.emit(p.Reshape(), [padded, sizes], [*head, derived_size(size, stride), *tail])


def _mirrored(editor: Editor[PassContext], kernel: Tensor, groups: int) -> Tensor:
    """The kernel of the convolution, from that of the deconvolution."""
    inputs, outputs, *window = map(int, kernel.shape)
    taps = int(np.prod(window))
    grouped = [groups, inputs // groups, outputs, taps]
    split = editor.reshape(kernel, grouped)
    backwards = constant(np.arange(taps, dtype=np.int32)[::-1])
    flipped = editor.emit(p.Gather("axis", 3), [split, backwards], split.shape)
    shape = [groups * outputs, inputs // groups, *window]
    if (data := editor.value(kernel)) is None:
        return editor.reshape(editor.transpose(flipped, [0, 2, 1, 3]), shape)
    return constant(data.reshape(grouped)[..., ::-1].transpose(0, 2, 1, 3).reshape(shape))
