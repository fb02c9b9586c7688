"""The ONNX form of convolution, pooling and sampling."""

from typing import Any

from ..ir import Tensor
from ..ir import primitives as p
from .writer import OnnxWriter, converter


def _placement(window: p.Window) -> dict[str, Any]:
    pads = window.pad_before + window.pad_after
    return {"strides": window.strides, "dilations": window.dilations, "pads": pads}


@converter(p.Convolution)
@converter(p.Deconvolution)
def convolution(w: OnnxWriter, op: p.Convolution | p.Deconvolution, *operands: Tensor) -> str:
    kind = "Conv" if isinstance(op, p.Convolution) else "ConvTranspose"
    return w.add(kind, *operands, group=op.groups, **_placement(op.window))


@converter(p.Pool)
def pool(w: OnnxWriter, op: p.Pool, data: Tensor) -> str:
    placement = {"kernel_shape": op.size, **_placement(op.window)}
    if op.kind == "max":
        return w.add("MaxPool", data, **placement)
    return w.add("AveragePool", data, count_include_pad=1, **placement)


@converter(p.Resize)
def resize(w: OnnxWriter, op: p.Resize, data: Tensor, sizes: Tensor) -> str:
    ties = {"half_up": "round_prefer_ceil", "half_down": "round_prefer_floor"}
    attributes = {
        "mode": op.kind,
        "coordinate_transformation_mode": op.coordinates,
        "nearest_mode": ties.get(op.rounding, op.rounding),
        "cubic_coeff_a": op.cubic_coefficient,
        "exclude_outside": int(op.exclude_outside),
    }
    return w.add("Resize", data, "", "", sizes, **attributes)


@converter(p.GridSample)
def grid_sample(w: OnnxWriter, op: p.GridSample, data: Tensor, grid: Tensor) -> str:
    corners = int(op.align_corners)
    return w.add(
        "GridSample", data, grid, mode=op.kind, padding_mode=op.padding, align_corners=corners
    )
