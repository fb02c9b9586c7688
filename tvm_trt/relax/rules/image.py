"""Rules for resizing and sampling images."""

from tvm_trt_runtime.ir.dtypes import FLOATS

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops import resize, sampling
from .table import rule


@rule("image.resize2d", "image.resize3d", limits=resize.LIMITS)
def image_resize(graph: GraphBuilder, call: Call) -> Value:
    return resize.image_resize(graph, call, call.dims(1, "the size"), call.attrs.roi, "half_even")


@rule("image.affine_grid")
def affine_grid(graph: GraphBuilder, call: Call) -> Value:
    matrices, target = call.tensor(0, FLOATS), call.dims(1, "the size")
    return sampling.affine_grid(graph, matrices, target, call.attrs.align_corners)
