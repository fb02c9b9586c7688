"""Rules for resizing and sampling images."""

from collections.abc import Sequence

import numpy as np

from tvm_trt_runtime.ir.dtypes import FLOATS

from ...lowering import Call, Dim, GraphBuilder, Value
from ...lowering.ops import resize, sampling
from ...lowering.ops.interpolation import Rounding, read_method
from ...lowering.ops.layouts import axes_of, spatial_letters
from ...lowering.size_values import known_sizes
from ...lowering.values import dynamic_shape
from .table import rule

# Relay rounds halves away from zero, and negative positions are clipped anyway.
_TIES: Rounding = "half_up"
_SCALE_LIMITS = "blocked layouts, or a fractional scale of a dynamic size"


@rule("image.resize1d", "image.resize2d", "image.resize3d", limits=resize.LIMITS)
def image_resize(graph: GraphBuilder, call: Call) -> Value:
    return resize.image_resize(graph, call, call.attrs.size, call.attrs.roi or (), _TIES)


@rule("dyn.image.resize2d", limits="blocked layouts, or a size known only at run time")
def dyn_resize(graph: GraphBuilder, call: Call) -> Value:
    target, roi = known_sizes(call.tensor(1), "the size"), call.array(2, "the region").tolist()
    return resize.image_resize(graph, call, target, roi, _TIES)


@rule("nn.upsampling", "nn.upsampling3d", limits=_SCALE_LIMITS)
def upsampling(graph: GraphBuilder, call: Call) -> Value:
    letters = spatial_letters(call.op).lower()
    return _upsample(graph, call, [getattr(call.attrs, f"scale_{axis}") for axis in letters])


@rule("dyn.nn.upsampling", "dyn.nn.upsampling3d", limits=f"run-time scales, {_SCALE_LIMITS}")
def dyn_upsampling(graph: GraphBuilder, call: Call) -> Value:
    scales = [call.array(index, "a scale").item() for index in range(1, len(call.args))]
    return _upsample(graph, call, scales)


def _upsample(graph: GraphBuilder, call: Call, scales: Sequence[float]) -> Value:
    attrs, letters = call.attrs, spatial_letters(call.op)
    if len(letters) == 3:
        coordinates = attrs.coordinate_transformation_mode
    else:
        coordinates = "align_corners" if attrs.align_corners else "asymmetric"
    extents = [call.tensor(0).shape[axis] for axis in axes_of(letters, attrs.layout)]
    rounding = resize.read_rounding("", coordinates, _TIES)
    how = resize.Resampling(read_method(attrs.method), coordinates, rounding)
    return resize.resize(graph, call, tuple(map(_scaled, extents, scales)), how)


def _scaled(extent: Dim, scale: float) -> Dim:
    """The product, rounded to the nearest size."""
    if isinstance(extent, int):
        return round(float(np.float32(extent) * np.float32(scale)))
    if scale != int(scale):
        raise dynamic_shape("a dynamic size is scaled by a fraction")
    return extent * int(scale)


@rule("image.grid_sample", limits=sampling.GRID_LIMITS)
def grid_sample(graph: GraphBuilder, call: Call) -> Value:
    return sampling.grid_sample(graph, call)


@rule("image.affine_grid")
def affine_grid(graph: GraphBuilder, call: Call) -> Value:
    return sampling.affine_grid(
        graph, call.tensor(0, FLOATS), call.attrs.target_shape, corners=True
    )


@rule("image.crop_and_resize", limits="blocked layouts, or a crop of one row or column")
def crop_and_resize(graph: GraphBuilder, call: Call) -> Value:
    attrs = call.attrs
    data, boxes, images = (call.tensor(index) for index in range(3))
    method, fill = read_method(attrs.method), attrs.extrapolation_value
    crops = sampling.crop_and_resize(
        graph, data, attrs.layout, boxes, images, attrs.crop_size, method, fill
    )
    return graph.cast(crops, call.dtype)
