"""Ops of object detection, which TVM runs."""

from tvm import topi
from tvm.relax import op

from ....lowering import Unsupported
from ..graph import Tensor
from ..node import Node, converter

_TINY = 1e-20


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
    # TVM's kernel suppresses at the threshold, where ONNX does so only above it.
    overlap = (node.optional(3) or scores.like(0)).reshape([]) * (1 + 2**-23) + _TINY
    # It also mishandles scores that are not positive, so keep their order and make them so.
    positive = (scores + _TINY).where(scores > 0, _TINY / (1 - scores))
    if least := node.optional(4):
        positive = positive.where(scores > least.reshape([]), 0)
    # Relax's op declares the largest shape and then returns fewer rows, so call its kernel.
    kernel = topi.vision.all_class_non_max_suppression
    arguments = graph.express([boxes, positive, min(most, count), overlap, scores.like(0), "onnx"])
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
