"""Layers that enlarge an image, as a convolution of the small one into the phases of the large.

Inside an engine, channels lie last. With the phases before the channels, interleaving them moves
whole pixels.
"""

import math
from collections.abc import Sequence

import numpy as np

from ....ir import Node, Tensor
from ....ir import primitives as p
from ....ir.dataflow import is_dynamic
from ....ir.patterns import op
from ....ir.rewriter import Editor, PassContext, constant, rewrite
from .convolutions import dense_convolution

_UPSAMPLED = op("convolution", op("resize", "data"))
# The nearest resizes that repeat each pixel when they double a size.
_REPEATING = {
    ("asymmetric", "floor"),
    ("asymmetric", "half_down"),
    *(
        (each, f"half_{to}")
        for each in ("half_pixel", "pytorch_half_pixel")
        for to in ("up", "down")
    ),
}
# For each of two neighbouring pixels and each tap of two, the taps of three that it sums.
_PHASES = np.array([[[1, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 1]]], np.float32)
_SAME = p.Window((1, 1), (1, 1), (1, 1), (1, 1))
_LEAST_CHANNELS = 64
_PIXEL_SHUFFLE = op(
    "reshape", op(p.Transpose((0, 1, 4, 2, 5, 3)), op("reshape", op("convolution"), name="split"))
)


def _interleaved(editor: Editor[PassContext], phases: Tensor, factors: Sequence[int]) -> Tensor:
    (batch, channels, *places), rank = map(int, phases.shape), len(factors)
    count = channels // math.prod(factors)
    split = editor.reshape(phases, [batch, *factors, count, *places])
    order = [0, rank + 1, *(each for axis in range(rank) for each in (rank + 2 + axis, 1 + axis))]
    sizes = (size * factor for size, factor in zip(places, factors, strict=True))
    return editor.reshape(editor.transpose(split, order), [batch, count, *sizes])


@rewrite("resize", dtype="float16")
def convolve_before_upsampling(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """A 3x3 kernel over doubled pixels reads only 2x2 of the original ones."""
    found, plain = editor.match(_UPSAMPLED, node.outputs[0]), dense_convolution(editor, node)
    if not (found and plain) or plain.window != _SAME or plain.kernel.shape[2:] != (3, 3):
        return None
    data, resize = found.tensors["data"], found.nodes[1].op
    assert isinstance(resize, p.Resize)
    if resize.kind != "nearest" or (resize.coordinates, resize.rounding) not in _REPEATING:
        return None
    if is_dynamic(data) or min(plain.kernel.shape[:2]) < _LEAST_CHANNELS:
        return None
    (batch, channels, height, width), count = map(int, data.shape), len(plain.kernel)
    if plain.data.shape != (batch, channels, 2 * height, 2 * width):
        return None
    kernel = np.einsum(
        "ocij,ayi,bxj->abocyx", plain.kernel.astype("f4"), _PHASES, _PHASES, optimize=True
    )
    kernel = kernel.reshape(4 * count, channels, 2, 2).astype(plain.kernel.dtype)
    operands = [data, constant(kernel), constant(np.tile(plain.bias, 4))]
    # Each place lies between four original pixels, and gives the 2x2 results around it.
    places = height + 1, width + 1
    phases = editor.emit(p.Convolution(_SAME, 1), operands, [batch, 4 * count, *places])
    image = _interleaved(editor, phases, (2, 2))
    return editor.slice(editor.slice(image, 2, 1, 2 * height), 3, 1, 2 * width)


@rewrite("transpose", dtype="float16")
def shuffle_whole_pixels(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """PyTorch's pixel shuffle has the phases last, so the filters before it change their order."""
    found = editor.match(_PIXEL_SHUFFLE, image := node.outputs[0])
    if not found or is_dynamic(image) or not (plain := dense_convolution(editor, found.nodes[-1])):
        return None
    phases = found.nodes[-1].outputs[0]
    batch, count, *factors, height, width = map(int, found.tensors["split"].shape)
    is_split = phases.shape == (batch, count * math.prod(factors), height, width)
    if not is_split or image.shape != (batch, count, height * factors[0], width * factors[1]):
        return None
    if count % 8:
        return None
    order = np.arange(len(plain.kernel)).reshape(count, -1).T.reshape(-1)
    reordered = plain._replace(kernel=plain.kernel[order], bias=plain.bias[order])
    return _interleaved(editor, reordered.emit(editor, phases), factors)


@rewrite("deconvolution", dtype="float16")
def deconvolve_by_phases(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """Of sound or of volumes. For images, TensorRT's own kernel is as fast."""
    if (
        not isinstance(node.op, p.Deconvolution)
        or node.op.groups != 1
        or is_dynamic(node.inputs[0])
    ):
        return None
    data, window, result = node.inputs[0], node.op.window, node.outputs[0]
    kernel, *biases = map(editor.value, node.inputs[1:])
    if kernel is None or {*window.dilations} != {1} or {*window.strides} == {1}:
        return None
    depth, count, *sizes = kernel.shape
    # With few channels, TensorRT's kernel for volumes fails to compile beside a cast.
    if len(sizes) == 2 and (count % 8 or 1 not in result.shape[2:]):
        return None
    if (bias := biases[0] if biases else np.zeros(count, kernel.dtype)) is None:
        return None
    strides, rank = np.array(window.strides), len(sizes)
    taps = -(-np.array(sizes) // strides)
    places = np.array(data.shape[2:]) + taps - 1
    if (np.add(window.pad_before, result.shape[2:]) > places * strides).any():
        return None
    kernel = np.pad(kernel, [(0, 0), (0, 0), *((0, spare) for spare in taps * strides - sizes)])
    kernel = kernel.reshape(depth, count, *np.column_stack([taps, strides]).flat)
    of_taps, of_phases = range(2, kernel.ndim, 2), range(3, kernel.ndim, 2)
    kernel = np.flip(kernel, tuple(of_taps)).transpose(*of_phases, 1, 0, *of_taps)
    kernel = kernel.reshape(-1, depth, *taps)
    pads = tuple((taps - 1).tolist())
    convolution = p.Convolution(p.Window((1,) * rank, (1,) * rank, pads, pads), 1)
    operands = [data, constant(kernel), constant(np.tile(bias, strides.prod()))]
    phases = editor.emit(convolution, operands, [data.shape[0], len(kernel), *places.tolist()])
    image = _interleaved(editor, phases, window.strides)
    for axis, start in enumerate(window.pad_before, 2):
        if image.shape[axis] != result.shape[axis]:
            image = editor.slice(image, axis, start, int(result.shape[axis]))
    return image
