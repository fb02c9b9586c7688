"""Ops of object detection, which TVM runs."""

import math

from tvm import topi
from tvm.relax import op

from ....lowering import Unsupported
from ..graph import Tensor
from ..node import Node, converter


@converter("NonMaxSuppression")
def non_max_suppression(node: Node) -> Tensor:
    graph, boxes, scores = node.graph, node.input(0), node.input(1)
    (most,) = node.values(2, "max_output_boxes_per_class") or [0]
    if not isinstance(count := scores.shape[-1], int):
        raise Unsupported("the number of boxes is known only at run time")
    if min(most, count) <= 0:
        return graph.full([0, 3], 0, "int64")
    if node.attrs["center_point_box"]:
        centres, halves = boxes.slice(2, 0, 2), boxes.slice(2, 2, 4) / 2
        boxes = graph.concat([centres - halves, centres + halves], 2)
    overlap, least = (
        (node.optional(index) or scores.like(default)).reshape([]).expr
        for index, default in ((3, 0), (4, -math.inf))
    )
    # Relax's op declares the largest shape and then returns fewer rows, so call its kernel.
    kernel = topi.vision.all_class_non_max_suppression
    arguments = boxes.expr, scores.expr, min(most, count), overlap, least, "onnx"
    selected, total = graph.emit_all(graph.builder.call_te(kernel, *arguments))
    return selected.slice(0, 0, graph.dims(total)[0])


@converter("RoiAlign")
def roi_align(node: Node) -> Tensor:
    (data, boxes, images), attrs = node.tensors(), node.attrs
    if attrs["mode"] != "avg":
        raise Unsupported("TVM takes the maximum after interpolating, and ONNX before")
    is_aligned = attrs.get("coordinate_transformation_mode") == "half_pixel"
    # Relax's `aligned` does not shift the boxes, and the half pixel is one of the scaled image.
    boxes = boxes - 0.5 / attrs["spatial_scale"] if is_aligned else boxes
    return data.apply(
        op.vision.roi_align,
        node.graph.concat([images.cast(boxes.dtype).along(0, 2), boxes], 1),
        (attrs["output_height"], attrs["output_width"]),
        attrs["spatial_scale"],
        attrs["sampling_ratio"],
        is_aligned,
    )
