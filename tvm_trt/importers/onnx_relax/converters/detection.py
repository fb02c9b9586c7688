"""Ops of object detection, which TVM runs."""

from tvm.relax import op

from ....lowering import Unsupported, sizes
from ....lowering.slicing import FAR
from ....relax.kernels.suppression import suppress
from ....relax.kernels.trimming import trim
from ..node import Node, converter
from ..tensor import Tensor


@converter("NonMaxSuppression")
def non_max_suppression(node: Node) -> Tensor:
    graph, boxes, scores = node.graph, node.input(0), node.input(1)
    images, _, count = scores.shape
    (most,) = node.values(2, "max_output_boxes_per_class") or [0]
    if most <= 0 or scores.size == 0:
        return graph.full([0, 3], 0, "int64")
    overlap, floor = node.optional(3) or scores.like(0), node.optional(4)
    if overlap.is_constant and not 0 <= overlap.values("iou_threshold")[0] <= 1:
        raise Unsupported("iou_threshold is not between 0 and 1")
    operands = [
        boxes.reshape([images, count, 4]),
        scores,
        sizes.minimum(count, min(most, FAR)),
        overlap.reshape([1]),
        floor and floor.reshape([1]),
    ]
    is_centred = bool(node.attrs["center_point_box"])
    rows, total = suppress(graph.builder, *graph.express(operands), is_centred=is_centred)
    (size,) = graph.express(graph.dims(graph.emit(total)))
    return graph.emit(trim(graph.builder, rows, total, size))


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
