"""Layers over images and volumes: convolution, pooling and sampling."""

from typing import Any

from ....ir import Tensor
from ....ir import primitives as p
from ...api import trt
from .context import NetworkContext, layer


def _place(added: Any, window: p.Window) -> None:
    added.stride_nd = window.strides
    added.pre_padding = window.pad_before
    added.post_padding = window.pad_after


@layer(p.Convolution)
@layer(p.Deconvolution)
def convolution(
    net: NetworkContext,
    op: p.Convolution | p.Deconvolution,
    data: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
) -> Any:
    if isinstance(op, p.Convolution):
        add, channels = net.network.add_convolution_nd, int(kernel.shape[0])
    else:
        add, channels = net.network.add_deconvolution_nd, int(kernel.shape[1]) * op.groups
    stored = [
        net.weights(tensor) if tensor and tensor.weight else trt.Weights()
        for tensor in (kernel, bias)
    ]
    added = add(net[data], channels, kernel.shape[2:], *stored)
    for index, tensor in ((1, kernel), (2, bias)):
        if tensor and not tensor.weight:
            added.set_input(index, net[tensor])
    _place(added, op.window)
    added.dilation_nd = op.window.dilations
    added.num_groups = op.groups
    return added


@layer(p.Pool)
def pool(net: NetworkContext, op: p.Pool, data: Tensor) -> Any:
    kind = getattr(trt.PoolingType, op.kind.upper())
    added = net.network.add_pooling_nd(net[data], kind, op.size)
    _place(added, op.window)
    added.average_count_excludes_padding = False
    return added


@layer(p.Resize)
def resize(net: NetworkContext, op: p.Resize, data: Tensor, sizes: Tensor) -> Any:
    added = net.network.add_resize(net[data])
    net.set_sizes(added, "shape", 1, sizes)
    added.resize_mode = getattr(trt.InterpolationMode, op.kind.upper())
    coordinates = op.coordinates.removeprefix("pytorch_").upper()
    added.coordinate_transformation = getattr(trt.ResizeCoordinateTransformation, coordinates)
    if op.coordinates == "pytorch_half_pixel":
        added.selector_for_single_pixel = trt.ResizeSelector.UPPER
    added.nearest_rounding = getattr(trt.ResizeRoundMode, op.rounding.upper())
    added.cubic_coeff = op.cubic_coefficient
    added.exclude_outside = int(op.exclude_outside)
    return added


@layer(p.GridSample)
def grid_sample(net: NetworkContext, op: p.GridSample, data: Tensor, grid: Tensor) -> Any:
    def add(*operands: Any) -> Any:
        added = net.network.add_grid_sample(*operands)
        added.interpolation_mode = getattr(trt.InterpolationMode, op.kind.upper())
        padding = {"zeros": "FILL", "border": "CLAMP", "reflection": "REFLECT"}[op.padding]
        added.sample_mode = getattr(trt.SampleMode, padding)
        added.align_corners = op.align_corners
        return added

    return net.in_a_supported_type(op.name, add, data, grid)
