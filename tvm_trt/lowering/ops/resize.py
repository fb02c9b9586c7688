"""Resizing: by TensorRT's layer where it certainly means the same, else axis by axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.ir.dtypes import FLOATS

from .. import sizes
from ..builder import GraphBuilder
from ..constants import stored_if_constant
from ..rules import Call
from ..sizes import Dim, Shape, is_static
from ..values import Unsupported, Value
from .interpolation import Method, Rounding, Tap, read_method, taps_around, total
from .layouts import axes_of, relayout, spatial_letters
from .reals import Real

LIMITS = "blocked layouts; in 3-D, tf_crop_and_resize and cubic_exclude"

_CROP = "tf_crop_and_resize"
_HALF_PIXEL = ("half_pixel", "pytorch_half_pixel")
# Whole factors up to this one are recognised between dynamic sizes.
_MAX_DYNAMIC_FACTOR = 32


@dataclass(frozen=True)
class Resampling:
    method: Method
    coordinates: str
    rounding: Rounding
    cubic_alpha: float = -0.5
    cubic_exclude: bool = False
    # All starts and then all ends, and the value outside the data, for tf_crop_and_resize.
    roi: Sequence[float] = ()
    fill: float = 0.0


def read_rounding(name: str, coordinates: str, ties: Rounding) -> Rounding:
    """`ties` is what "round" means, in which TVM's generations differ."""
    known: dict[str, Rounding] = {
        "": ties if coordinates == "align_corners" else "floor",
        "round": ties,
        "round_prefer_floor": "half_down",
        "round_prefer_ceil": "half_up",
        "floor": "floor",
        "ceil": "ceil",
    }
    if name not in known:
        raise Unsupported(f"rounding method {name!r} is not known")
    return known[name]


def image_resize(
    graph: GraphBuilder, call: Call, target: Shape, roi: Sequence[float], ties: Rounding
) -> Value:
    """Both front ends give the other attributes the same names."""
    attrs = call.attrs
    coordinates = attrs.coordinate_transformation_mode
    how = Resampling(
        read_method(attrs.method),
        coordinates,
        read_rounding(attrs.rounding_method, coordinates, ties),
        attrs.cubic_alpha,
        bool(attrs.cubic_exclude),
        roi,
        attrs.extrapolation_value,
    )
    if len(target) == 3 and (coordinates == _CROP or (how.method == "cubic" and how.cubic_exclude)):
        raise Unsupported("TVM mixes up the axes of this mode in 3-D")
    return resize(graph, call, target, how)


def resize(graph: GraphBuilder, call: Call, target: Shape, how: Resampling) -> Value:
    """Resizes the call's first operand, which is in the layout that its attributes name."""
    data, layout, letters = call.tensor(0), call.attrs.layout, spatial_letters(call.op)
    axes = axes_of(letters, layout)
    extents = tuple(data.shape[axis] for axis in axes)
    if len(target) != len(axes) or not all(extents + target):
        raise Unsupported("every resized axis needs a size, and none may be empty")
    if data.dtype == call.dtype and data.dtype in FLOATS and (op := _layer(how, extents, target)):
        data = relayout(graph, data, layout, "NC" + letters)
        shape = data.shape[:2] + target
        result = graph.emit(op, [data, graph.sizes(shape)], data.dtype, shape)
        return relayout(graph, result, "NC" + letters, layout)
    if how.method != "nearest" or how.coordinates == _CROP:
        data = graph.cast(data, "float32")
    outside = []
    # TVM interpolates along the last axis first, and integer results show the order.
    for number, axis in reversed(list(enumerate(axes))):
        steps = graph.reshape(
            graph.iota(target[number]), (target[number],) + (1,) * (data.rank - axis - 1)
        )
        region = how.roi[number :: len(axes)]
        positions = _positions(
            Real.of(graph, steps), extents[number], target[number], how.coordinates, region
        )
        data = _resize_axis(graph, data, axis, positions, how)
        if how.coordinates == _CROP:
            outside.append(positions.is_outside(extents[number] - 1))
    for condition in outside:
        data = graph.select(condition, how.fill, data)
    return graph.cast(data, call.dtype)


