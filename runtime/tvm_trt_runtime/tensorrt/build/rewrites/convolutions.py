"""Convolutions whose shapes leave the tensor cores waiting for memory."""

from typing import NamedTuple

import numpy as np

from ....ir import Node, Tensor
from ....ir import primitives as p
from ....ir.patterns import op
from ....ir.rewriter import Editor, PassContext, constant, rewrite
from .matmuls import Dense

_COLOURS = 4
_SHORTCUT = op("add", op("convolution"), op("convolution"))
_POINTWISE = p.Window((1, 1), (1, 1), (0, 0), (0, 0))


class _Convolution(NamedTuple):
    """A dense one over two axes, with constant weights."""

    data: Tensor
    kernel: np.ndarray
    bias: np.ndarray
    window: p.Window

    def emit(self, editor: Editor[PassContext], like: Tensor) -> Tensor:
        operands = [self.data, constant(self.kernel), constant(self.bias)]
        return editor.emit(p.Convolution(self.window, 1), operands, like.shape)


def _convolution(editor: Editor[PassContext], node: Node) -> _Convolution | None:
    if not isinstance(node.op, p.Convolution):
        return None
    kernel, *biases = map(editor.value, node.inputs[1:])
    if kernel is None or node.op.groups != 1 or node.op.window.dilations != (1, 1):
        return None
    bias = biases[0] if biases else np.zeros(len(kernel), kernel.dtype)
    return None if bias is None else _Convolution(node.inputs[0], kernel, bias, node.op.window)


def _in_blocks(data: Tensor, strides: tuple[int, ...]) -> list[int] | None:
    """The rows, their height, the columns and their width, if an image is made of such blocks."""
    _, colours, *sizes = data.shape
    blocks = []
    for size, stride in zip(sizes, strides, strict=True):
        if isinstance(size, str) or size % stride:
            return None
        blocks += [size // stride, stride]
    return blocks if isinstance(colours, int) and colours <= _COLOURS else None


@rewrite("convolution", dtype="float16")
def multiply_patches(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """The first layer of a vision transformer is a matmul of whole patches."""
    if not (found := _convolution(editor, node)):
        return None
    data, kernel, bias, window = found
    is_padded = any((*window.pad_before, *window.pad_after))
    if is_padded or kernel.shape[2:] != window.strides or min(window.strides) < 8:
        return None
    if not (blocks := _in_blocks(data, window.strides)):
        return None
    split = editor.transpose(editor.reshape(data, [*data.shape[:2], *blocks]), [0, 2, 4, 1, 3, 5])
    patches = editor.reshape(split, [data.shape[0], blocks[0] * blocks[2], kernel[0].size])
    product = Dense(patches, kernel.reshape(len(kernel), -1).T, is_wide=True).emit(editor)
    result = editor.transpose(editor.binary("add", product, bias), [0, 2, 1])
    return editor.reshape(result, [data.shape[0], len(kernel), blocks[0], blocks[2]])


@rewrite("convolution", dtype="float16")
def pack_image(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """Three colours are too few channels. With a stride of 2, each 2x2 pixels become one of 16."""
    found = _convolution(editor, node)
    # With a kernel of 3x3, as in MobileNet, the packing costs what it saves.
    if not found or found.window.strides != (2, 2) or min(found.kernel.shape[2:]) < 5:
        return None
    data, kernel, _, window = found
    if not (blocks := _in_blocks(data, window.strides)):
        return None
    spare = _COLOURS - kernel.shape[1]
    padding, before, after = [(0, 0), (0, spare)], [], []
    for axis, amount in enumerate(window.pad_before):
        # The kernel grows to whole blocks, and starts at the start of one.
        size = kernel.shape[2 + axis] + amount % 2
        padding.append((amount % 2, size % 2))
        before.append((amount + 1) // 2)
        reach = int(node.outputs[0].shape[2 + axis]) - 1 + (size + 1) // 2
        after.append(reach - blocks[2 * axis] - before[-1])
    if min(after) < 0:
        return None
    kernel = np.pad(kernel, padding)
    count, _, height, width = kernel.shape
    kernel = kernel.reshape(count, _COLOURS, height // 2, 2, width // 2, 2)
    kernel = kernel.transpose(0, 3, 5, 1, 2, 4).reshape(count, -1, height // 2, width // 2)
    if spare:
        data = editor.pad(data, 1, spare)
    split = editor.transpose(editor.reshape(data, [*data.shape[:2], *blocks]), [0, 3, 5, 1, 2, 4])
    packed = editor.reshape(split, [data.shape[0], kernel.shape[1], blocks[0], blocks[2]])
    window = p.Window((1, 1), (1, 1), tuple(before), tuple(after))
    return found._replace(data=packed, kernel=kernel, window=window).emit(editor, node.outputs[0])


@rewrite("convolution", dtype="float16")
def join_shortcut(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """A sum of two widening 1x1 convolutions is one, of their joined inputs."""
    found = editor.match(_SHORTCUT, node.outputs[0])
    if not found or node.inputs[0].shape != node.inputs[1].shape:
        return None
    left, right = (_convolution(editor, each) for each in found.nodes[1:])
    if not (left and right) or left.data is right.data:
        return None
    # Merging a strided shortcut gains nothing.
    if any(c.window != _POINTWISE or c.kernel.shape[2:] != (1, 1) for c in (left, right)):
        return None
    kernel, (batch, _, *image) = np.concatenate([left.kernel, right.kernel], 1), left.data.shape
    if kernel.shape[1] >= len(kernel):
        return None
    joined = editor.emit(p.Concat(1), [left.data, right.data], [batch, kernel.shape[1], *image])
    merged = _Convolution(joined, kernel, left.bias + right.bias, _POINTWISE)
    return merged.emit(editor, node.outputs[0])
