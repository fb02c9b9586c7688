"""The mean over an image, as in a squeeze-and-excitation block."""

import math

from ....ir import Node, Tensor
from ....ir import primitives as p
from ....ir.dataflow import is_convolution, is_dynamic, is_pointwise
from ....ir.patterns import either, op
from ....ir.rewriter import Editor, PassContext, rewrite

_MEAN = either(
    op("cast", op("reduce", op("cast", "data"), name="mean")), op("reduce", "data", name="mean")
)
_LEAST_VALUES = 1 << 20
_LARGEST_WINDOW = 16


@rewrite("reduce", dtype="float16")
def pool_before_mean(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """TensorRT's reduction is slow on what a convolution wrote, with its channels last."""
    if not (found := editor.match(_MEAN, node.outputs[0])):
        return None
    data, mean = found.tensors["data"], editor.makers[found.tensors["mean"]]
    if mean.op not in (p.Reduce("mean", (2, 3), True), p.Reduce("mean", (2, 3), False)):
        return None
    if data.dtype != "float16" or len(data.shape) != 4 or is_dynamic(data):
        return None
    batch, channels, *image = shape = [*map(int, data.shape)]
    maker = editor.makers.get(editor.origin(data, is_pointwise))
    if not (maker and is_convolution(maker)) or channels % 8 or math.prod(shape) < _LEAST_VALUES:
        return None
    size = tuple(map(_window, image))
    if math.prod(size) < _LARGEST_WINDOW:
        return None
    rest = [whole // part for whole, part in zip(image, size, strict=True)]
    pool = p.Pool("average", size, p.Window(size, (1, 1), (0, 0), (0, 0)))
    pooled = editor.emit(pool, [data], [batch, channels, *rest])
    if rest == [1, 1]:
        return editor.reshape(pooled, node.outputs[0].shape)
    wide = editor.emit(mean.op, [editor.cast(pooled, "float32")], node.outputs[0].shape)
    return editor.cast(wide, "float16")


def _window(size: int) -> int:
    if size <= _LARGEST_WINDOW:
        return size
    return max(each for each in range(1, _LARGEST_WINDOW // 2 + 1) if not size % each)