def _layer(how: Resampling, extents: Shape, target: Shape) -> p.Resize | None:
    # TensorRT-RTX 1.6 takes a size such as n + 1 + n % 3 for negative, and refuses the layer.
    if len(target) == 1 or any(isinstance(size, sizes.Size) and size.subtracts for size in target):
        return None
    if how.method == "linear":
        # A single output pixel is a special case of the last two modes.
        is_wide = all(isinstance(size, int) and size > 1 for size in target)
        modes: dict[str, Any] = {"asymmetric": "asymmetric", "half_pixel": "half_pixel"}
        if is_wide:
            modes |= {"pytorch_half_pixel": "half_pixel", "align_corners": "align_corners"}
        return p.Resize("linear", modes[how.coordinates]) if how.coordinates in modes else None
    factors = [_whole_factor(*pair) for pair in zip(extents, target, strict=True)]
    repeats_pixels = (how.coordinates in _HALF_PIXEL and how.rounding.startswith("half")) or (
        how.coordinates in ("asymmetric", "tf_half_pixel_for_nn") and how.rounding == "floor"
    )
    if how.method != "nearest" or not repeats_pixels or not all(factors):
        return None
    if not is_static(extents):
        # TensorRT-RTX 1.6 then leaves rows of zeros, if the image is also resized linearly.
        return None
    if all(factor.bit_count() == 1 for factor in factors):
        return p.Resize("nearest", "asymmetric", "floor")
    # Other scales are not exact in float32. In this form no position is near a tie.
    return p.Resize("nearest", "half_pixel", "half_up")


def _whole_factor(extent: Dim, target: Dim) -> int:
    """By how much the axis grows, or 0 if that is not certainly a whole number."""
    if isinstance(extent, int) and isinstance(target, int):
        return 0 if target % extent else target // extent
    return next((k for k in range(1, _MAX_DYNAMIC_FACTOR + 1) if extent * k == target), 0)


def _positions(steps: Real, extent: Dim, target: Dim, mode: str, region: Sequence[float]) -> Real:
    """Where in the input each output pixel lies, by TVM's float32 formulas."""
    graph = steps.graph
    scale = Real.of(graph, extent) / target
    gaps, is_wide = sizes.maximum(target - 1, 1), sizes.is_less(1, target)
    if mode == "asymmetric":
        return steps * scale
    if mode == "half_pixel":
        return (steps + 0.5) * scale - 0.5
    if mode == "pytorch_half_pixel":
        return ((steps + 0.5) * scale - 0.5) * is_wide
    if mode == "tf_half_pixel_for_nn":
        return (steps + 0.5) * scale
    last = Real.of(graph, extent - 1)
    if mode == "align_corners":
        return steps * (last / gaps)
    if mode == _CROP and len(region) == 2:
        start, end = (Real.of(graph, limit) for limit in region)
        spread = start * last + steps * (end - start) * last / gaps
        return spread * is_wide + (start + end) * 0.5 * last * (1 - is_wide)
    raise Unsupported(f"coordinate mode {mode!r} is not known")


def _resize_axis(
    graph: GraphBuilder, data: Value, axis: int, positions: Real, how: Resampling
) -> Value:
    extent = data.shape[axis]
    taps = taps_around(positions, how.method, how.rounding, how.cubic_alpha)

    def pixels(tap: Tap) -> Value:
        return graph.gather(
            data, graph.reshape(tap.clipped_index(extent), positions.value.shape[:1]), axis
        )

    weights = [tap.weight for tap in taps if tap.weight]
    if not weights:
        return pixels(taps[0])
    if how.method == "cubic" and how.cubic_exclude:
        weights = [
            weight.zero_where(tap.position.is_outside(extent - 1))
            for tap, weight in zip(taps, weights, strict=True)
        ]
        whole = total(weights)
        weights = [weight / whole for weight in weights]
    return total(
        Real(graph, pixels(tap)) * Real(graph, stored_if_constant(weight.value))
        for tap, weight in zip(taps, weights, strict=True)
    ).value
