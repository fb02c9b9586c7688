"""Finds the initializers of an ONNX graph whose values Relay's frontend has no need to see."""

import math
from collections.abc import Iterator

import onnx

from .onnx_graphs import graphs_in

_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
# The converters of these ops pass every float operand on to Relay, and look at none.
_ONLY_COMPUTE = frozenset(
    """Add Concat Conv ConvTranspose Div Einsum Expand Flatten Gather Gemm
    Identity InstanceNormalization LayerNormalization MatMul Mul PRelu Reshape Slice Squeeze Sub
    Sum Tile Transpose Unsqueeze Where""".split()  # noqa: SIM905
)


def data_weights(graph: onnx.GraphProto) -> set[str]:
    """The float tensors that reach no size or attribute, such as a scale of Resize."""
    varying = _varying(graph)
    read = {info.name for info in graph.output}
    for node in reversed(graph.node):
        read.update(_captured(node))
        is_folded = varying.isdisjoint(node.output) and not read.isdisjoint(node.output)
        if is_folded or not _only_computes(node):
            read.update(node.input)
    return {
        tensor.name
        for tensor in graph.initializer
        if tensor.data_type in _FLOATS and math.prod(tensor.dims) > 1 and tensor.name not in read
    }


def _varying(graph: onnx.GraphProto) -> set[str]:
    """What depends on the values of an input, and so cannot be folded anyway."""
    found = {info.name for info in graph.input} - {tensor.name for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type not in ("Shape", "Size") and not found.isdisjoint(node.input):
            found.update(filter(None, node.output))
    return found


def _only_computes(node: onnx.NodeProto) -> bool:
    if node.op_type == "Cast":
        # An integer may become a shape or an index, which any op may read.
        return any(each.name == "to" and each.i in _FLOATS for each in node.attribute)
    return node.op_type in _ONLY_COMPUTE


def _captured(node: onnx.NodeProto) -> Iterator[str]:
    """The names that the branches or the body of a node mention."""
    for graph in graphs_in(node.attribute):
        yield from (info.name for info in graph.output)
        for inner in graph.node:
            yield from inner.input
            yield from _captured(inner)
