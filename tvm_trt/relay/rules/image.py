"""Rules for resizing and sampling images."""

import numpy as np

from tvm_trt_runtime.ir.dtypes import FLOATS

from ...lowering import Call, Dim, GraphBuilder, Unsupported, Value
from ...lowering.interpolation import is_outside, taps_around
from ...lowering.ops import resize, sampling
from ...lowering.ops.layouts import axes_of, relayout, spatial_letters
from ...lowering.ops.reals import Real
from ...lowering.size_values import known_sizes
from ...lowering.values import dynamic_shape
from .table import rule

# Relay rounds halves away from zero, and negative positions are clipped anyway.
_TIES = "round_prefer_ceil"
_SCALE_LIMITS = "blocked layouts, or a fractional scale of a dynamic size"


@rule("image.resize1d", "image.resize2d", "image.resize3d", limits=resize.LIMITS)
def image_resize(graph: GraphBuilder, call: Call) -> Value:
    return resize.image_resize(graph, call, call.attrs.size, call.attrs.roi or (), _TIES)


@rule("dyn.image.resize2d", limits="blocked layouts, or a size known only at run time")
def dyn_resize(graph: GraphBuilder, call: Call) -> Value:
    target, roi = known_sizes(call.tensor(1), "the size"), call.array(2, "the region").tolist()
    return resize.image_resize(graph, call, target, roi, _TIES)


@rule("nn.upsampling", "nn.upsampling3d", limits=_SCALE_LIMITS)
@rule("dyn.nn.upsampling", "dyn.nn.upsampling3d", limits=f"run-time scales, {_SCALE_LIMITS}")
def upsampling(graph: GraphBuilder, call: Call) -> Value:
    attrs, letters = call.attrs, spatial_letters(call.op)
    if "dyn." in call.op:
        scales = [call.array(index, "a scale").item() for index in range(1, len(call.args))]
    else:
        scales = [getattr(attrs, f"scale_{axis}") for axis in letters.lower()]
    if len(letters) == 3:
        coordinates = attrs.coordinate_transformation_mode
    else:
        coordinates = "align_corners" if attrs.align_corners else "asymmetric"
    extents = [call.tensor(0).shape[axis] for axis in axes_of(letters, attrs.layout)]
    rounding = resize.read_rounding("", coordinates, _TIES)
    how = resize.Resampling(resize.read_filter(attrs.method, rounding), coordinates)
    return resize.resize(graph, call, tuple(map(_scaled, extents, scales)), how)


def _scaled(extent: Dim, scale: float) -> Dim:
    """The product, rounded to the nearest size."""
    if isinstance(extent, int):
        return round(float(np.float32(extent) * np.float32(scale)))
    if scale != int(scale):
        raise dynamic_shape("a dynamic size is scaled by a fraction")
    return extent * int(scale)


@rule("image.affine_grid")
def affine_grid(graph: GraphBuilder, call: Call) -> Value:
    return sampling.affine_grid(
        graph, call.tensor(0, FLOATS), call.attrs.target_shape, corners=True
    )


@rule("image.crop_and_resize", limits="blocked layouts, or a crop of one row or column")
def crop_and_resize(graph: GraphBuilder, call: Call) -> Value:
    """Each box is (top, left, bottom, right) in fractions of its image."""
    attrs, (data, boxes, images) = call.attrs, map(call.tensor, range(3))
    how, fill = resize.read_filter(attrs.method, _TIES), attrs.extrapolation_value
    target = attrs.crop_size
    if min(target) < 2:
        raise Unsupported("TVM does not define a crop of one row or column")
    pixels = relayout(graph, data, attrs.layout, "NHWC")
    taps, outside = [], []
    for number, extent in enumerate(pixels.shape[1:3]):
        start, end = (
            Real.of(graph, graph.unsqueeze(graph.slice_axis(boxes, 1, index, 1), 2))
            for index in (number, number + 2)
        )
        stride = (end - start) * (extent - 1) / (target[number] - 1)
        position = start * (extent - 1) + stride * Real.steps(graph, target[number], 1 - number)
        taps.append(taps_around(position, how))
        outside.append(is_outside(position, extent - 1).value)
    result = sampling.sample(graph, pixels, images, taps, zero_outside=False)
    result = graph.select(graph.unsqueeze(graph.binary("or", *outside), -1), fill, result)
    return graph.cast(relayout(graph, result, "NHWC", attrs.layout), call.dtype)
