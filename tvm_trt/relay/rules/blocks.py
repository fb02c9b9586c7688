"""Rules for the ops that move blocks between the spatial axes and the channels or the batch."""

from ...lowering import Call, GraphBuilder, Value
from ...lowering.ops import blocks
from ...lowering.ops.rearrange import change_layout
from .table import rule


@rule("nn.depth_to_space", "nn.space_to_depth")
def move_depth(graph: GraphBuilder, call: Call) -> Value:
    attrs = call.attrs
    data = change_layout(graph, call.tensor(0), attrs.layout, "NCHW")
    if call.op == "nn.depth_to_space":
        moved = blocks.depth_to_space(graph, data, attrs.block_size, attrs.mode)
    else:
        moved = blocks.space_to_depth(graph, data, attrs.block_size)
    return change_layout(graph, moved, "NCHW", attrs.layout)


@rule("nn.space_to_batch_nd")
def space_to_batch(graph: GraphBuilder, call: Call) -> Value:
    data, attrs = call.tensor(0), call.attrs
    return blocks.space_to_batch(graph, data, attrs.block_shape, attrs.paddings, attrs.pad_value)


@rule("nn.batch_to_space_nd")
def batch_to_space(graph: GraphBuilder, call: Call) -> Value:
    return blocks.batch_to_space(graph, call.tensor(0), call.attrs.block_shape, call.attrs.crops)


@rule("vision.yolo_reorg")
def yolo_reorg(graph: GraphBuilder, call: Call) -> Value:
    """Darknet reads the data as if it had fewer channels and more pixels than it has."""
    data, stride = call.tensor(0), call.attrs.stride
    batch, channels, height, width = data.shape
    area = stride * stride
    view = graph.reshape(data, (batch, channels // area, height * stride, width * stride))
    moved = blocks.space_to_depth(graph, view, stride)
    return graph.reshape(moved, (batch, channels * area, height // stride, width // stride))
