"""Padding through convolutions, pools and resampling."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from ..ir import Tensor
from ..ir import primitives as p
from ..ir.sizes import Dim, Shape, maximum
from .conditions import Refusal
from .layouts import align, flat, masked, repeating_edge, true_positions
from .rules import rule
from .values import Axis, Value, dirty
from .writer import Writer

# Along single axes, before a resize. TensorRT fuses those in a row into one kernel, whose size
# doubles with each: four resizes of an image took over 30 s to compile.
_MOST_INTERPOLATIONS = 4


@rule(p.Convolution, p.Deconvolution)
def convolution(w: Writer, op: p.Convolution | p.Deconvolution, *operands: Value) -> Value:
    data, kernel, *bias = operands
    if w.conditions.is_padded(*(fixed := (data.shape[1], *kernel.shape))):
        raise Refusal("its channels or its kernel are dynamic", fixed)
    is_transposed = isinstance(op, p.Deconvolution)
    channels = kernel.shape[1] * op.groups if is_transposed else kernel.shape[0]
    data, image = _slid(w, data, kernel.shape[2:], op.window, 0, is_transposed)
    return w.emit(op, [data, kernel, *bias], [_unzeroed(data.axes[0]), Axis(channels), *image])


@rule(p.Pool)
def pool(w: Writer, op: p.Pool, data: Value) -> Value:
    data, image = _slid(w, data, op.size, op.window, -math.inf if op.kind == "max" else 0)
    return w.emit(op, [data], [*map(_unzeroed, data.axes[:2]), *image])


def _unzeroed(axis: Axis) -> Axis:
    return replace(axis, is_zero=False)


def _slid(
    w: Writer,
    data: Value,
    kernel: Shape,
    window: p.Window,
    fill: float,
    is_transposed: bool = False,
) -> tuple[Value, list[Axis]]:
    """The data as the window must see it, and the axes of the result's image."""
    axes, reached = [], []
    for number, (taps, stride) in enumerate(zip(kernel, window.strides, strict=True)):
        index, border = 2 + number, window.pad_before[number] + window.pad_after[number]
        size, span = data.shape[index], (taps - 1) * window.dilations[number] + 1
        if (span, stride, border) == (1, 1, 0):
            axes.append(_unzeroed(data.axes[index]))
            continue
        data = flat(w, data, index)
        if is_transposed:
            axes.append(dirty(Axis((size - 1) * stride + (span - border))))
        else:
            axes.append(dirty(Axis((size + (border - span)) // stride + 1)))
        # Even where no real window reaches the padding, Winograd's tiles would.
        if span != 1 or window.pad_after[number] or is_transposed:
            reached.append(index)
    return masked(w, data, reached, fill), axes


@rule(p.Resize)
def resize(w: Writer, op: p.Resize, data: Value, shape: Shape) -> Value:
    for size, target in zip(data.shape[:2], shape, strict=False):
        w.conditions.add("equal", size, target)
    image, pairs = range(2, len(shape)), list(zip(data.shape[2:], shape[2:], strict=True))
    data = flat(w, data, *image)
    if w.conditions.is_padded(*data.shape[2:], *shape[2:]):
        if op.kind != "linear" or op.coordinates == "pytorch_half_pixel":
            raise Refusal("it resizes other than linearly", [*data.shape[2:], *shape[2:]])
        if op.coordinates == "align_corners" or not all(_keeps_scale(w, *pair) for pair in pairs):
            return _interpolated(w, op, data, shape)
        data = repeating_edge(w, data, *image)
    axes = [*map(_unzeroed, data.axes[:2]), *(dirty(Axis(size)) for size in shape[2:])]
    return w.emit(op, [data, w.shape(shape)], axes)


def _keeps_scale(w: Writer, size: Dim, target: Dim) -> bool:
    """TensorRT's scale is the ratio of the sizes, which padding may change."""
    scale = Fraction(*(max(*w.conditions.samples(each), 1) for each in (target, size)))
    return w.conditions.presumes(size * scale.numerator, target * scale.denominator)


def _interpolated(w: Writer, op: p.Resize, data: Value, shape: Sequence[Dim]) -> Value:
    dtype, rank = data.tensor.dtype, len(shape)
    if _interpolations_before(w, data) > _MOST_INTERPOLATIONS:
        raise Refusal("it follows other resizes too closely", [*data.shape[2:], *shape[2:]])
    for index in reversed(range(2, rank)):
        size, axis = data.shape[index], Axis(shape[index])
        if size == 1:
            axes = data.with_axis(index, axis).axes
            data = w.emit(p.Broadcast(), [data, w.shape(tuple(a.size for a in axes))], axes)
            continue
        place = _source_positions(w, op, size, axis)
        lower = w.cast(place, "int64")
        upper = w.binary("min", w.binary("add", lower, 1), w.true((size - 1,)))
        weight = w.binary("sub", place, w.cast(lower, "float32"))
        weights = w.binary("add", w.binary("mul", weight, -1), 1), weight
        first, second = (
            w.binary(
                "mul", w.cast(w.take(data, index, at, axis), "float32"), w.along(by, index, rank)
            )
            for at, by in zip((lower, upper), weights, strict=True)
        )
        data = w.binary("add", first, second)
        w.interpolations.add(data.tensor)
    return w.cast(data, dtype)


def _interpolations_before(w: Writer, data: Value) -> int:
    """The most on a path to `data` that no convolution or matmul interrupts."""
    counts: dict[Tensor, int] = {}
    for tensor, (op, operands) in w.recipes.items():
        if not isinstance(op, p.Convolution | p.Deconvolution | p.MatMul):
            most = max((counts.get(each.tensor, 0) for each in operands), default=0)
            counts[tensor] = most + (tensor in w.interpolations)
    return counts.get(data.tensor, 0)


def _source_positions(w: Writer, op: p.Resize, size: Dim, axis: Axis) -> Value:
    def real(number: Dim) -> Value:
        return w.cast(w.true((number,)), "float32")

    ends, shift = int(op.coordinates == "align_corners"), 0.5 * (op.coordinates == "half_pixel")
    scale = w.binary("div", real(size - ends), real(maximum(axis.size - ends, 1)))
    place = w.binary("add", w.cast(true_positions(w, axis), "float32"), shift)
    place = w.binary("sub", w.binary("mul", place, scale), shift)
    return w.binary("max", w.binary("min", place, real(size - 1)), 0)


@rule(p.GridSample)
def grid_sample(w: Writer, op: p.GridSample, data: Value, grid: Value) -> Value:
    if any(map(w.is_padded, data.axes[2:])):
        raise Refusal("its grid is relative to the size of the image", data.shape[2:])
    values = [data, grid]
    batch = align(w, values, [(0, 0), (1, 0)])
    values[1] = repeating_edge(w, values[1])
    return w.emit(op, values, [batch, *map(_unzeroed, (data.axes[1], *values[1].axes[1:3]))])
