"""Ops of object detection, which TVM runs."""

from tvm.relax import op

from ....lowering import Unsupported, sizes
from ....lowering.ops.slicing import FAR
from ....relax.cuda.kernels.suppression import suppress
from ....relax.cuda.kernels.trimming import trim
from ...relax_graph import Tensor
from ..node import Node, converter
from .elementwise import widened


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
    boxes = widened(boxes) * attrs["spatial_scale"]
    if is_aligned:
        # Relax's `aligned` only allows boxes below one pixel, and does not shift them.
        boxes = boxes - 0.5
    if is_aligned and attrs["sampling_ratio"] <= 0:
        # An empty box has no samples, and TVM leaves its result unwritten. One outside gives zeros.
        left, top, right, bottom = (boxes.slice(1, index, index + 1) for index in range(4))
        boxes = boxes.where((left < right) & (top < bottom), [-4, -4, -3, -3])
    pooled = widened(data).apply(
        op.vision.roi_align,
        node.graph.concat([images.cast(boxes.dtype).along(0, 2), boxes], 1),
        (attrs["output_height"], attrs["output_width"]),
        1.0,
        attrs["sampling_ratio"],
        is_aligned,
    )
    return pooled.cast(data.dtype)
