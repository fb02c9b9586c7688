"""Ops of object detection, which TVM runs."""

from typing import Any

import numpy as np
from tvm import relay

from ...lowering import Unsupported
from .node import Node, cast, converter, type_of, values_of

# Positions below 1024 that are multiples of its inverse add up exactly in float32.
_SUBPIXELS = 2.0**14


@converter("NonMaxSuppression")
def non_max_suppression(node: Node) -> Any:
    boxes, scores, most, overlap, floor = (node.inputs[index] for index in range(5))
    if (known := values_of(floor)) is not None and known >= 0:
        return node.stock()
    floor = relay.const(-1.0) if floor is None else _above_minus_one(floor)
    return node.stock(boxes, _above_minus_one(scores), most, overlap, floor)


def _above_minus_one(scores: Any) -> Any:
    """In the same order. TVM's kernel takes a score of -1 or less for a suppressed box."""
    finite = relay.maximum(scores, relay.const(-1e6))
    return finite / (relay.const(1.0) - relay.minimum(finite, relay.const(0.0)))


@converter("RoiAlign")
def roi_align(node: Node) -> Any:
    if node.text("mode", "avg") != "avg":
        raise Unsupported("TVM takes the maximum after interpolating, and ONNX before")
    (data, boxes, images), attrs = node.inputs, node.attrs
    bins = attrs.get("output_height", 1), attrs.get("output_width", 1)
    ratio, dtype = max(attrs.get("sampling_ratio", 0), 0), type_of(data)[1]
    # With channels first, TVM's kernel for x86 crashes on a dynamic number of boxes.
    pixels = relay.transpose(cast(data, "float32"), [0, 2, 3, 1])
    images = relay.reshape(relay.cast(images, "float32"), [-1, 1])
    boxes = cast(boxes, "float32") * relay.const(attrs.get("spatial_scale", 1.0))
    default = "half_pixel" if node.opset >= 16 else "output_half_pixel"
    is_aligned = node.text("coordinate_transformation_mode", default) == "half_pixel"
    if is_aligned or not ratio:
        start, end = relay.split(relay.expand_dims(boxes - relay.const(0.5 * is_aligned), 1), 2, 2)
        extent = end - start if is_aligned else relay.maximum(end - start, relay.const(1.0))
        pooled = _pool_by_cell(pixels, images, start, extent, bins, ratio)
    else:
        rois = relay.concatenate([images, boxes], 1)
        pooled = relay.vision.roi_align(pixels, rois, bins, 1.0, ratio, "NHWC")
    return cast(relay.transpose(pooled, [0, 3, 1, 2]), dtype)


def _pool_by_cell(
    pixels: Any, images: Any, start: Any, extent: Any, bins: tuple[int, int], ratio: int
) -> Any:
    """Gives each sample a box of its own, or each bin if its size decides how many it has.

    Relay's op widens a box to one pixel, which moves no sample only if there is just one. It also
    divides by a reciprocal, and so takes four samples from a bin of 21 / 7 pixels.
    """
    count = max(ratio, 1)
    rows, columns = (each * count for each in bins)
    divisor = relay.const([columns, rows], "float32")
    whole = relay.round(cell := extent / divisor)
    cell = relay.where(relay.equal(whole * divisor, extent), whole, cell)
    places = np.stack(np.meshgrid(range(columns), range(rows)), -1).reshape(-1, 2)
    centres = start + cell * relay.const(places + 0.5, "float32")
    one, half, fine = map(relay.const, (1.0, 0.5, _SUBPIXELS))
    size = one if ratio else relay.maximum(relay.ceil(cell * fine) / fine, one)
    corners = centres - size * half
    if not ratio:
        # The op must get back the same size. An empty box has no samples, like one that is outside.
        is_empty = relay.min(cell, 2, keepdims=True) <= relay.const(0.0)
        outside = relay.const(-2.0) - size
        corners = relay.where(is_empty, outside, relay.round(corners * fine) / fine)
    numbers = relay.repeat(relay.expand_dims(images, 1), rows * columns, 1)
    rois = relay.reshape(relay.concatenate([numbers, corners, corners + size], 2), [-1, 5])
    cells = relay.vision.roi_align(pixels, rois, (1, 1), 1.0, min(ratio, 1), "NHWC")
    # Unlike a reshape, a gather does not make TensorRT relate the numbers of cells and boxes.
    total = relay.take(relay.shape_of(images), relay.const(0))
    firsts = relay.arange(relay.const(0), total, dtype="int32") * relay.const(rows * columns)
    offsets = np.arange(rows * columns, dtype="int32").reshape(bins[0], count, bins[1], count)
    indices = relay.reshape(firsts, [-1, 1, 1, 1, 1]) + relay.const(offsets)
    return relay.mean(relay.take(relay.squeeze(cells, [1, 2]), indices, 0, mode="fast"), [2, 4])
