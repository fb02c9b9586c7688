"""Finds the further names that Identity nodes give to the weights of an ONNX graph."""

import onnx

from tvm_trt_runtime.format.bundle import WeightNames


def weight_aliases(graph: onnx.GraphProto) -> WeightNames:
    """PyTorch's exporter writes weights so if they are tied, or merely equal."""
    sources = {tensor.name: tensor.name for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in sources:
            sources[node.output[0]] = sources[node.input[0]]
    return WeightNames(aliases={name: first for name, first in sources.items() if name != first})
