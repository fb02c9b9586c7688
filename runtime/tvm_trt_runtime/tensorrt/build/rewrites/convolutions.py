"""Convolutions whose shapes leave the tensor cores waiting for memory."""

from dataclasses import astuple, replace
from typing import NamedTuple

import numpy as np

from ....ir import Node, Tensor
from ....ir import primitives as p
from ....ir.dataflow import is_dynamic
from ....ir.patterns import either, op
from ....ir.rewriter import Editor, PassContext, constant, rewrite
from .matmuls import Dense

_COLOURS = 4
_LEAST_PATCH = 4
_SHORTCUT = op("add", op("convolution"), op("convolution"))
_OF_SIGNAL = op("reshape", either(op("convolution"), op("deconvolution")))
# The kernels for the tensor cores take no more along one axis.
_MOST_TAPS = 32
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


def dense_convolution(editor: Editor[PassContext], node: Node) -> _Convolution | None:
    if not isinstance(node.op, p.Convolution):
        return None
    kernel, *biases = map(editor.value, node.inputs[1:])
    if kernel is None or node.op.groups != 1 or node.op.window.dilations != (1, 1):
        return None
    bias = biases[0] if biases else np.zeros(len(kernel), kernel.dtype)
    return None if bias is None else _Convolution(node.inputs[0], kernel, bias, node.op.window)


def _in_blocks(data: Tensor, strides: tuple[int, ...]) -> list[int] | None:
    """The rows, their height, the columns and their width, if an image is made of such blocks."""
    blocks = []
    for size, stride in zip(data.shape[2:], strides, strict=True):
        if isinstance(size, str) or size % stride:
            return None
        blocks += [size // stride, stride]
    return blocks


@rewrite("convolution", dtype="float16")
def multiply_patches(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """One of whole patches, as in a vision transformer, is a matmul."""
    if not (found := dense_convolution(editor, node)):
        return None
    data, kernel, bias, window = found
    is_padded = any((*window.pad_before, *window.pad_after))
    if is_padded or kernel.shape[2:] != window.strides or min(window.strides) < _LEAST_PATCH:
        return None
    if not (blocks := _in_blocks(data, window.strides)):
        return None
    order = [0, 2, 4, 1, 3, 5]
    if kernel.shape[1] > _COLOURS:
        if is_dynamic(data):
            return None
        # Inside an engine, images have their channels last.
        order, kernel = [0, 2, 4, 3, 5, 1], kernel.transpose(0, 2, 3, 1)
    split = editor.transpose(editor.reshape(data, [*data.shape[:2], *blocks]), order)
    patches = editor.reshape(split, [data.shape[0], blocks[0] * blocks[2], kernel[0].size])
    product = Dense(patches, kernel.reshape(len(kernel), -1).T, is_wide=True).emit(editor)
    result = editor.transpose(editor.binary("add", product, bias), [0, 2, 1])
    return editor.reshape(result, [data.shape[0], len(kernel), blocks[0], blocks[2]])


@rewrite("convolution", dtype="float16")
def pack_image(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """Three colours are too few channels. With a stride of 2, each 2x2 pixels become one of 16."""
    found = dense_convolution(editor, node)
    # With a kernel of 3x3, as in MobileNet, the packing costs what it saves.
    if not found or found.window.strides != (2, 2) or min(found.kernel.shape[2:]) < 5:
        return None
    data, kernel, _, window = found
    if kernel.shape[1] > _COLOURS or not (blocks := _in_blocks(data, window.strides)):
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
    left, right = (dense_convolution(editor, each) for each in found.nodes[1:])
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


@rewrite("convolution", dtype="float16")
def fold_long_kernel(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """A long kernel over sound becomes several rows, over as many shifted copies of the signal."""
    if not isinstance(node.op, p.Convolution) or is_dynamic(node.inputs[0]):
        return None
    (data, weights, *bias), window = node.inputs, node.op.window
    count, width, *taps = map(int, weights.shape)
    if window.dilations != (1, 1) or taps[1] <= _MOST_TAPS or width < 16 or width % 8:
        return None
    is_signal = (data.shape[2], taps[0], node.outputs[0].shape[2]) == (1, 1, 1)
    if not is_signal or window.pad_before[0] or (kernel := editor.value(weights)) is None:
        return None
    if (rows := -(-taps[1] // _MOST_TAPS)) > _MOST_TAPS:
        return None
    columns = -(-taps[1] // rows)
    spare = rows * columns - taps[1]
    padded = editor.pad(data, 3, window.pad_after[1] + spare, window.pad_before[1])
    length = int(padded.shape[3]) - (rows - 1) * columns
    copies = [editor.slice(padded, 3, row * columns, length) for row in range(rows)]
    stacked = editor.emit(p.Concat(2), copies, [*data.shape[:2], rows, length])
    kernel = np.pad(kernel[:, :, 0], [(0, 0), (0, 0), (0, spare)])
    operands = [stacked, constant(kernel.reshape(count, width, rows, columns)), *bias]
    unpadded = p.Window((1, window.strides[1]), (1, 1), (0, 0), (0, 0))
    return editor.emit(p.Convolution(unpadded, node.op.groups), operands, node.outputs[0].shape)


@rewrite("convolution", "deconvolution", dtype="float16")
def signal_as_column(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """Only then does TensorRT see one axis, which has faster kernels that fuse what follows."""
    if not (found := editor.match(_OF_SIGNAL, node.outputs[0])):
        return None
    convolution = found.nodes[1]
    old = convolution.op
    assert isinstance(old, p.Convolution | p.Deconvolution)
    (row, weights, *bias), result = convolution.inputs, node.outputs[0]
    if len(result.shape) != 3 or is_dynamic(row):
        return None
    if convolution.outputs[0].shape != (*result.shape[:2], 1, result.shape[2]):
        return None
    if (row.shape[2], weights.shape[2]) != (1, 1) or (kernel := editor.value(weights)) is None:
        return None
    turned = replace(old, window=p.Window(*(each[::-1] for each in astuple(old.window))))
    signal = editor.reshape(row, [*row.shape[:2], row.shape[3]])
    operands = [editor.reshape(signal, [*signal.shape, 1]), constant(kernel.swapaxes(2, 3)), *bias]
    return editor.reshape(editor.emit(turned, operands, [*result.shape, 1]), result.shape)
